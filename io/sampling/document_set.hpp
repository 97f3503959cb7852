#pragma once

#include <vector>

#include "core/random.hpp"
#include "io/corpus/corpus.hpp"

namespace megatrain {

/// A split: a range of a corpus's documents, in hash order if it has one. Then it does not depend on how the file is
/// sorted, or on where a document is repeated.
struct DocumentSet {
  const Corpus* corpus = nullptr;
  Range places;

  static DocumentSet whole(const Corpus& corpus) { return {&corpus, {0, corpus.size()}}; }

  int64_t size() const { return places.count; }
  /// The corpus's number for this set's document `index`.
  int64_t document(int64_t index) const { return corpus->in_hash_order(places.first + index); }

  /// Removes the last `count` documents and gives those. In hash order it takes any repeats of them too, and otherwise
  /// it goes on until one is not empty.
  DocumentSet hold_out(int64_t count);
};

/// The order in which training visits a set: a new one each epoch, or the file's.
class DocumentOrder {
 public:
  DocumentOrder(const DocumentSet& set, bool shuffle, RandomKey key);

  const DocumentSet& set() const { return set_; }
  /// The corpus's document for a sample number.
  int64_t document(int64_t number) const;

 private:
  DocumentSet set_;
  bool shuffle_;
  RandomKey key_;
  std::vector<int64_t> kept_before_;  ///< unshuffled: for each document that is not ours, the number of ours before it
};

}  // namespace megatrain
