#include "io/corpus/parse/fasta.hpp"

#include <array>

#include "io/corpus/parse/lines.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_leading_lines = 1000;

// These are arithmetic and not tables, so that loops over them are vectorised.
constexpr bool is_lower(uint8_t byte) { return static_cast<uint8_t>(byte - 'a') < 26; }
constexpr uint8_t to_upper(uint8_t byte) { return is_lower(byte) ? byte - ('a' - 'A') : byte; }
constexpr uint8_t is_residue(uint8_t upper) {
  return static_cast<uint8_t>(static_cast<uint8_t>(upper - 'A') < 26) |
         static_cast<uint8_t>(static_cast<uint8_t>(upper - '-') < 2);
}

int64_t count_nucleotides(std::string_view residues) {
  static constexpr std::array<uint8_t, 256> is_nucleotide = [] {
    std::array<uint8_t, 256> table{};
    for (const char letter : std::string_view("ACGTUN")) table[letter] = 1;
    return table;
  }();
  int64_t count = 0;
  for (const char residue : residues) count += is_nucleotide[static_cast<uint8_t>(residue)];
  return count;
}

bool is_blank_or_comment(std::string_view line) { return line.empty() || line.front() == ';' || line.front() == '#'; }

/// It has letters of another script, or short words in lower case. Residues are mostly in blocks of ten or more.
bool is_prose(std::string_view line) {
  const size_t gap = line.find(' ');
  const bool has_short_word = gap < 10 && !without_indent(line.substr(gap)).empty();
  return std::ranges::any_of(line, [&](uint8_t byte) { return byte > '~' || (has_short_word && is_lower(byte)); });
}

bool could_be_sequence(std::string_view line) {
  return std::ranges::all_of(
      line, [](uint8_t byte) { return is_residue(to_upper(byte)) != 0 || byte == '*' || byte <= ' '; });
}

/// Gives the first header, and counts the lines of text before it.
std::string_view skip_to_first_record(Lines& lines, int64_t& skipped) {
  int64_t first_text = -1;
  while (skipped <= most_leading_lines) {
    const auto raw = lines.next();
    if (!raw) break;
    const std::string_view line = without_indent(*raw);
    if (line.starts_with('>')) return line;
    if (!is_blank_or_comment(line) && skipped++ == 0) first_text = lines.start();
  }
  if (first_text < 0) throw BadRecord(0, "the file is empty, apart from blank lines or comments.");
  throw BadRecord(first_text, "this is not FASTA: each protein needs a line that starts with '>' above its residues.");
}

}  // namespace

void ProteinBuilder::add_line(std::string_view line, int64_t offset) {
  if (size_ + line.size() > buffer_.size()) buffer_.resize(size_ + line.size());
  const auto* in = reinterpret_cast<const uint8_t*>(line.data());
  auto* out = reinterpret_cast<uint8_t*>(buffer_.data()) + size_;
  uint8_t all_residues = stop_ < 0 ? 1 : 0;
  for (size_t i = 0, count = line.size(); i < count; ++i) {
    const uint8_t upper = to_upper(in[i]);
    out[i] = upper;
    all_residues &= is_residue(upper);
  }
  if (all_residues != 0) {
    size_ += line.size();
  } else {
    add_with_care(line, offset);
  }
  if (static_cast<int64_t>(size_) <= most_residues) return;
  finish();
  refuse_nucleotides(0, offset);
  throw BadRecord(offset, "the record is longer than the limit of {} residues.", fmt::group_digits(most_residues));
}

void ProteinBuilder::add_with_care(std::string_view line, int64_t offset) {
  for (const char letter : line) {
    const uint8_t byte = to_upper(letter);
    if (is_residue(byte) != 0 && stop_ < 0) {
      buffer_[size_++] = static_cast<char>(byte);
    } else if (is_residue(byte) != 0) {
      throw BadRecord(stop_,
                      "a '*' stands inside a protein, and may only end one. Split the record there, or write X.");
    } else if (byte == '*') {
      stop_ = offset;
    } else if (blanks.find(letter) == std::string_view::npos) {
      throw BadRecord(offset,
                      "{} is not a residue, so this is not protein FASTA. A sequence holds letters, '-' and '.'.",
                      byte > ' ' && byte <= '~' ? fmt::format("'{}'", letter) : fmt::format("byte 0x{:02x}", byte));
    }
  }
}

std::string_view ProteinBuilder::finish() {
  const std::string_view protein(buffer_.data(), std::exchange(size_, 0));
  stop_ = -1;
  residues_ += std::ssize(protein);
  nucleotides_ += count_nucleotides(protein);
  return protein;
}

void ProteinBuilder::refuse_nucleotides(int64_t fewest, int64_t offset) const {
  if (residues_ < fewest || nucleotides_ * 100 <= residues_ * 95) return;
  throw BadRecord(
      offset,
      "these are nucleotides, not proteins: {:.0f}% of the residues are A, C, G, T, U or N. Translate them first.",
      100.0 * static_cast<double>(nucleotides_) / static_cast<double>(residues_));
}

bool looks_like_fasta(std::string_view start) {
  int64_t leading = 0, headers = 0, sequences = 0, prose = 0;
  bool is_punctuated = false;  // without that, short words in lower case are as likely to be residues
  for (Lines lines(start); const auto raw = lines.next();) {
    const std::string_view line = without_indent(*raw);
    if (is_blank_or_comment(line)) continue;
    // A file that starts with '>' has the benefit of the doubt, so that a stray character in it is named.
    const bool is_sequence = !is_prose(line) && (leading == 0 || could_be_sequence(line));
    ++(line.starts_with('>') ? headers : headers == 0 ? leading : is_sequence ? sequences : prose);
    if (!is_sequence && !line.starts_with('>'))
      is_punctuated |= !could_be_sequence(line) || line.find('.') != std::string_view::npos;
  }
  if (headers == 0 || leading > most_leading_lines) return false;
  if (leading == 0 && !is_punctuated) return true;
  return prose * 4 <= sequences && (leading == 0 || sequences >= headers);
}

int64_t parse_fasta(std::string_view bytes, ProteinBuilder& protein, TakeRecord take) {
  Lines lines(bytes);
  int64_t leading_lines = 0;
  for (std::string_view header = skip_to_first_record(lines, leading_lines); !header.empty();) {
    const int64_t offset = lines.start();
    const std::string_view title = without_indent(std::exchange(header, {}).substr(1));
    while (const auto raw = lines.next()) {
      const std::string_view line = without_indent(*raw);
      if (line.starts_with('>')) {
        header = line;
        break;
      }
      if (!is_blank_or_comment(line)) protein.add_line(line, lines.start());
    }
    const auto name_end = std::ranges::find_if(title, [](uint8_t byte) { return byte <= ' '; });
    take({offset, {title.begin(), name_end}, protein.finish()});
  }
  return leading_lines;
}

}  // namespace megatrain
