#include "io/corpus/corpus_files.hpp"

#include <fmt/ranges.h>
#include <glob.h>

#include <set>

#include "io/corpus/convert/block_reader.hpp"
#include "io/corpus/parse/fasta.hpp"
#include "io/corpus/parse/json_lines.hpp"
#include "io/corpus/parse/tfrecord.hpp"
#include "io/corpus/parse/token_files.hpp"
#include "io/hdf5.hpp"

namespace megatrain {
namespace {

constexpr size_t start_bytes = 1 << 16;

bool is_there(const fs::path& path) {
  std::error_code ignored;  // whoever opens it says why it cannot be read
  return fs::exists(path, ignored);
}

fs::path index_if_paired(const fs::path& path) {
  const fs::path index = fs::path(path).replace_extension(".idx");
  return path.extension() == ".bin" && is_there(index) ? index : path;
}

std::vector<fs::path> matches_of(const fs::path& pattern) {
  glob_t found{};
  const Owned<glob_t*, globfree> owner(&found);
  const int status = glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  if (status != 0) throw InputError("{}: no file matches.", pattern.string());
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  const bool is_compressed = path.extension() == ".gz" || path.extension() == ".zst";
  const std::string extension = (is_compressed ? path.stem() : path).extension();
  return std::ranges::find(extensions, extension) != extensions.end();
}

CorpusFormat recognise_in_place(const fs::path& path, std::string_view start) {
  if (starts_llmc(start)) return CorpusFormat::llmc;
  if (!starts_index(start)) return CorpusFormat::prepared;
  try {
    return parse_index(MappedFile(path).bytes()).facts.origin;
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

/// A fairseq split is NAME, NAME1, NAME2 and so on, each followed by `languages`.
std::vector<fs::path> shards_of(const fs::path& folder, std::string_view split, std::string_view languages) {
  std::vector<fs::path> shards;
  while (true) {
    fs::path index =
        folder / fmt::format("{}{}{}.idx", split, shards.empty() ? "" : std::to_string(shards.size()), languages);
    if (!is_there(index)) return shards;
    shards.push_back(std::move(index));
  }
}

FairseqFolder::Side side_of(const fs::path& folder, std::string_view languages, std::string_view language) {
  const fs::path dictionary = folder / fmt::format("dict{}.txt", language);
  const std::string ending = fmt::format("{}{}", languages, language);
  return {is_there(dictionary) ? dictionary : fs::path(), shards_of(folder, "train", ending),
          shards_of(folder, "valid", ending), shards_of(folder, "test", ending)};
}

}  // namespace

CorpusFormat recognise(const fs::path& path) {
  require_input_file(path);
  ByteStream stream(path);
  std::string start;
  try {
    stream.append_to(start, start_bytes);
  } catch (const BadRecord& bad) {
    throw_with_place(
        path, has_extension(path, {".tfrecords", ".tfrecord"}) ? CorpusFormat::tfrecord : CorpusFormat::text, bad);
  }
  if (starts_index(start) || starts_llmc(start) || hdf5::has_signature(path)) {
    if (!stream.is_compressed()) return recognise_in_place(path, start);
    throw InputError("{}: holds token ids, which are read in place. Decompress it first.", path.string());
  }
  // The name settles only which error a file gets that is damaged at its very start.
  if (starts_tfrecord(start) || has_extension(path, {".tfrecords", ".tfrecord"})) return CorpusFormat::tfrecord;
  if (path.extension() == ".idx")
    throw InputError("{}: is not a Megatron or fairseq index, or its start is damaged.", path.string());
  const bool has_zeros = start.substr(0, 4096).find('\0') != std::string::npos;
  if (path.extension() == ".bin" && has_zeros) {
    throw InputError("{}: is not an llm.c shard, and has no index: {} is missing.", path.string(),
                     fs::path(path).replace_extension(".idx").string());
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    throw InputError("{}:1: the file is UTF-16. Save it as UTF-8 or plain text.", path.string());
  if (has_zeros) {
    throw InputError(
        "{}:1: this is not FASTA, text or JSON lines, nor a known corpus of ids: it is a binary file. Text is read as "
        "UTF-8: plain, gzip or zstd.",
        path.string());
  }
  if (looks_like_json_lines(start)) return CorpusFormat::json_lines;
  if (looks_like_fasta(start)) return CorpusFormat::fasta;
  return has_extension(path, {".jsonl", ".ndjson", ".json"}) ? CorpusFormat::json_lines : CorpusFormat::text;
}

std::vector<fs::path> expand_corpus_name(const fs::path& name) {
  for (const std::string_view suffix : {"", ".idx", ".bin"}) {
    const fs::path path = fs::path(name) += suffix;
    if (!is_there(path) || fs::is_directory(path)) continue;
    require_input_file(index_if_paired(path));
    return {index_if_paired(path)};
  }
  if (is_there(name)) throw InputError("{}: is a folder. Name a file in it, or many with a glob.", name.string());
  if (name.string().find_first_of("*?[") == std::string::npos) require_input_file(name);
  std::set<fs::path> paths;  // in the order of their bytes, whatever the locale
  for (const fs::path& path : matches_of(name)) {
    if (!fs::is_directory(path)) paths.insert(index_if_paired(path));
  }
  if (paths.empty()) throw InputError("{}: only folders match, and files are needed.", name.string());
  return {paths.begin(), paths.end()};
}

CorpusFiles find_corpus(std::span<const fs::path> names) {
  CorpusFiles files;
  for (const fs::path& name : names) {
    for (fs::path& path : expand_corpus_name(name)) {
      const CorpusFormat format = recognise(path);
      if (!files.paths.empty() && format != files.format) {
        throw InputError(
            "{}: is {}, and {} is {}. The files of one corpus need one format; a list in a config may mix them.",
            path.string(), name_of(format), files.paths.front().string(), name_of(files.format));
      }
      files.format = format;
      // A shell's "name*" gives both files of a pair.
      if (files.paths.empty() || path.extension() != ".idx" || path != files.paths.back())
        files.paths.push_back(std::move(path));
    }
  }
  if (files.paths.empty()) throw InputError("A corpus needs at least one file.");
  return files;
}

std::optional<FairseqFolder> find_fairseq_folder(const fs::path& path) {
  if (!is_there(path) || !fs::is_directory(path)) return std::nullopt;
  if (is_there(path / "train.idx")) return FairseqFolder{side_of(path, "", ""), std::nullopt};
  std::set<std::string> pairs;  // ".de-en" of train.de-en.de.idx
  for (const fs::path& file : fs::directory_iterator(path)) {
    const fs::path stem = file.filename().stem().stem();
    if (file.extension() == ".idx" && stem.stem() == "train" && stem.string().find('-') != std::string::npos)
      pairs.insert(stem.extension());
  }
  if (pairs.empty()) return std::nullopt;
  const std::string& pair = *pairs.begin();
  if (pairs.size() > 1) {
    throw InputError(
        R"({}: holds several language pairs: train{}. Name two files, as {{source = "...", target = "..."}}.)",
        path.string(), fmt::join(pairs, ", train"));
  }
  // A language may have a dash of its own, as zh-CN does.
  for (size_t dash = pair.find('-'); dash != std::string::npos; dash = pair.find('-', dash + 1)) {
    FairseqFolder folder{side_of(path, pair, fmt::format(".{}", pair.substr(dash + 1))),
                         side_of(path, pair, pair.substr(0, dash))};
    if (!folder.target.train.empty() && !folder.source->train.empty()) return folder;
  }
  throw InputError("{}: has only one side of train{}. Copy the other, or name this one's .idx.", path.string(), pair);
}

}  // namespace megatrain
