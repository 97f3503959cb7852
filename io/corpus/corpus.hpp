#pragma once

#include "io/corpus/corpus_file.hpp"

namespace megatrain {

/// A converted corpus, mapped into memory. Reading it never calls HDF5, and a rank touches only the pages it needs.
class Corpus {
 public:
  Corpus(const fs::path& path, const CorpusLayout& layout) : path_(path), file_(path), layout_(layout) {}

  const CorpusLayout& layout() const { return layout_; }
  int64_t size() const { return layout_.documents; }

  /// A document's ids, without special tokens.
  std::span<const uint8_t> document(int64_t index) const;
  /// The document at `place` when they are ordered by a hash of their contents, which puts repeats side by side.
  int64_t in_hash_order(int64_t place) const { return integer_at(layout_.order_at, place); }

  [[noreturn]] void throw_damaged(int64_t document) const;

 private:
  int64_t integer_at(int64_t vector_at, int64_t index) const;

  fs::path path_;
  MappedFile file_;
  CorpusLayout layout_;
};

}  // namespace megatrain
