#pragma once

#include <vector>

#include "io/corpus/corpus.hpp"

namespace megatrain {

/// A split: a range of a corpus in hash order. It does not depend on the seed, on how the file is sorted, or on
/// where a protein is repeated.
struct DocumentSet {
  const Corpus* corpus = nullptr;
  Range places;

  static DocumentSet whole(const Corpus& corpus) { return {&corpus, {0, corpus.size()}}; }

  int64_t size() const { return places.count; }
  /// The corpus's number for this set's document `index`.
  int64_t document(int64_t index) const { return corpus->in_hash_order(places.first + index); }

  /// Removes the last `count` documents and any repeats of them, and gives those.
  DocumentSet hold_out(int64_t count);

  /// The corpus's other documents, in rising order.
  std::vector<int64_t> others() const;
  int64_t count_longer_than(int64_t tokens) const;
};

}  // namespace megatrain
