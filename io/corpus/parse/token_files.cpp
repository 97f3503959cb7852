#include "io/corpus/parse/token_files.hpp"

#include "core/error.hpp"

namespace megatrain {
namespace {

using namespace std::string_view_literals;
constexpr auto mapped_magic = "MMIDIDX\0\0"sv, lazy_magic = "TNTIDX\0\0"sv;
constexpr int32_t gpt2_magic = 20240520, llama3_magic = 20240801;
constexpr int64_t most_tokens = int64_t{1} << 56;  // so that no count of bytes overflows

[[noreturn]] void throw_wrong_size(std::string_view bytes, uint64_t sequences) {
  throw InputError("its {} bytes do not fit the {} sequences that it counts, so it is cut or damaged. Copy it again.",
                   bytes.size(), sequences);
}

IdType id_type(uint64_t code) {
  // clang-format off
  switch (code) {
    case 1: return {1, false};
    case 2: return {1, true};
    case 3: return {2, true};
    case 4: return {4, true};
    case 5: return {8, true};
    case 8: return {2, false};
    case 9: return {4, false};
    case 10: return {8, false};
    default: throw InputError("its type code is {}, which is not an integer's, so it does not hold token ids.", code);
  }
  // clang-format on
}

/// A number of entries, of which the file could hold as many.
int64_t count_at(std::string_view bytes, int64_t at) {
  return static_cast<int64_t>(std::min<uint64_t>(value_at<uint64_t>(bytes, at), bytes.size()));
}

void require_header(std::string_view bytes, std::string_view magic, size_t header_bytes) {
  if (bytes.size() < header_bytes) throw InputError("it is cut short within its header. Copy it again.");
  const auto version = value_at<uint64_t>(bytes, std::ssize(magic));
  if (version != 1) throw InputError("it has version {}, and only version 1 is read.", version);
}

/// No field says which program wrote an index. Megatron's is longer by a count and a table of documents.
void place_documents(std::string_view bytes, int64_t count_field, int64_t table_bytes, ShardLayout& layout) {
  const auto sequences = static_cast<uint64_t>(layout.sequences);
  if (std::ssize(bytes) == count_field + table_bytes) {
    layout.facts = {.origin = CorpusFormat::fairseq, .documents = layout.sequences, .delimiter = 2};
    return;
  }
  const int64_t entries = std::ssize(bytes) >= count_field + 8 ? count_at(bytes, count_field) : 0;
  layout.documents_at = count_field + 8 + table_bytes;
  if (entries == 0 || std::ssize(bytes) != layout.documents_at + 8 * entries) throw_wrong_size(bytes, sequences);
  layout.facts = {.origin = CorpusFormat::megatron, .documents = entries - 1};
  if (value_at<int64_t>(bytes, layout.documents_at) != 0 ||
      value_at<uint64_t>(bytes, std::ssize(bytes) - 8) != sequences) {
    throw InputError("its documents do not span its {} sequences. Prepare the corpus again.", sequences);
  }
}

ShardLayout parse_mapped_index(std::string_view bytes) {
  require_header(bytes, mapped_magic, 26);
  ShardLayout layout{
      .type = id_type(value_at<uint8_t>(bytes, 17)), .sequences = count_at(bytes, 18), .length_bytes = 4};
  place_documents(bytes, 26, 12 * layout.sequences, layout);
  layout.lengths_at = layout.documents_at < 0 ? 26 : 34;
  layout.starts_at = layout.lengths_at + 4 * layout.sequences;
  layout.start_unit = layout.type.bytes;
  if (layout.sequences == 0) return layout;
  const int64_t last = layout.sequences - 1;
  layout.facts.tokens =
      std::clamp<int64_t>(value_at<int64_t>(bytes, layout.starts_at + 8 * last), -most_tokens, most_tokens) /
          layout.start_unit +
      value_at<int32_t>(bytes, layout.lengths_at + 4 * last);
  return layout;
}

ShardLayout parse_lazy_index(std::string_view bytes) {
  require_header(bytes, lazy_magic, 48);
  ShardLayout layout{
      .type = id_type(value_at<uint64_t>(bytes, 16)), .sequences = count_at(bytes, 32), .length_bytes = 8};
  if (value_at<int64_t>(bytes, 24) != layout.type.bytes || count_at(bytes, 40) != layout.sequences)
    throw InputError("its entries are not plain sequences of ids.");
  const int64_t table_bytes = 8 * (layout.sequences + 1);
  place_documents(bytes, 48, 2 * table_bytes + 8 * layout.sequences, layout);
  layout.bias = layout.documents_at < 0 ? 1 : 0;
  layout.starts_at = (layout.documents_at < 0 ? 48 : 56) + table_bytes;
  layout.lengths_at = layout.starts_at + table_bytes;
  layout.facts.tokens = value_at<int64_t>(bytes, layout.lengths_at - 8);
  return layout;
}

}  // namespace

bool starts_index(std::string_view bytes) { return bytes.starts_with(mapped_magic) || bytes.starts_with(lazy_magic); }

bool starts_llmc(std::string_view bytes) {
  const int32_t magic = bytes.size() < 4 ? 0 : value_at<int32_t>(bytes, 0);
  return magic == gpt2_magic || magic == llama3_magic;
}

ShardLayout parse_index(std::string_view bytes) {
  if (!starts_index(bytes)) throw InputError("it is not a Megatron or fairseq index.");
  ShardLayout layout = bytes.starts_with(mapped_magic) ? parse_mapped_index(bytes) : parse_lazy_index(bytes);
  if (layout.facts.tokens < 0 || layout.facts.tokens > most_tokens ||
      (layout.sequences > 0 ? value_at<int64_t>(bytes, layout.starts_at) : layout.facts.tokens) != 0) {
    throw InputError("the offset of its first or last sequence is damaged. Copy it again.");
  }
  layout.index_bytes = std::ssize(bytes);
  layout.ids_bytes = layout.facts.tokens * layout.type.bytes;
  return layout;
}

ShardLayout parse_llmc(std::string_view bytes) {
  constexpr int64_t header_bytes = 1024;
  if (std::ssize(bytes) < header_bytes) throw InputError("it is cut short within its header. Copy it again.");
  const bool is_gpt2 = value_at<int32_t>(bytes, 0) == gpt2_magic;
  if (const auto version = value_at<int32_t>(bytes, 4); version != (is_gpt2 ? 1 : 7))
    throw InputError("it has version {}, and llm.c's shards have 1 for GPT-2 and 7 for Llama 3.", version);
  const int64_t tokens = value_at<uint32_t>(bytes, 8);
  const ShardLayout layout{.facts = {.origin = CorpusFormat::llmc,
                                     .documents = 1,
                                     .tokens = tokens,
                                     .longest = tokens,
                                     .vocabulary = is_gpt2 ? 50257 : 128256,
                                     .delimiter = is_gpt2 ? 50256 : 128000},
                           .type = {is_gpt2 ? 2 : 4, false},
                           .ids_at = header_bytes,
                           .sequences = 1,
                           .ids_bytes = std::ssize(bytes)};
  if (std::ssize(bytes) != header_bytes + tokens * layout.type.bytes) {
    throw InputError("its header counts {} tokens, and it holds {}, so it is cut or damaged. Copy it again.", tokens,
                     (std::ssize(bytes) - header_bytes) / layout.type.bytes);
  }
  return layout;
}

}  // namespace megatrain
