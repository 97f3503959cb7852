#include "core/kernels/inference_kernels.hpp"
#include "core/kernels/row.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

template <class T>
void keep_tokens(Stream& stream, const KeepTokens& k) {
  const int64_t size = k.kept.keys.cols;
  const int64_t heads = k.key.cols / size;
  for_each_row(
      "keep_tokens", stream, heads * k.slots.cols, KERNEL(Row row) {
        const int64_t token = row.index / heads, head = row.index % heads;
        const int64_t place = head * k.kept.slots + k.slots.as<int32_t>()[token];
        row.each(size, [&](Lanes at) {
          store(k.kept.keys.row<T>(place), at, load(k.key.row<T>(token) + head * size, at));
          store(k.kept.values.row<T>(place), at, load(k.value.row<T>(token) + head * size, at));
        });
      });
}

template <class T>
KERNEL_FUNCTION float dot_product(const T* a, const T* b, int size) {
  Pack sum(0.0F);
  int first = 0;
  for (; first + pack_size <= size; first += pack_size)
    sum = fma(load(a, Lanes{first, pack_size}), load(b, Lanes{first, pack_size}), sum);
  if (first < size) sum = fma(load(a, Lanes{first, size - first}), load(b, Lanes{first, size - first}), sum);
  return lane_sum(sum);
}

/// A row's threads share the keys for the scores, and then the channels for the output.
template <class T>
void attend_to_kept(Stream& stream, const AttendToKept& k) {
  const int size = static_cast<int>(k.kept.keys.cols);
  for_each_row(
      "attend_to_kept", stream, k.heads * k.query.rows, KERNEL(Row row) {
        const int64_t head = row.index / k.query.rows, sequence = row.index % k.query.rows;
        T* output = k.output.row<T>(sequence) + head * size;
        if (sequence >= k.slots.count()) return row.each(size, [&](Lanes at) { store(output, at, Pack(0.0F)); });

        const int32_t* slots = k.slots[sequence];
        const int length = k.slots.size(sequence);
        const int prefix = k.mask.prefix(), first = k.mask.first_key(length - 1);
        const int gap = first > prefix ? first - prefix : 0;
        const int seen = length - gap;
        const int64_t base = head / k.group * k.kept.slots;
        const auto place = [&](int key) { return base + slots[key < prefix ? key : key + gap]; };

        const T* query = k.query.row<T>(sequence) + head * size;
        float* weights = k.weights.row<float>(head * k.slots.count() + sequence);
        row.each(seen, [&](Lanes at) {
          for (int key = at.first; key < at.first + at.count; ++key)
            weights[key] = dot_product(query, k.kept.keys.row<T>(place(key)), size) * k.scale;
        });
        const float most = row.largest(seen, [&](Lanes at) { return load(weights, at); });
        const float total = row.sum(seen, [&](Lanes at) {
          const Pack weight = exp2((load(weights, at) - Pack(most)) * Pack(log2_e));
          store(weights, at, weight);
          return weight;
        });
        row.each(size, [&](Lanes at) {
          Pack sum(0.0F);
          for (int key = 0; key < seen; ++key)
            sum = fma(Pack(weights[key]), load(k.kept.values.row<T>(place(key)), at), sum);
          store(output, at, sum * Pack(1.0F / total));
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(KeepTokens, keep_tokens, key.dtype);
DEFINE_KERNEL(AttendToKept, attend_to_kept, query.dtype);

}  // namespace megatrain
