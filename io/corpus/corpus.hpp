#pragma once

#include <span>
#include <string>

#include "core/ownership.hpp"
#include "core/range.hpp"

namespace megatrain {

/// The first four are converted into a prepared corpus, and the others are read in place.
enum class CorpusFormat : uint8_t { fasta, text, json_lines, tfrecord, prepared, megatron, fairseq, llmc };

std::string_view name_of(CorpusFormat format);
constexpr bool is_converted(CorpusFormat format) { return format < CorpusFormat::prepared; }
/// Otherwise it holds ids, and needs no tokenizer.
constexpr bool is_text(CorpusFormat format) { return format < CorpusFormat::tfrecord; }

/// What is known of a corpus without reading it.
struct CorpusFacts {
  /// What the ids were made from, which says what a document is:
  /// - fasta, text, json_lines, prepared (by another program): bare ids, without special tokens;
  /// - megatron, fairseq: ids as their writer left them, with its end-of-document id last;
  /// - tfrecord: one ready sample, cut from a stream that has its delimiters;
  /// - llmc: a whole shard, in which each text starts with the delimiter.
  CorpusFormat origin = CorpusFormat::prepared;
  int64_t documents = 0;
  int64_t tokens = 0;
  int64_t longest = -1;      ///< or -1
  int64_t max_id = -1;       ///< or -1
  int64_t vocabulary = -1;   ///< if the format implies one (llm.c), or -1
  int64_t delimiter = -1;    ///< if the format implies one (fairseq, llm.c), or -1
  uint64_t fingerprint = 0;  ///< of the contents, wherever the files lie
  bool has_hash_order = false;

  bool is_bare() const { return is_text(origin) || origin == CorpusFormat::prepared; }
};

/// Documents of token ids, end to end in one stream. A document may be empty. Threads may share a corpus, and a rank
/// touches only the pages that it needs. Damage is an InputError on the one rank that meets it.
class Corpus : Immovable {
 public:
  virtual ~Corpus() = default;

  const CorpusFacts& facts() const { return facts_; }
  int64_t size() const { return facts_.documents; }
  int64_t tokens() const { return facts_.tokens; }
  /// What the user called it.
  const std::string& name() const { return name_; }
  /// The description of the tokenizer that made it, or nothing.
  const std::string& tokenizer() const { return tokenizer_; }
  /// What its conversion passed over, in words, or nothing.
  const std::string& skipped() const { return skipped_; }

  /// Where a document lies in the stream.
  virtual Range document(int64_t index) const = 0;
  /// The same, having checked every entry of the index that it spans, however many.
  virtual Range verified_document(int64_t index) const { return document(index); }
  /// The document that holds the stream's token `offset`, by binary search.
  int64_t document_at(int64_t offset) const;
  /// Fills `ids` from the stream's token `first` on. They are not checked: an id may be negative or too large.
  virtual void read(int64_t first, std::span<int32_t> ids) const = 0;
  /// The document at `place` when they are ordered by a hash of their contents, which puts repeats side by side.
  /// Without a hash order it is `place`.
  virtual int64_t in_hash_order(int64_t place) const { return place; }
  /// For messages, such as "b.tfrecords: record 7".
  virtual std::string where(int64_t index) const = 0;

 protected:
  Corpus() = default;

  CorpusFacts facts_;
  std::string name_, tokenizer_, skipped_;
};

}  // namespace megatrain
