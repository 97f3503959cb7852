#include "io/corpus/mapped_corpus.hpp"

#include <xxhash.h>

#include "core/error.hpp"

namespace megatrain {
namespace {

/// Which of some consecutive parts holds `index`, given where each starts and where the last ends.
size_t part_of(const std::vector<int64_t>& firsts, int64_t index) {
  if (index < 0 || index >= firsts.back())
    throw Failure("A corpus of {} was asked for number {}.", firsts.back(), index);
  return std::ranges::upper_bound(firsts, index) - firsts.begin() - 1;
}

void join(CorpusFacts& all, const CorpusFacts& more) {
  const auto greater = [](int64_t a, int64_t b) { return a < 0 || b < 0 ? -1 : std::max(a, b); };
  all.documents += more.documents;
  all.tokens += more.tokens;
  all.longest = greater(all.longest, more.longest);
  all.max_id = greater(all.max_id, more.max_id);
  all.fingerprint = XXH3_64bits_withSeed(&more.fingerprint, sizeof more.fingerprint, all.fingerprint);
  all.has_hash_order = false;
}

}  // namespace

struct MappedCorpus::Mapping {
  Mapping(const fs::path& path, const ShardLayout& layout)
      : index(layout.index_bytes > 0 ? std::make_unique<MappedFile>(path) : nullptr),
        ids(ids_path(path, layout)),
        view(path, layout, index ? index->bytes() : ids.bytes(), ids.bytes()) {
    if (ids.size() != layout.ids_bytes || (index && index->size() != layout.index_bytes))
      throw InputError("{}: has changed since the job started.", path.string());
  }

  std::unique_ptr<MappedFile> index;
  MappedFile ids;
  ShardView view;
};

MappedCorpus::MappedCorpus(std::vector<fs::path> paths, std::vector<ShardLayout> layouts, CorpusLabels labels)
    : paths_(std::move(paths)),
      inputs_(std::move(labels.inputs)),
      layouts_(std::move(layouts)),
      mappings_(paths_.size()) {
  name_ = std::move(labels.name);
  tokenizer_ = std::move(labels.tokenizer);
  skipped_ = std::move(labels.skipped);
  facts_ = layouts_.front().facts;
  for (size_t shard = 0; shard < layouts_.size(); ++shard) {
    const CorpusFacts& facts = layouts_[shard].facts;
    if (facts.origin != facts_.origin || facts.vocabulary != facts_.vocabulary) {
      throw InputError("{}: differs in its format or its vocabulary from {}, so they are not one corpus.",
                       paths_[shard].string(), paths_.front().string());
    }
    if (shard > 0) join(facts_, facts);
    first_documents_.push_back(facts_.documents);
    first_tokens_.push_back(facts_.tokens);
  }
  for (const int64_t count : labels.documents_per_input) first_of_inputs_.push_back(first_of_inputs_.back() + count);
  if (inputs_.empty()) std::tie(inputs_, first_of_inputs_) = std::tie(paths_, first_documents_);
  mapping(0);  // a file of the cache may be removed from now on
}

std::shared_ptr<const MappedCorpus::Mapping> MappedCorpus::mapping(size_t shard) const {
  const std::lock_guard lock(mutex_);
  if (mappings_[shard]) return mappings_[shard];
  mappings_[shard] = std::make_shared<Mapping>(paths_[shard], layouts_[shard]);
  mapped_.push_back(shard);
  if (mapped_.size() > most_mapped_shards) {
    mappings_[mapped_.front()].reset();
    mapped_.pop_front();
  }
  return mappings_[shard];
}

Range MappedCorpus::find_document(int64_t index, bool thorough) const {
  const size_t shard = part_of(first_documents_, index);
  const Range range = mapping(shard)->view.document(index - first_documents_[shard], thorough);
  return {first_tokens_[shard] + range.first, range.count};
}

void MappedCorpus::read(int64_t first, std::span<int32_t> ids) const {
  while (!ids.empty()) {
    const size_t shard = part_of(first_tokens_, first);
    const int64_t count = std::min(std::ssize(ids), first_tokens_[shard + 1] - first);
    mapping(shard)->view.read(first - first_tokens_[shard], ids.first(count));
    ids = ids.subspan(count);
    first += count;
  }
}

int64_t MappedCorpus::in_hash_order(int64_t place) const {
  return facts_.has_hash_order ? mapping(part_of(first_documents_, place))->view.in_hash_order(place) : place;
}

std::string MappedCorpus::where(int64_t index) const {
  const size_t input = part_of(first_of_inputs_, index);
  return fmt::format("{}: {} {}", inputs_[input].string(),
                     facts_.origin == CorpusFormat::tfrecord ? "record" : "document", index - first_of_inputs_[input]);
}

}  // namespace megatrain
