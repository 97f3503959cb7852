#include "io/corpus/open_corpus.hpp"

#include "io/corpus/corpus_cache.hpp"
#include "io/corpus/corpus_file.hpp"
#include "io/corpus/mapped_corpus.hpp"
#include "io/corpus/parse/text.hpp"

namespace megatrain {
namespace {

template <class T>
void broadcast_vector(const Group& group, std::vector<T>& values) {
  size_t size = values.size();
  group.broadcast(size);
  values.resize(size);
  group.broadcast_bytes(std::as_writable_bytes(std::span(values)));
}

/// Each rank reads the headers of a share of the files.
std::vector<ShardLayout> read_token_file_layouts(const Group& group, const CorpusFiles& files) {
  constexpr size_t words = sizeof(ShardLayout) / sizeof(uint64_t);
  static_assert(words * sizeof(uint64_t) == sizeof(ShardLayout) && std::is_trivially_copyable_v<ShardLayout>);
  std::vector<uint64_t> all(words * files.paths.size());
  const Range mine = Range{0, std::ssize(files.paths)}.part(group.rank(), group.size());
  group.together([&] {
    for (int64_t shard = mine.first; shard < mine.end(); ++shard) {
      const ShardLayout layout = read_token_file_layout(files.paths[shard], files.format);
      std::memcpy(&all[words * shard], &layout, sizeof layout);
    }
  });
  group.all_reduce(all);
  std::vector<ShardLayout> layouts(files.paths.size());
  std::memcpy(static_cast<void*>(layouts.data()), all.data(), std::span(all).size_bytes());
  return layouts;
}

void require_same_tokenizer(const fs::path& path, const std::string& made_with, const std::string& expected,
                            std::string_view whose) {
  if (made_with.empty() || expected.empty() || made_with == expected) return;
  const SharedTokenizer theirs = tokenizer_from_description(made_with, path.string());
  const SharedTokenizer ours = tokenizer_from_description(expected, whose);
  if (theirs->fingerprint() == ours->fingerprint()) return;
  throw InputError(
      "{}: was tokenised with {} ({:016x}), and {} is {} ({:016x}).\nUse the corpus's tokenizer, or prepare it again.",
      path.string(), theirs->title(), theirs->fingerprint(), whose, ours->title(), ours->fingerprint());
}

std::vector<ShardLayout> read_prepared_layouts(const Group& group, std::span<const fs::path> paths,
                                               const Tokenizer* tokenizer, CorpusLabels& labels) {
  std::vector<ShardLayout> layouts;
  group.on_root([&] {
    const std::string given = tokenizer == nullptr ? "" : tokenizer->description();
    for (const fs::path& path : paths) {
      CorpusHeader header = read_corpus_header(path);
      layouts.push_back(header.layout);
      if (header.tokenizer != labels.tokenizer) {
        require_same_tokenizer(path, header.tokenizer, given, "this run's tokenizer");
        require_same_tokenizer(path, header.tokenizer, labels.tokenizer, "that of the files before it");
      }
      if (labels.tokenizer.empty()) labels.tokenizer = header.tokenizer;
      if (paths.size() == 1)
        std::tie(labels.skipped, labels.documents_per_input) = std::tie(header.skipped, header.documents_per_input);
    }
  });
  broadcast_vector(group, layouts);
  broadcast_vector(group, labels.documents_per_input);
  group.broadcast(labels.tokenizer);
  group.broadcast(labels.skipped);
  return layouts;
}

}  // namespace

CorpusFiles find_corpus(const Group& group, std::span<const fs::path> names) {
  CorpusFiles files;
  std::string joined;
  group.on_root([&] {
    files = find_corpus(names);
    for (const fs::path& path : std::exchange(files.paths, {})) (joined += path.string()) += '\0';
  });
  group.broadcast(files.format);
  group.broadcast(joined);
  for (size_t at = 0; at < joined.size(); at += files.paths.back().native().size() + 1)
    files.paths.emplace_back(&joined[at]);
  return files;
}

CorpusPreview preview_corpus(const Group& group, std::span<const fs::path> names) {
  CorpusPreview preview;
  group.on_root([&] {
    const CorpusFiles files = find_corpus(names);
    preview.format = files.format;
    if (files.format == CorpusFormat::prepared) preview.tokenizer = read_corpus_header(files.paths.front()).tokenizer;
  });
  group.broadcast(preview.format);
  group.broadcast(preview.tokenizer);
  return preview;
}

std::unique_ptr<Corpus> open_corpus(const Group& group, std::span<const fs::path> names, const CorpusOptions& options,
                                    FunctionRef<void(double)> progress) {
  CorpusFiles files = find_corpus(group, names);
  CorpusLabels labels{.name = names.front().string()};
  if (names.size() > 1) labels.name += fmt::format(" and {} more", names.size() - 1);
  if (is_converted(files.format)) {
    labels.inputs = files.paths;
    files = {CorpusFormat::prepared, {cached_corpus(group, files, options, progress)}};
  }
  std::vector<ShardLayout> layouts = files.format == CorpusFormat::prepared
                                         ? read_prepared_layouts(group, files.paths, options.tokenizer.get(), labels)
                                         : read_token_file_layouts(group, files);
  std::unique_ptr<Corpus> corpus;
  group.together(
      [&] { corpus = std::make_unique<MappedCorpus>(std::move(files.paths), std::move(layouts), std::move(labels)); });
  return corpus;
}

void require_aligned(const Corpus& source, const Corpus& target) {
  for (const Corpus* side : {&source, &target}) {
    if (!has_lost_documents(side->skipped())) continue;
    throw InputError("{}: its preparation skipped {}, so the pairs may not line up. Prepare both sides with --aligned.",
                     side->name(), side->skipped());
  }
  if (source.size() == target.size()) return;
  const auto unit = [](const Corpus& side) {
    return side.facts().origin == CorpusFormat::text ? "lines" : "documents";
  };
  throw InputError(
      "{} has {} {}, and {} has {} {}. Each source needs one target, in the same place; blank lines count, "
      "and a carriage return alone ends a line.",
      source.name(), source.size(), unit(source), target.name(), target.size(), unit(target));
}

}  // namespace megatrain
