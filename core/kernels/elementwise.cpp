#include "core/kernels/column_sums.hpp"
#include "core/kernels/dropout_mask.hpp"
#include "core/kernels/layer_kernels.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

template <class From, class To>
void convert_rows(Stream& stream, const Convert& k) {
  constexpr int64_t span = 8192;  // a parameter is one long row
  const int64_t spans = ceil_div(k.from.cols, span);
  for_each_row(
      "convert", stream, k.from.rows * spans, {k.from, k.to}, KERNEL(Row row) {
        const Range columns = Range{0, k.from.cols}.chunk(row.index % spans, span);
        const From* from = k.from.row<From>(row.index / spans) + columns.first;
        To* to = k.to.row<To>(row.index / spans) + columns.first;
        row.each(columns.count, [&](Lanes at) { store(to, at, load(from, at)); });
      });
}

template <class T>
void convert(Stream& stream, const Convert& k) {
  k.from.dtype == DType::fp32 ? convert_rows<float, T>(stream, k) : convert_rows<T, float>(stream, k);
}

template <class T>
void add_residual(Stream& stream, const AddResidual& k) {
  for_each_row(
      "add_residual", stream, k.branch.rows, {k.branch, k.bias, k.residual, k.output}, KERNEL(Row row) {
        const T* branch = k.branch.row<T>(row.index);
        const T* bias = row_if_any<T>(k.bias, 0);
        const T* residual = row_if_any<T>(k.residual, row.index);
        T* output = k.output.row<T>(row.index);
        const bool drops = k.dropout.rate > 0;
        const int64_t sample = drops ? k.coordinates.samples.as<int64_t>()[row.index] : 0;
        const int position = drops ? k.coordinates.positions.as<int32_t>()[row.index] : 0;
        with_mask(k.dropout, sample, position, 0, [&](auto mask) {
          row.each(k.branch.cols, [&](Lanes at) {
            store(output, at,
                  plus_if_any(plus_if_any(load(branch, at), bias, at) * mask.factors(at.first), residual, at));
          });
        });
      });
}

template <class T>
void sum_columns(Stream& stream, const AddColumnSums& k) {
  add_column_sums(
      "column_sums", stream, k.input.rows, std::array{k.sums}, {k.input},
      KERNEL(int64_t r, Lanes at) { return std::array{load(k.input.row<T>(r), at)}; });
}

template <class T>
void rotate(Stream& stream, const Rotate& k) {
  const int size = static_cast<int>(k.table.cols);
  const int half = size / 2;
  const int heads = static_cast<int>(k.heads.cols / size);
  // Half a head is too short for a row's threads, so they form a grid: across its packs, and down the heads.
  // Where whole packs would be unaligned, as in heads of 24, a GPU moves half packs.
  const int step = device != Device::cpu && half % pack_size != 0 ? pack_size / 2 : pack_size;
  const int across = std::min(static_cast<int>(ceil_div(half, step)), int{RowThreads::count});
  const int down = RowThreads::count / across;
  for_each_row(
      "rotate", stream, k.heads.rows, {k.heads, k.table.column_range({half, half})}, KERNEL(Row row) {
        if (RowThreads::rank() >= across * down) return;
        const float* cosines = k.table.row<float>(k.positions.as<int32_t>()[row.index]);
        T* values = k.heads.row<T>(row.index);
        for (int first = RowThreads::rank() % across * step; first < half; first += across * step) {
          const Lanes at = row.pack(first, std::min(first + step, half));
          const Pack cosine = load(cosines, at);
          const Pack sine = load(cosines + half, at) * Pack(k.inverse ? -1.0F : 1.0F);
          // Every other head, twice: a load waits for the last short store if their whole registers would overlap.
          for (int parity = 0; parity < 2; ++parity) {
            for (int head = RowThreads::rank() / across + parity * down; head < heads; head += 2 * down) {
              T* low = values + int64_t{head} * size;
              const Pack a = load(low, at);
              const Pack b = load(low + half, at);
              store(low, at, a * cosine - b * sine);
              store(low + half, at, fma(a, sine, b * cosine));
            }
          }
        }
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(Convert, convert, from.dtype == DType::fp32 ? to.dtype : from.dtype);
DEFINE_KERNEL(AddResidual, add_residual, branch.dtype);
DEFINE_KERNEL(AddColumnSums, sum_columns, input.dtype);
DEFINE_KERNEL(Rotate, rotate, heads.dtype);

}  // namespace megatrain
