cmake_minimum_required(VERSION 3.21)
project(megatrain VERSION 0.3.1 LANGUAGES C CXX)

set(MEGATRAIN_ARCH native CACHE STRING "The CPU that the kernels are compiled for, such as x86-64-v3")
option(MEGATRAIN_TESTS "Build the tests, which need Catch2" OFF)
option(MEGATRAIN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(MEGATRAIN_FUZZ "Build only the parsers' fuzzer, which needs Clang" OFF)
option(MEGATRAIN_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # the installed program finds the modules' libraries where the build did

include(cmake/Dependencies.cmake)
if(MEGATRAIN_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()

add_library(megatrain_warnings INTERFACE)
target_compile_options(megatrain_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;$<$<BOOL:${MEGATRAIN_WERROR}>:-Werror>>")

if(MEGATRAIN_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()

add_subdirectory(core)
add_subdirectory(parallel)
add_subdirectory(io)
add_subdirectory(app)
add_subdirectory(benchmarks)
include(cmake/Install.cmake)
if(MEGATRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
