#include "io/corpus/fasta_reader.hpp"

#include <fmt/ranges.h>

#include <array>

#include "core/error.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_leading_lines = 1000;
constexpr std::string_view blanks = " \t\v\f\x1a";  // with the end-of-file mark of DOS

/// Each byte's residue in upper case, or 0.
constexpr std::array<char, 256> residue_of = [] {
  std::array<char, 256> table{};
  for (char letter = 'A'; letter <= 'Z'; ++letter) table[letter] = table[letter - 'A' + 'a'] = letter;
  table['-'] = '-';
  table['.'] = '.';
  return table;
}();

constexpr std::array<uint8_t, 256> is_nucleotide = [] {
  std::array<uint8_t, 256> table{};
  for (const char letter : std::string_view("ACGTUN")) table[letter] = 1;
  return table;
}();

std::string_view without_indent(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(blanks), line.size()));
}

bool is_blank_or_comment(std::string_view line) { return line.empty() || line.front() == ';' || line.front() == '#'; }

}  // namespace

FastaReader::FastaReader(const fs::path& path) : path_(path), lines_(path, most_residues) { skip_to_first_record(); }

void FastaReader::skip_to_first_record() {
  int64_t first_text = 0;
  while (leading_lines_ <= most_leading_lines) {
    const auto raw = lines_.next();
    if (!raw) break;
    if (raw->starts_with("\xff\xfe") || raw->starts_with("\xfe\xff")) {
      throw InputError("{}: the file is UTF-16. Save it as UTF-8 or plain text.", lines_.where());
    }
    if (raw->find('\0') != std::string_view::npos) {
      throw InputError("{}: this is not FASTA: it is a binary file. FASTA is read plain or as gzip.", lines_.where());
    }
    const std::string_view line = without_indent(*raw);
    if (line.starts_with('>')) {
      first_header_line_ = lines_.line_number();
      at_header_ = true;
      return;
    }
    if (!is_blank_or_comment(line) && leading_lines_++ == 0) first_text = lines_.line_number();
  }
  if (first_text == 0) throw InputError("{}:1: the file is empty, apart from blank lines or comments.", path_.string());
  throw InputError("{}:{}: this is not FASTA: each protein needs a line that starts with '>' above its residues.",
                   path_.string(), first_text);
}

std::optional<std::string_view> FastaReader::next() {
  while (at_header_) {
    read_record();
    if (!sequence_.empty()) return sequence_;
    ++empty_records_;
  }
  if (residues_ == 0) throw InputError("{}:{}: no record has any residues.", path_.string(), first_header_line_);
  refuse_nucleotides();
  return std::nullopt;
}

void FastaReader::read_record() {
  sequence_.clear();
  stop_line_ = 0;
  while (const auto raw = lines_.next()) {
    const std::string_view line = without_indent(*raw);
    if (line.starts_with('>')) return;
    if (!is_blank_or_comment(line)) add_line(line);
  }
  at_header_ = false;
}

void FastaReader::add_line(std::string_view line) {
  const size_t before = sequence_.size();
  sequence_.resize(before + line.size());
  char* out = sequence_.data() + before;
  int64_t nucleotides = 0;
  for (const char byte : line) {
    const char residue = residue_of[static_cast<uint8_t>(byte)];
    if (residue != 0 && stop_line_ == 0) {
      *out++ = residue;
      nucleotides += is_nucleotide[static_cast<uint8_t>(residue)];
    } else if (residue != 0) {
      throw InputError(
          "{}:{}: a '*' stands inside a protein, and may only end one. Split the record there, or write X.",
          path_.string(), stop_line_);
    } else if (byte == '*') {
      stop_line_ = lines_.line_number();
    } else if (blanks.find(byte) == std::string_view::npos) {
      const bool printable = byte > ' ' && byte <= '~';
      throw InputError(
          "{}: {} is not a residue, so this is not protein FASTA. A sequence holds letters, '-' and '.'.",
          lines_.where(),
          printable ? fmt::format("'{}'", byte) : fmt::format("byte 0x{:02x}", static_cast<uint8_t>(byte)));
    }
  }
  sequence_.resize(out - sequence_.data());
  residues_ += static_cast<int64_t>(sequence_.size() - before);
  nucleotides_ += nucleotides;
  if (residues_ >= most_residues) refuse_nucleotides();  // a genome need not be read to its end
  if (std::ssize(sequence_) > most_residues) {
    throw InputError("{}: the record is longer than the limit of {} residues.", lines_.where(),
                     fmt::group_digits(most_residues));
  }
}

void FastaReader::refuse_nucleotides() const {
  if (residues_ < 100 || nucleotides_ * 100 <= residues_ * 95) return;
  throw InputError(
      "{}:{}: these are nucleotides, not proteins: {:.0f}% of the residues are A, C, G, T, U or N. Translate them "
      "first.",
      path_.string(), first_header_line_, 100.0 * static_cast<double>(nucleotides_) / static_cast<double>(residues_));
}

std::string FastaReader::skipped() const {
  std::vector<std::string> parts;
  if (leading_lines_ > 0) parts.push_back(fmt::format("lines before the first '>': {}", leading_lines_));
  if (empty_records_ > 0) parts.push_back(fmt::format("records without residues: {}", empty_records_));
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace megatrain
