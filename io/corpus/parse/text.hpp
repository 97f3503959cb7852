#pragma once

#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

/// Gives the documents of FASTA, plain text or JSON lines, and adds what it passes over to `skipped`.
void parse_text(std::string_view bytes, bool starts_file, const Syntax& syntax, Skipped& skipped, TakeRecord take);

/// In words, or nothing.
std::string describe(const Skipped& skipped, CorpusFormat format);
/// Whether those words count a document.
bool has_lost_documents(std::string_view skipped);
/// Why a file that gave no tokens is refused.
std::string describe_emptiness(std::string_view file, CorpusFormat format);

}  // namespace megatrain
