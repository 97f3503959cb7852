#include "io/sampling/document_set.hpp"

#include "io/sampling/permutation.hpp"

namespace megatrain {

DocumentSet DocumentSet::hold_out(int64_t count) {
  const auto contents = [&](int64_t index) {
    const Range range = corpus->document(document(index));
    std::vector<int32_t> ids(range.count);
    corpus->read(range.first, ids);
    return ids;
  };
  int64_t kept = std::max<int64_t>(size() - count, 0);
  if (!corpus->facts().has_hash_order && kept < size()) {
    const int64_t end = corpus->document(places.end() - 1).end();
    if (end > 0) kept = std::clamp<int64_t>(corpus->document_at(end - 1) - places.first, 0, kept);
  }
  while (corpus->facts().has_hash_order && kept > 0 && kept < size() && contents(kept - 1) == contents(kept)) --kept;
  const DocumentSet held{corpus, {places.first + kept, size() - kept}};
  places.count = kept;
  return held;
}

DocumentOrder::DocumentOrder(const DocumentSet& set, bool shuffle, RandomKey key)
    : set_(set), shuffle_(shuffle), key_(key) {
  if (shuffle || !set.corpus->facts().has_hash_order) return;
  for (const Range others :
       {Range{0, set.places.first}, Range{set.places.end(), set.corpus->size() - set.places.end()}}) {
    for (int64_t place = others.first; place < others.end(); ++place)
      kept_before_.push_back(set.corpus->in_hash_order(place));
  }
  std::ranges::sort(kept_before_);
  for (int64_t i = 0; i < std::ssize(kept_before_); ++i) kept_before_[i] -= i;
}

int64_t DocumentOrder::document(int64_t number) const {
  const int64_t index = number % set_.size();
  if (shuffle_) return set_.document(permute(key_, number / set_.size(), index, set_.size()));
  if (!set_.corpus->facts().has_hash_order) return set_.document(index);
  return index + (std::ranges::upper_bound(kept_before_, index) - kept_before_.begin());
}

}  // namespace megatrain
