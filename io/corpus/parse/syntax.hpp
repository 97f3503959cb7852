#pragma once

#include "core/error.hpp"
#include "core/function_ref.hpp"
#include "io/corpus/corpus.hpp"
#include "io/corpus/text_options.hpp"

// What the parsers share. Each takes a span of whole records, and keeps nothing from one span to the next.
namespace megatrain {

constexpr int64_t most_record_bytes = 1 << 28;

/// How a file that needs converting is read.
struct Syntax {
  CorpusFormat format = CorpusFormat::text;
  TextOptions text{};
  bool proteins = false;  ///< each document is cleaned as FASTA is

  /// For a file that was recognised as `format`. Plain text that is to be proteins must be FASTA, or be read by line.
  static Syntax of(CorpusFormat format, TextOptions text, bool proteins) {
    if (text.aligned) text.documents = DocumentUnit::line;
    const bool must_be_fasta = format == CorpusFormat::text && proteins && text.documents != DocumentUnit::line;
    return {must_be_fasta ? CorpusFormat::fasta : format, std::move(text), proteins};
  }
};

/// Its message has no place in it. That is worked out from the offset, so no parser counts lines.
class BadRecord : public InputError {
 public:
  template <class... Args>
  BadRecord(int64_t at, fmt::format_string<Args...> format, Args&&... args)
      : InputError(format, std::forward<Args>(args)...), offset(at) {}

  int64_t offset;  ///< in bytes
};

/// A document as text. Its views last for one call.
struct Record {
  int64_t offset = 0;  ///< of its first line
  std::string_view name;
  std::string_view text;
};

using TakeRecord = FunctionRef<void(const Record&)>;

struct Skipped {
  int64_t leading_lines = 0;  ///< of FASTA
  int64_t empty_records = 0;
};

}  // namespace megatrain
