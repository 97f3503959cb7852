add_library(megatrain_io STATIC
  checkpoint/checkpoint.cpp
  checkpoint/checkpoint_folder.cpp
  checkpoint/tensor_io.cpp
  corpus/alphabet.cpp
  corpus/corpus.cpp
  corpus/corpus_cache.cpp
  corpus/corpus_file.cpp
  corpus/fasta_reader.cpp
  corpus/line_reader.cpp
  files.cpp
  hdf5.cpp
  metrics/event_file.cpp
  metrics/metrics_log.cpp
  sampling/document_set.cpp
  sampling/masked_sampler.cpp
  sampling/step_feed.cpp)
target_link_libraries(megatrain_io
  PUBLIC megatrain_parallel HDF5::HDF5 ZLIB::ZLIB
  PRIVATE nlohmann_json::nlohmann_json megatrain::protozero megatrain::xxhash)
