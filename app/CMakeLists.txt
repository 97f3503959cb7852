file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/app/(main|command_line).cpp$")
add_library(megatrain_app STATIC ${sources})
target_link_libraries(megatrain_app PUBLIC megatrain_io PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)

# The built-in machines, as the entries of a map from names to TOML.
set(machines "")
foreach(name cpu dgx-a100 dgx-h100 summit)
  set(file "${PROJECT_SOURCE_DIR}/examples/machines/${name}.toml")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(READ "${file}" text)
  string(APPEND machines "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_machines.inc CONTENT "@machines@" @ONLY)
set_source_files_properties(plan/machine_file.cpp PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")

add_executable(megatrain main.cpp command_line.cpp)
target_compile_definitions(megatrain PRIVATE MEGATRAIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(megatrain PRIVATE megatrain_app CLI11::CLI11)
