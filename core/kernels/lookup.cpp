#include "core/kernels/column_sums.hpp"
#include "core/kernels/layer_kernels.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

template <class T>
void embed(Stream& stream, const Embed& k) {
  for_each_row(
      "embed", stream, k.output.rows, KERNEL(Row row) {
        T* output = k.output.row<T>(row.index);
        const int32_t id = k.ids.as<int32_t>()[row.index];
        if (id < 0) return row.each(k.output.cols, [&](Lanes at) { store(output, at, Pack(0.0F)); });
        const bool known = id >= k.known_ids.first && id < k.known_ids.end();
        const T* token = known ? k.tokens.row<T>(id - k.known_ids.first) : nullptr;
        const int32_t place = k.positions.as<int32_t>()[row.index];
        const T* position = row_if_any<T>(k.position_table, place);
        const float* fixed = row_if_any<float>(k.fixed_position_table, place);
        const T* bias = row_if_any<T>(k.bias, 0);
        const Pack scale(k.scales.as<float>()[row.index]);
        row.each(k.output.cols, [&](Lanes at) {
          const Pack sum = plus_if_any(plus_if_any(Pack(0.0F), token, at) * scale, bias, at);
          store(output, at, plus_if_any(plus_if_any(sum, position, at), fixed, at));
        });
      });
}

template <class T>
void embed_backward(Stream& stream, const EmbedBackward& k) {
  const int64_t strips = ceil_div(k.d_output.cols, strip_width);
  for_each_row(
      "embed_backward", stream, k.groups.keys.cols * strips, {k.d_output, k.d_table}, KERNEL(Row row) {
        const int64_t group = row.index / strips;
        const int32_t first = k.groups.starts.as<int32_t>()[group], end = k.groups.starts.as<int32_t>()[group + 1];
        float* d_table = k.d_table.row<float>(k.groups.keys.as<int32_t>()[group]);
        each_in_strip(row, row.index % strips, k.d_output.cols, [&](Lanes at) {
          Pack sum(0.0F);
          UNROLL(8)
          for (int32_t i = first; i < end; ++i) {
            const int32_t r = k.groups.rows.as<int32_t>()[i];
            sum = fma(load(k.d_output.row<T>(r), at), Pack(k.scales ? k.scales.as<float>()[r] : 1.0F), sum);
          }
          store(d_table, at, load(d_table, at) + sum);
        });
      });
}

template <class T>
void take_rows(Stream& stream, const TakeRows& k) {
  for_each_row(
      "take_rows", stream, k.output.rows, KERNEL(Row row) {
        const int32_t source = k.indices.as<int32_t>()[row.index];
        T* output = k.output.row<T>(row.index);
        row.each(k.output.cols,
                 [&](Lanes at) { store(output, at, source < 0 ? Pack(0.0F) : load(k.input.row<T>(source), at)); });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(Embed, embed, output.dtype);
DEFINE_KERNEL(EmbedBackward, embed_backward, d_output.dtype);
DEFINE_KERNEL(TakeRows, take_rows, output.dtype);

}  // namespace megatrain
