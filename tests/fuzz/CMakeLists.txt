# The parsers are compiled again here, with coverage and sanitizers.
set(root "${PROJECT_SOURCE_DIR}")
file(GLOB sources CONFIGURE_DEPENDS *.cpp "${root}/io/corpus/parse/*.cpp" "${root}/io/tokenizer/*.cpp")
set(others
  core/model/presets.cpp
  io/corpus/convert/block_reader.cpp
  io/corpus/convert/byte_stream.cpp
  io/corpus/corpus.cpp
  io/corpus/corpus_files.cpp
  io/corpus/shard.cpp
  io/corpus/text_records.cpp
  io/crc32c.cpp
  io/files.cpp
  io/hdf5.cpp
  io/hub/config_keys.cpp
  io/hub/hub_config.cpp
  io/hub/safetensors.cpp
  io/json.cpp
  parallel/mpi/group.cpp)
list(TRANSFORM others PREPEND "${root}/")

add_executable(fuzz ${sources} ${others})
target_include_directories(fuzz PRIVATE "${root}")
target_compile_definitions(fuzz PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz PRIVATE -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzz PRIVATE
  fmt::fmt HDF5::HDF5 MPI::MPI_CXX nlohmann_json::nlohmann_json ZLIB::ZLIB megatrain::pcre2 megatrain::protozero
  megatrain::random123 megatrain::utf8proc megatrain::xxhash megatrain::zstd)
