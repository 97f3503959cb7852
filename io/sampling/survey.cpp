#include "io/sampling/survey.hpp"

namespace megatrain {
namespace {

int64_t common_last_id(const Corpus& corpus) {
  std::vector<int32_t> ends;
  for (int64_t index = 0; index < std::min<int64_t>(corpus.size(), 32); ++index) {
    const Range document = corpus.document(index);
    if (document.count > 0) corpus.read(document.end() - 1, std::span(&ends.emplace_back(), 1));
  }
  return ends.size() > 1 && std::ranges::count(ends, ends[0]) == std::ssize(ends) ? std::max(ends[0], -1) : -1;
}

}  // namespace

Survey survey(const Corpus& corpus, int64_t most_tokens) {
  constexpr int64_t tokens_a_lookup = 16;  // what a document's place costs to read
  Survey found{corpus.facts().longest, corpus.facts().max_id};
  if (corpus.facts().origin == CorpusFormat::megatron) found.last_id = common_last_id(corpus);
  if (found.longest < 0 && corpus.size() * tokens_a_lookup <= most_tokens) {
    for (int64_t index = 0; index < corpus.size(); ++index)
      found.longest = std::max(found.longest, corpus.document(index).count);
  }
  if (found.max_id < 0 && corpus.tokens() <= most_tokens) {
    found.max_id = 0;
    read_in_blocks(corpus, [&](std::span<const int32_t> ids) {
      for (const int32_t id : ids) found.max_id = std::max<int64_t>(found.max_id, static_cast<uint32_t>(id));
    });
  }
  return found;
}

}  // namespace megatrain
