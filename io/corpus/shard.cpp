#include "io/corpus/shard.hpp"

#include <xxhash.h>

#include <limits>

#include "core/error.hpp"
#include "io/corpus/parse/token_files.hpp"

namespace megatrain {
namespace {

template <class T>
void widen(std::string_view bytes, int64_t bias, std::span<int32_t> ids) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 id is a number
    const auto id = static_cast<int64_t>(value_at<T>(bytes, i * int64_t{sizeof(T)}));
    ids[i] = static_cast<int32_t>(std::clamp(id, -most, most) - bias);
  }
}

void require_agreement(const fs::path& index, const ShardLayout& layout, int64_t found) {
  if (found == layout.ids_bytes) return;
  const auto counts =
      fmt::format("{}: disagrees with {}: its last document, {}, ends at byte {}, and the .bin has {}", index.string(),
                  ids_path(index, layout).string(), layout.facts.documents - 1, layout.ids_bytes, found);
  if (found < layout.ids_bytes)
    throw InputError("{}. The .bin is cut or is another corpus's. Copy both again.", counts);
  throw InputError(
      "{}, so the documents after the first may be misaligned.\nMegatron-LM wrote such files from June to August 2023. "
      "Prepare the corpus again.",
      counts);
}

}  // namespace

int64_t ShardView::start_of(int64_t sequence, int64_t document) const {
  if (sequence == layout_.sequences) return layout_.facts.tokens;
  if (layout_.starts_at < 0) return 0;
  const auto start = value_at<int64_t>(tables_, layout_.starts_at + 8 * sequence);
  if (start < 0 || start % layout_.start_unit != 0 || start / layout_.start_unit > layout_.facts.tokens)
    throw_damaged(document);
  return start / layout_.start_unit;
}

void ShardView::check_length(int64_t sequence, int64_t document) const {
  const int64_t at = layout_.lengths_at + layout_.length_bytes * sequence;
  const int64_t length = layout_.length_bytes == 4 ? value_at<int32_t>(tables_, at) : value_at<int64_t>(tables_, at);
  if (length < 0 || start_of(sequence + 1, document) - start_of(sequence, document) != length) throw_damaged(document);
}

Range ShardView::document(int64_t index, bool thorough) const {
  const auto first_sequence = [&](int64_t of) {
    return layout_.documents_at < 0 ? of : value_at<int64_t>(tables_, layout_.documents_at + 8 * of);
  };
  const int64_t first = first_sequence(index), end = first_sequence(index + 1);
  if (first < 0 || end < first || end > layout_.sequences) throw_damaged(index);
  const int64_t stride = thorough ? 1 : std::max<int64_t>(end - first - 1, 1);
  for (int64_t sequence = first; layout_.lengths_at >= 0 && sequence < end; sequence += stride)
    check_length(sequence, index);
  const int64_t start = start_of(first, index);
  const int64_t length = start_of(end, index) - start;
  if (length < 0 || (layout_.facts.longest >= 0 && length > layout_.facts.longest)) throw_damaged(index);
  return {start, length};
}

void ShardView::read(int64_t first, std::span<int32_t> ids) const {
  const auto [bytes, is_signed] = layout_.type;
  const auto convert = bytes == 1   ? (is_signed ? widen<int8_t> : widen<uint8_t>)
                       : bytes == 2 ? (is_signed ? widen<int16_t> : widen<uint16_t>)
                       : bytes == 4 ? (is_signed ? widen<int32_t> : widen<uint32_t>)
                                    : widen<int64_t>;
  convert(ids_.substr(layout_.ids_at + first * bytes), layout_.bias, ids);
}

int64_t ShardView::in_hash_order(int64_t place) const {
  const auto index = value_at<int64_t>(tables_, layout_.order_at + 8 * place);
  if (index < 0 || index >= layout_.facts.documents) throw_damaged(index);
  return index;
}

void ShardView::throw_damaged(int64_t document) const {
  throw InputError("{}: document {}: its entry in the index is damaged. {}", path_.string(), document,
                   layout_.index_bytes > 0 ? "Copy or prepare the corpus again."
                                           : "If the file is in a cache, delete it and it will be made again.");
}

fs::path ids_path(const fs::path& path, const ShardLayout& layout) {
  return layout.index_bytes > 0 ? fs::path(path).replace_extension(".bin") : path;
}

ShardLayout read_token_file_layout(const fs::path& path, CorpusFormat format) {
  const MappedFile file(path);
  ShardLayout layout;
  try {
    layout = format == CorpusFormat::llmc ? parse_llmc(file.bytes()) : parse_index(file.bytes());
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
  layout.facts.fingerprint = hash_samples(file.bytes(), 0);
  if (format == CorpusFormat::llmc) return layout;
  const fs::path ids = ids_path(path, layout);
  if (!fs::is_regular_file(ids) || !fs::is_empty(ids)) require_input_file(ids);
  const MappedFile ids_file(ids);
  require_agreement(path, layout, ids_file.size());
  layout.facts.fingerprint = hash_samples(ids_file.bytes(), layout.facts.fingerprint);
  return layout;
}

uint64_t hash_samples(std::string_view bytes, uint64_t seed) {
  constexpr int64_t pieces = 8, piece_bytes = 1 << 14;
  uint64_t hash = seed + bytes.size();
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t at = std::max<int64_t>(std::ssize(bytes) - piece_bytes, 0) * piece / (pieces - 1);
    const std::string_view sample = bytes.substr(at, piece_bytes);
    hash = XXH3_64bits_withSeed(sample.data(), sample.size(), hash);
  }
  return hash;
}

}  // namespace megatrain
