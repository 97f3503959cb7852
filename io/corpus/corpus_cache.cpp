#include "io/corpus/corpus_cache.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include "io/corpus/fasta_reader.hpp"
#include "io/hdf5.hpp"

namespace megatrain {
namespace {

/// Changes whenever the file does. Its change time moves even if a copy keeps the size and the modification time.
std::string state_of(const fs::path& input) {
  struct stat status {};
  if (stat(input.c_str(), &status) != 0)
    throw InputError("{}: cannot be read: {}.", input.string(), system_error_text());
  return fmt::format("{} bytes, modified {}.{:09}, changed {}.{:09}", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

fs::path cached_path(const fs::path& input, const Alphabet& alphabet, const fs::path& cache) {
  const std::string full = fs::canonical(input).string();
  const std::string name = input.filename().string().substr(0, 100);
  return cache / fmt::format("{}-{}-{:016x}.h5", name, alphabet.name(), XXH3_64bits(full.data(), full.size()));
}

bool is_current(const fs::path& cached, const std::string& source, const Alphabet& alphabet) {
  try {
    const CorpusHeader header = read_corpus_header(cached);
    return header.source == source && header.tokenizer == alphabet.description();
  } catch (const hdf5::Error&) {
    return false;
  }
}

void convert_fasta(const fs::path& input, const Alphabet& alphabet, const fs::path& output, const std::string& source,
                   FunctionRef<void(double)> progress) {
  FastaReader reader(input);
  require_writable_folder(output.parent_path(), "the corpus cache (data.cache)");
  CorpusWriter writer(output);
  std::vector<uint8_t> ids;
  for (int64_t count = 1; const auto residues = reader.next(); ++count) {
    alphabet.encode(*residues, ids);
    writer.add(ids);
    if (count % 65536 == 0) progress(reader.fraction_read());
  }
  try {
    writer.finish(alphabet.description(), source, reader.skipped());
  } catch (const hdf5::Error& error) {
    throw Failure("{}: cannot be written: {}.", output.string(), error.what());
  }
}

CorpusHeader read_header_for(const fs::path& path, const Alphabet& alphabet) {
  try {
    CorpusHeader header = read_corpus_header(path);
    if (header.tokenizer == alphabet.description()) return header;
  } catch (const hdf5::Error& error) {
    throw InputError("{}: cannot be read as a corpus: {}.", path.string(), error.what());
  }
  throw InputError("{}: was not tokenised with the {} alphabet that data.tokenizer names.", path.string(),
                   alphabet.name());
}

}  // namespace

OpenCorpus open_corpus(const Group& group, const fs::path& input, const Alphabet& alphabet, const fs::path& cache,
                       FunctionRef<void(double)> progress) {
  std::string path = input.string();
  CorpusHeader header;
  group.on_root([&] {
    require_input_file(input);
    if (!hdf5::has_signature(input)) {
      path = cached_path(input, alphabet, cache).string();
      const std::string source = state_of(input);
      if (!is_current(path, source, alphabet)) convert_fasta(input, alphabet, path, source, progress);
    }
    header = read_header_for(path, alphabet);
  });
  group.broadcast(path);
  group.broadcast(header.layout);
  OpenCorpus result{nullptr, header.skipped};
  group.together([&] { result.corpus = std::make_unique<Corpus>(path, header.layout); });
  return result;
}

}  // namespace megatrain
