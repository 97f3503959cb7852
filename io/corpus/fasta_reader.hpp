#pragma once

#include <string>

#include "io/corpus/line_reader.hpp"

namespace megatrain {

/// The proteins of a FASTA file, one at a time. What it cannot read for certain is an InputError that names the line.
class FastaReader {
 public:
  static constexpr int64_t most_residues = 1 << 24;  // of one record; titin has 35,000

  explicit FastaReader(const fs::path& path);

  /// Upper-case letters, '-' and '.'. It is never empty, and lasts until the next call.
  std::optional<std::string_view> next();

  double fraction_read() const { return lines_.fraction_read(); }
  int64_t residues() const { return residues_; }
  /// What was passed over, in words, or nothing.
  std::string skipped() const;

 private:
  void skip_to_first_record();
  void read_record();
  void add_line(std::string_view line);
  void refuse_nucleotides() const;

  fs::path path_;
  LineReader lines_;
  std::string sequence_;
  bool at_header_ = false;
  int64_t stop_line_ = 0;  ///< of this record's '*', which only its end may follow
  int64_t residues_ = 0, nucleotides_ = 0;
  int64_t first_header_line_ = 0, leading_lines_ = 0, empty_records_ = 0;
};

}  // namespace megatrain
