#include "io/corpus/corpus_cache.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <utility>

#include "io/corpus/convert/conversion.hpp"

namespace megatrain {
namespace {

uint64_t hash_of(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

/// Changes whenever the file does. Its change time moves even if a copy keeps the size and the modification time.
std::string state_of(const fs::path& input) {
  struct stat status {};
  if (stat(input.c_str(), &status) != 0)
    throw InputError("{}: cannot be read: {}.", input.string(), system_error_text());
  return fmt::format("{} {}.{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// "NAME-PURPOSE.STATE.h5". A file of the same purpose and another state is out of date.
std::string cached_name(const CorpusFiles& files, const Syntax& syntax, const Tokenizer* tokenizer) {
  const TextOptions& text = syntax.text;
  uint64_t purpose = hash_of(fmt::format("{} {} {} {}", name_of(syntax.format), text.aligned,
                                         syntax.format == CorpusFormat::text ? static_cast<int>(text.documents) : 0,
                                         syntax.format == CorpusFormat::json_lines ? text.field : ""));
  if (tokenizer != nullptr) purpose = hash_of(tokenizer->description(), purpose);
  uint64_t state = 0;
  for (const fs::path& input : files.paths) {
    purpose = hash_of(fs::canonical(input).string(), purpose);
    state = hash_of(state_of(input), state);
  }
  const std::string name = fs::canonical(files.paths.front()).filename().string().substr(0, 100);
  return fmt::format("{}-{:016x}.{:016x}.h5", name, purpose, state);
}

bool is_sound(const fs::path& cached, size_t inputs) {
  try {
    return read_corpus_header(cached).documents_per_input.size() == inputs;
  } catch (const InputError&) {
    return false;
  }
}

void remove_older_states(const fs::path& current) {
  std::error_code ignored;  // another job may be tidying too
  for (const fs::path& path : fs::directory_iterator(current.parent_path(), ignored)) {
    if (path.extension() == ".h5" && path != current && path.stem().stem() == current.stem().stem())
      fs::remove(path, ignored);
  }
}

}  // namespace

fs::path cached_corpus(const Group& group, const CorpusFiles& files, const CorpusOptions& options,
                       FunctionRef<void(double)> progress) {
  const Tokenizer* tokenizer = options.tokenizer.get();
  const Syntax syntax = syntax_for(files, tokenizer, options.text);
  std::string path;
  bool is_there = false, is_too_large = false;
  group.on_root([&] {
    path = options.cache / cached_name(files, syntax, tokenizer);
    PendingFile::remove_abandoned(options.cache, "");
    is_there = is_sound(path, files.paths.size());
    if (!is_there && options.most_converted_bytes) {
      uintmax_t bytes = 0;
      for (const fs::path& input : files.paths) bytes += fs::file_size(input);
      is_too_large = std::cmp_greater(bytes, *options.most_converted_bytes);
    }
    if (!is_there && !is_too_large) require_writable_folder(options.cache, "the corpus cache (data.cache)");
  });
  group.broadcast(path);
  group.broadcast(is_there);
  if (is_there) return path;
  group.broadcast(is_too_large);
  if (is_too_large)
    throw NotConverted("{}: is large, and not in the cache yet. `megatrain prepare CONFIG` puts it there.",
                       files.paths.front().string());
  convert_corpus(group, files.paths, syntax, tokenizer, path, progress);
  if (group.is_root()) remove_older_states(path);
  return path;
}

}  // namespace megatrain
