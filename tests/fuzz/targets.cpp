// libFuzzer's targets. A parser may accept its input or throw an InputError, and anything else is a fault.
// Each works in the current folder, where it may write files.

#include <array>
#include <cstdlib>
#include <fstream>

#include "io/corpus/parse/text.hpp"
#include "io/corpus/parse/tfrecord.hpp"
#include "io/corpus/parse/token_files.hpp"
#include "io/corpus/text_records.hpp"
#include "io/crc32c.hpp"
#include "io/hub/hub_config.hpp"
#include "io/hub/safetensors.hpp"
#include "io/tokenizer/tokenizer.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

void expect(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "This does not hold: {}.\n", property);
  std::abort();
}

/// Whether the work ended without an InputError.
bool accepts(FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Takes what comes before the first zero byte.
std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

/// Without contents there is no file.
void put_file(const fs::path& path, std::string_view contents) {
  fs::remove(path);
  if (!contents.empty()) std::ofstream(path, std::ios::binary) << contents;
}

void parse_as(std::string_view input, const Syntax& syntax) {
  Skipped skipped;
  accepts([&] {
    parse_text(input, true, syntax, skipped, [&](const Record& record) {
      expect(record.offset >= 0 && record.offset < std::max<int64_t>(std::ssize(input), 1), "a record is in its file");
      expect(!record.text.empty() && valid_utf8_bytes(record.text) == record.text.size(), "a record is UTF-8 text");
      expect(!syntax.proteins || record.text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-.") == std::string::npos,
             "a protein is residues");
    });
  });
}

void fasta(std::string_view input) { parse_as(input, {CorpusFormat::fasta, {}, true}); }

void text(std::string_view input) {
  for (const DocumentUnit unit : {DocumentUnit::file, DocumentUnit::paragraph, DocumentUnit::line})
    parse_as(input, {CorpusFormat::text, {.documents = unit}, false});
  parse_as(input, {CorpusFormat::text, {.documents = DocumentUnit::line}, true});
}

void json_lines(std::string_view input) {
  for (const bool proteins : {false, true}) parse_as(input, {CorpusFormat::json_lines, {}, proteins});
}

/// Recognition, decompression, and finding the line of an error.
void any_file(std::string_view input) {
  put_file("input", input);
  read_text_records("input", {}, false,
                    [](const TextRecord& record) { expect(record.line > 0, "lines count from 1"); });
}

void tfrecord(std::string_view input) {
  const auto check = [](int64_t, std::span<const int32_t> ids) {
    expect(std::ranges::all_of(ids, [](int32_t id) { return id >= 0; }), "no id is negative");
  };
  accepts([&] { parse_tfrecords(input, check); });
  // As a payload too, since chance gets past no checksum.
  const auto with_checksum = [](std::string_view part) { return std::string(part) + bytes_of(masked_crc32c(part)); };
  parse_tfrecords(with_checksum(bytes_of(input.size())) + with_checksum(input), check);
}

void read_documents(const ShardLayout& layout, std::string_view tables, std::string_view stream) {
  const fs::path path = "input";
  const ShardView view(path, layout, tables, stream);
  for (int64_t index = 0; index < layout.facts.documents; ++index) {
    for (const bool thorough : {false, true}) {
      accepts([&] {
        const Range range = view.document(index, thorough);
        expect(range.first >= 0 && range.count >= 0 && range.end() <= layout.facts.tokens, "a document is in the ids");
        if (std::ssize(stream) != layout.ids_bytes) return;
        std::vector<int32_t> ids(range.count);
        view.read(range.first, ids);
      });
    }
  }
}

void token_index(std::string_view input) {
  const ShardLayout layout = parse_index(input);
  const std::vector<char> stream(std::min<int64_t>(layout.ids_bytes, 1 << 12), '\x80');
  read_documents(layout, input, {stream.data(), stream.size()});
}

void llmc(std::string_view input) { read_documents(parse_llmc(input), input, input); }

/// The input is the files and then a text, with a zero byte after each.
void tokenizer(std::string_view input, std::initializer_list<const char*> files) {
  for (const char* file : files) put_file(file, take_part(input));
  const SharedTokenizer read = read_tokenizer({.name = *files.begin(), .append_mask = input.size() % 2 == 1});
  SharedTokenizer carried;
  expect(accepts([&] { carried = tokenizer_from_description(read->description(), "a checkpoint"); }) &&
             carried->fingerprint() == read->fingerprint(),
         "a description gives its tokenizer back");
  const std::vector<int32_t> ids = read->encode(input);
  expect(ids == carried->encode(input), "equal fingerprints give equal ids");
  expect(std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < read->size(); }), "ids have tokens");
  const std::string decoded = read->decode(ids);
  expect(valid_utf8_bytes(decoded) == decoded.size(), "decoding gives UTF-8");
}

void dictionary(std::string_view input) { tokenizer(input, {"dict.txt"}); }
void wordpiece(std::string_view input) { tokenizer(input, {"vocab.txt", "tokenizer_config.json"}); }
void merges(std::string_view input) {
  tokenizer(input, {"vocab.json", "merges.txt", "tokenizer_config.json", "added_tokens.json"});
}
void tokenizer_json(std::string_view input) { tokenizer(input, {"tokenizer.json", "tokenizer_config.json"}); }

void safetensors(std::string_view input) {
  const auto parse = [](std::string_view start, int64_t file_bytes) {
    for (const StoredTensor& tensor : parse_safetensors_header(std::as_bytes(std::span(start)), file_bytes, "input"))
      expect(tensor.bytes.count >= 0 && tensor.bytes.end() <= file_bytes, "a tensor is in its file");
  };
  accepts([&] { parse(input, std::ssize(input)); });
  // As a header too, with its right length and 64 bytes of elements.
  parse(bytes_of(input.size()) + std::string(input), 8 + std::ssize(input) + 64);
}

void hub_config(std::string_view input) {
  const std::string written = write_hub_config(read_hub_config(input, "input").model, DType::fp32);
  std::string again;
  accepts([&] { again = write_hub_config(read_hub_config(written, "written").model, DType::fp32); });
  expect(again == written, "a config that was read and written is read the same");
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  constexpr std::array<std::pair<std::string_view, Target>, 13> targets{{{"fasta", fasta},
                                                                         {"text", text},
                                                                         {"json_lines", json_lines},
                                                                         {"any_file", any_file},
                                                                         {"tfrecord", tfrecord},
                                                                         {"index", token_index},
                                                                         {"llmc", llmc},
                                                                         {"dictionary", dictionary},
                                                                         {"wordpiece", wordpiece},
                                                                         {"merges", merges},
                                                                         {"tokenizer_json", tokenizer_json},
                                                                         {"safetensors", safetensors},
                                                                         {"hub_config", hub_config}}};
  const char* chosen = std::getenv("FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe)
  for (const auto& [name, target] : targets) {
    if (chosen != nullptr && name == chosen) return target;
  }
  throw Failure("FUZZ_TARGET must name a target, such as fasta.");
}

}  // namespace
}  // namespace megatrain

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto target = megatrain::chosen_target();
  megatrain::accepts([&] { target({data, size}); });
  return 0;
}
