#include "io/sampling/document_set.hpp"

namespace megatrain {

DocumentSet DocumentSet::hold_out(int64_t count) {
  const auto contents = [&](int64_t index) {
    const Range range = corpus->document(document(index));
    std::vector<int32_t> ids(range.count);
    corpus->read(range.first, ids);
    return ids;
  };
  int64_t kept = std::max<int64_t>(size() - count, 0);
  while (kept > 0 && kept < size() && std::ranges::equal(contents(kept - 1), contents(kept))) --kept;
  const DocumentSet held{corpus, {places.first + kept, size() - kept}};
  places.count = kept;
  return held;
}

std::vector<int64_t> DocumentSet::others() const {
  std::vector<int64_t> documents;
  for (const Range range : {Range{0, places.first}, Range{places.end(), corpus->size() - places.end()}}) {
    for (int64_t place = range.first; place < range.end(); ++place) documents.push_back(corpus->in_hash_order(place));
  }
  std::ranges::sort(documents);
  return documents;
}

int64_t DocumentSet::count_longer_than(int64_t tokens) const {
  if (corpus->facts().longest <= tokens) return 0;
  const auto is_longer = [&](int64_t index) { return corpus->document(index).count > tokens; };
  int64_t count = 0;
  for (int64_t index = 0; index < corpus->size(); ++index)
    count += is_longer(index) ? 1 : 0;  // in file order, for speed
  return count - std::ranges::count_if(others(), is_longer);
}

}  // namespace megatrain
