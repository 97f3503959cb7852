# Finds every dependency, and reports all that are missing at once.
# An entry of `missing` ends in its Debian package, in brackets, which is how scripts/setup knows what to install.
set(missing "")
list(APPEND CMAKE_PREFIX_PATH "${PROJECT_SOURCE_DIR}/.deps/kokkos")

macro(require found what)
  if(NOT ${found})
    list(APPEND missing "${what}")
  endif()
endmacro()

macro(require_package name what)
  find_package(${name} QUIET ${ARGN})
  require(${name}_FOUND "${what}")
endmacro()

# For a library without a usable CMake package. It makes the target megatrain::<name>.
function(require_files name what header)
  find_path(${name}_INCLUDE_DIR ${header})
  add_library(megatrain::${name} INTERFACE IMPORTED)
  target_include_directories(megatrain::${name} INTERFACE "${${name}_INCLUDE_DIR}")
  if(ARGN)
    find_library(${name}_LIBRARY ${ARGN})
    target_link_libraries(megatrain::${name} INTERFACE "${${name}_LIBRARY}")
  endif()
  if(NOT ${name}_INCLUDE_DIR OR (ARGN AND NOT ${name}_LIBRARY))
    set(missing ${missing} "${what}" PARENT_SCOPE)
  endif()
endfunction()

set(MPI_CXX_SKIP_MPICXX ON)
require_package(MPI "MPI [libopenmpi-dev]" COMPONENTS C CXX)
require_package(OpenMP "OpenMP, which comes with the compiler" COMPONENTS CXX)

set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10.7 QUIET COMPONENTS C)
require(HDF5_IS_PARALLEL "parallel HDF5, 1.10.7 or later [libhdf5-openmpi-dev]")

find_package(Kokkos QUIET)
if(NOT "OPENMP" IN_LIST Kokkos_DEVICES)
  list(APPEND missing "Kokkos with OpenMP, 3.4 or later, which scripts/setup can build")
endif()

# oneDNN's own package asks for OpenCL's headers, which only its GPU engine needs.
require_files(dnnl "oneDNN, 2.6 or later [libdnnl-dev]" oneapi/dnnl/dnnl.hpp dnnl)
require_files(random123 "Random123 [librandom123-dev]" Random123/philox.h)
require_files(xxhash "xxHash, 0.8 or later [libxxhash-dev]" xxhash.h xxhash)
require_files(protozero "protozero [libprotozero-dev]" protozero/pbf_writer.hpp)
require_files(zstd "zstd [libzstd-dev]" zstd.h zstd)
require_files(pcre2 "PCRE2 [libpcre2-dev]" pcre2.h pcre2-8)
require_files(utf8proc "utf8proc [libutf8proc-dev]" utf8proc.h utf8proc)
require_package(xsimd "xsimd, 8 or later [libxsimd-dev]")
require_package(fmt "fmt, 9 or later [libfmt-dev]")
require_package(tomlplusplus "toml++, 3.3 or later [libtomlplusplus-dev]")
require_package(CLI11 "CLI11 [libcli11-dev]")
require_package(nlohmann_json "nlohmann-json [nlohmann-json3-dev]")
require_package(ZLIB "zlib [zlib1g-dev]")
if(MEGATRAIN_TESTS)
  require_package(Catch2 "Catch2, 2.13 or later [catch2]")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake")

list(JOIN missing "\n  " report)
file(WRITE "${PROJECT_BINARY_DIR}/missing.txt" "${report}")
if(missing)
  message(FATAL_ERROR "These were not found:\n  ${report}\n"
    "Load their modules or add their prefixes to CMAKE_PREFIX_PATH. On Debian, scripts/setup installs them.")
endif()
