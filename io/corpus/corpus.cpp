#include "io/corpus/corpus.hpp"

#include <cstring>

#include "core/error.hpp"

namespace megatrain {

int64_t Corpus::integer_at(int64_t vector_at, int64_t index) const {
  int64_t value = 0;  // HDF5 does not align its datasets
  std::memcpy(&value, file_.data() + vector_at + index * static_cast<int64_t>(sizeof value), sizeof value);
  return value;
}

std::span<const uint8_t> Corpus::document(int64_t index) const {
  if (index < 0 || index >= size()) throw_damaged(index);
  const int64_t begin = integer_at(layout_.offsets_at, index);
  const int64_t end = integer_at(layout_.offsets_at, index + 1);
  if (begin < 0 || end <= begin || end > layout_.tokens || end - begin > layout_.longest) throw_damaged(index);
  return {reinterpret_cast<const uint8_t*>(file_.data()) + layout_.tokens_at + begin, static_cast<size_t>(end - begin)};
}

void Corpus::throw_damaged(int64_t document) const {
  throw Failure("{}: the corpus is damaged at document {}. If it is in a cache, delete it and it will be made again.",
                path_.string(), document);
}

}  // namespace megatrain
