add_library(megatrain_app STATIC
  commands/batches.cpp
  commands/eval.cpp
  commands/inspect.cpp
  commands/train.cpp
  config/changes.cpp
  config/field.cpp
  config/keys.cpp
  config/load.cpp
  config/render.cpp
  config/resolve.cpp
  output/log.cpp
  output/progress.cpp
  output/summary.cpp
  run/evaluation.cpp
  run/job.cpp
  run/run_data.cpp
  run/run_folder.cpp
  run/trainer.cpp)
target_link_libraries(megatrain_app PUBLIC megatrain_io PRIVATE tomlplusplus::tomlplusplus)

add_executable(megatrain main.cpp)
target_compile_definitions(megatrain PRIVATE MEGATRAIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(megatrain PRIVATE megatrain_app CLI11::CLI11)
