#include "io/corpus/text_records.hpp"

#include "io/corpus/convert/block_reader.hpp"
#include "io/corpus/corpus_files.hpp"
#include "io/corpus/parse/lines.hpp"
#include "io/corpus/parse/text.hpp"

namespace megatrain {

std::string read_text_records(const fs::path& path, const TextOptions& options, bool proteins,
                              FunctionRef<void(const TextRecord&)> take) {
  const Syntax syntax = Syntax::of(recognise(path), options, proteins);
  if (!is_text(syntax.format)) {
    throw InputError("{}: holds token ids ({}), and FASTA, text or JSON lines are needed.", path.string(),
                     name_of(syntax.format));
  }
  Skipped skipped;
  int64_t records = 0, line = 1;
  for_each_block(path, syntax, [&](const FileBlock& block) {
    const std::string_view bytes = block.bytes;
    int64_t counted = 0;
    parse_text(bytes, block.offset == 0, syntax, skipped, [&](const Record& record) {
      line += count_line_ends(bytes.substr(counted, record.offset - counted));
      counted = record.offset;
      ++records;
      take({record.name.empty() ? std::string_view(std::to_string(line)) : record.name, record.text, line});
    });
    line += count_line_ends(bytes.substr(counted));
  });
  if (records == 0) throw InputError("{}", describe_emptiness(path.string(), syntax.format));
  return describe(skipped, syntax.format);
}

}  // namespace megatrain
