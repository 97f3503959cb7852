file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/app/(main|command_line).cpp$")
add_library(megatrain_app STATIC ${sources})
target_link_libraries(megatrain_app PUBLIC megatrain_io PRIVATE tomlplusplus::tomlplusplus)

add_executable(megatrain main.cpp command_line.cpp)
target_compile_definitions(megatrain PRIVATE MEGATRAIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(megatrain PRIVATE megatrain_app CLI11::CLI11)
