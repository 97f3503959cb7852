#pragma once

#include <string_view>

#include "core/function_ref.hpp"
#include "io/corpus/text_options.hpp"
#include "io/files.hpp"

namespace megatrain {

/// A document of a user's file. Its views last for one call.
struct TextRecord {
  std::string_view
      name;  ///< a FASTA header up to its first blank, a JSON line's "name" or "id", or else its line number
  std::string_view text;  ///< from FASTA: upper-case letters, '-' and '.'
  int64_t line = 0;       ///< where it starts, from 1
};

/// Streams the records of FASTA, text or JSON lines, plain, gzip or zstd, on this rank alone. With `proteins`, as for
/// a protein tokenizer, plain text must be FASTA or be read by line, and every record is cleaned as FASTA is.
/// What cannot be read for certain, and a file without records, is an InputError that names the line.
/// Gives what it skipped, in words, or nothing.
std::string read_text_records(const fs::path& path, const TextOptions& options, bool proteins,
                              FunctionRef<void(const TextRecord&)> take);

}  // namespace megatrain
