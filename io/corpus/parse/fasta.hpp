#pragma once

#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

/// Gathers one protein after another as upper-case letters, '-' and '.'.
class ProteinBuilder {
 public:
  static constexpr int64_t most_residues = 1 << 24;  // titin has 35,000

  /// `offset` is the line's, for errors.
  void add_line(std::string_view line, int64_t offset);
  /// Gives the protein, which lasts until the next line, and starts another.
  std::string_view finish();
  /// Throws a BadRecord at `offset` if the proteins so far have `fewest` residues or more, and look like DNA or RNA.
  void refuse_nucleotides(int64_t fewest, int64_t offset) const;

 private:
  void add_with_care(std::string_view line, int64_t offset);

  std::string buffer_;
  size_t size_ = 0;
  int64_t stop_ = -1;  ///< the offset of this protein's '*', which only its end may follow
  int64_t residues_ = 0, nucleotides_ = 0;
};

/// Whether the start of a file is FASTA, and not prose in which a line starts with '>'.
bool looks_like_fasta(std::string_view start);

/// Gives every record, the empty ones too, and returns the number of lines of text before the first.
int64_t parse_fasta(std::string_view bytes, ProteinBuilder& protein, TakeRecord take);

}  // namespace megatrain
