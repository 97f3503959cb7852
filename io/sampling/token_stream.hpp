#pragma once

#include "io/corpus/corpus.hpp"
#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {

/// A corpus as a model reads it: each document within its frame, and all of them end to end. Every id that leaves it
/// is in the vocabulary; one that is not is an InputError that names its document.
class TokenStream {
 public:
  /// `end` is the token that closes a document, or -1.
  TokenStream(const Corpus& corpus, Frame frame, int64_t vocab, int64_t end);

  const Corpus& corpus() const { return *corpus_; }
  int64_t tokens() const { return corpus_->tokens() + added_ * corpus_->size(); }
  int64_t added() const { return added_; }
  /// The special tokens at a document's two ends, added or stored, which a crop keeps.
  int64_t leading() const { return std::ssize(frame_.before); }
  int64_t trailing() const { return trailing_; }

  Range document(int64_t index) const;
  int64_t document_at(int64_t offset) const;

  void read(int64_t first, std::span<int32_t> ids) const;
  /// From token `first` of one document.
  void read_document(int64_t index, int64_t first, std::span<int32_t> ids) const;

  /// Sets `lengths` to those of the documents' parts in `ids`, which were read from `first` on.
  void find_segments(int64_t first, std::span<const int32_t> ids, std::vector<int32_t>& lengths) const;

 private:
  void read_stored(int64_t first, std::span<int32_t> ids) const;

  const Corpus* corpus_;
  Frame frame_;
  int64_t vocab_, end_, added_, trailing_;
};

}  // namespace megatrain
