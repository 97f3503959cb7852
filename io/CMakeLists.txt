file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(megatrain_io STATIC ${sources})
target_link_libraries(megatrain_io
  PUBLIC megatrain_parallel HDF5::HDF5 ZLIB::ZLIB
  PRIVATE nlohmann_json::nlohmann_json megatrain::pcre2 megatrain::protozero megatrain::utf8proc megatrain::xxhash
          megatrain::zstd)
# Checksums are as quick as memory only with the kernels' instructions.
set_source_files_properties(checkpoint/digest.cpp PROPERTIES
  COMPILE_OPTIONS "$<TARGET_PROPERTY:megatrain_cpu_kernels,COMPILE_OPTIONS>")
