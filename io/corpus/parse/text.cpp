#include "io/corpus/parse/text.hpp"

#include <fmt/ranges.h>

#include <vector>

#include "io/corpus/parse/fasta.hpp"
#include "io/corpus/parse/json_lines.hpp"
#include "io/corpus/parse/lines.hpp"
#include "io/corpus/parse/plain_text.hpp"

namespace megatrain {
namespace {

constexpr std::string_view empty_proteins = "records without residues", empty_documents = "empty documents";

}  // namespace

void parse_text(std::string_view bytes, bool starts_file, const Syntax& syntax, Skipped& skipped, TakeRecord take) {
  ProteinBuilder protein;
  int64_t first = -1;
  const auto keep = [&](const Record& record) {
    if (first < 0) first = record.offset;
    if (!record.text.empty() || syntax.text.aligned) return take(record);
    ++skipped.empty_records;
  };
  const auto clean_and_keep = [&](const Record& record) {
    if (!syntax.proteins) return keep(record);
    for (Lines lines(record.text); const auto line = lines.next();) protein.add_line(*line, record.offset);
    keep({record.offset, record.name, protein.finish()});
  };

  if (syntax.format == CorpusFormat::fasta) {
    skipped.leading_lines += parse_fasta(bytes, protein, keep);
  } else if (syntax.format == CorpusFormat::json_lines) {
    parse_json_lines(bytes, syntax.text.field, clean_and_keep);
  } else {
    parse_plain_text(bytes, syntax.text.documents, clean_and_keep);
  }
  protein.refuse_nucleotides(starts_file ? 100 : 200000, first);  // a file's last few proteins may be anything
}

std::string describe(const Skipped& skipped, CorpusFormat format) {
  std::vector<std::string> parts;
  if (skipped.leading_lines > 0) parts.push_back(fmt::format("lines before the first '>': {}", skipped.leading_lines));
  if (skipped.empty_records > 0) {
    parts.push_back(
        fmt::format("{}: {}", format == CorpusFormat::fasta ? empty_proteins : empty_documents, skipped.empty_records));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

bool has_lost_documents(std::string_view skipped) {
  return skipped.find(empty_proteins) != std::string_view::npos ||
         skipped.find(empty_documents) != std::string_view::npos;
}

std::string describe_emptiness(std::string_view file, CorpusFormat format) {
  if (format == CorpusFormat::tfrecord) return fmt::format("{}: no record has any ids.", file);
  return fmt::format("{}:1: {}.", file,
                     format == CorpusFormat::fasta ? "no record has any residues" : "every document is empty");
}

}  // namespace megatrain
