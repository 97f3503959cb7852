#include "core/kernels/attention_kernels.hpp"
#include "core/kernels/dropout_mask.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

/// A row of a tile's tensor as a head and a row within that head.
struct HeadRow {
  KERNEL_FUNCTION HeadRow(Row row, int rows_a_head)
      : head(row.index < rows_a_head ? 0 : static_cast<int>(row.index) / rows_a_head),  // a CPU's tile is one head
        index(static_cast<int>(row.index) - head * rows_a_head) {}
  int head;
  int index;
};

template <class T>
KERNEL_FUNCTION void zero_from(Row row, T* values, int first, int64_t end) {
  row.each(end - first, [&](Lanes at) { store(values + first, at, Pack(0.0F)); });
}

/// How many of a query's keys in this tile are real. A padding query has none.
KERNEL_FUNCTION int real_keys(const Tile& tile, int query, int64_t keys) {
  return query < tile.length ? std::min(static_cast<int>(keys), tile.length - tile.first_key) : 0;
}

template <class T>
void split_heads(Stream& stream, const SplitHeads& k) {
  const int64_t size = k.output.cols;
  const auto padded = static_cast<int>(k.output.rows * size / k.input.cols);
  for_each_row(
      "split_heads", stream, k.output.rows, KERNEL(Row row) {
        const HeadRow place(row, padded);
        T* output = k.output.row<T>(row.index);
        if (place.index >= k.input.rows) return zero_from(row, output, 0, size);
        const T* input = k.input.row<T>(place.index) + place.head * size;
        row.each(size, [&](Lanes at) { store(output, at, load(input, at)); });
      });
}

template <class T>
void join_heads(Stream& stream, const JoinHeads& k) {
  const int64_t size = k.output.cols / k.heads;
  const int64_t padded = k.input.size() / k.output.cols;
  for_each_row(
      "join_heads", stream, k.heads * k.output.rows, KERNEL(Row row) {
        const HeadRow place(row, static_cast<int>(k.output.rows));
        const float* head = k.input.as<float>() + place.head * padded * size;
        T* output = k.output.row<T>(place.index) + place.head * size;
        row.each(size, [&](Lanes at) {
          if (!k.transposed) return store(output, at, load(head + place.index * size, at));
          const float* column = head + at.first * padded + place.index;
          store(output, at, generate([&](int i) { return i < at.count ? column[i * padded] : 0.0F; }));
        });
      });
}

template <class T>
void tile_softmax(Stream& stream, const TileSoftmax& k) {
  const auto queries = static_cast<int>(k.scores.rows / k.tile.heads);
  const float to_log2 = k.tile.scale * log2_e;
  for_each_row(
      "tile_softmax", stream, k.scores.rows, KERNEL(Row row) {
        const HeadRow place(row, queries);
        const int query = k.tile.first_query + place.index;
        const int keys = real_keys(k.tile, query, k.scores.cols);
        const float* scores = k.scores.row<float>(row.index);
        T* weights = k.weights.row<T>(row.index);
        zero_from(row, weights, keys, k.weights.cols);
        if (keys == 0) return;

        float* running = k.running.row<float>(row.index);
        float most = row.largest(keys, [&](Lanes at) { return load(scores, at); }) * to_log2;
        float total = 0;
        if (k.tile.first_key > 0) {
          most = fmaxf(most, running[0]);
          const float shrink = exp2f(running[0] - most);
          total = running[1] * shrink;
          float* weighted = k.weighted.row<float>(row.index);
          row.each(k.weighted.cols, [&](Lanes at) { store(weighted, at, load(weighted, at) * Pack(shrink)); });
        }
        with_mask(k.tile.dropout, k.tile.sample, query, k.tile.first_head + place.head, [&](auto mask) {
          total += row.sum(keys, [&](Lanes at) {
            const Pack weight = exp2(fma(load(scores, at), Pack(to_log2), Pack(-most)));
            store(weights, at, weight * mask.factors(k.tile.first_key + at.first));
            return weight;
          });
        });
        if (Row::leads()) {
          running[0] = most;
          running[1] = total;
        }
      });
}

template <class T>
void finish_queries(Stream& stream, const FinishQueries& k) {
  const auto queries = static_cast<int>(k.weighted.rows / k.tile.heads);
  for_each_row(
      "finish_queries", stream, k.weighted.rows, KERNEL(Row row) {
        const HeadRow place(row, queries);
        const int query = k.tile.first_query + place.index;
        if (query >= k.tile.length) return;
        const float* running = k.running.row<float>(row.index);
        const float* weighted = k.weighted.row<float>(row.index);
        T* output = k.output.row<T>(query) + place.head * k.weighted.cols;
        const Pack inverse(1.0F / running[1]);
        row.each(k.weighted.cols, [&](Lanes at) { store(output, at, load(weighted, at) * inverse); });
        if (Row::leads()) k.log_sums.row<float>(query)[place.head] = (running[0] + log2f(running[1])) * ln_2;
      });
}

template <class T>
void summarize_queries(Stream& stream, const SummarizeQueries& k) {
  const int64_t size = k.output.cols / k.log_sums.cols;
  for_each_row(
      "summarize_queries", stream, k.summaries.rows, KERNEL(Row row) {
        const HeadRow place(row, static_cast<int>(k.output.rows));
        const T* output = k.output.row<T>(place.index) + place.head * size;
        const T* d_output = k.d_output.row<T>(place.index) + place.head * size;
        const float product = row.sum(size, [&](Lanes at) { return load(output, at) * load(d_output, at); });
        if (Row::leads()) {
          k.summaries.row<float>(row.index)[0] = k.log_sums.row<float>(place.index)[place.head];
          k.summaries.row<float>(row.index)[1] = product;
        }
      });
}

template <class T>
void tile_softmax_backward(Stream& stream, const TileSoftmaxBackward& k) {
  const auto queries = static_cast<int>(k.scores.rows / k.tile.heads);
  for_each_row(
      "tile_softmax_backward", stream, k.scores.rows, KERNEL(Row row) {
        const HeadRow place(row, queries);
        const int query = k.tile.first_query + place.index;
        const int keys = real_keys(k.tile, query, k.scores.cols);
        T* weights = k.weights.row<T>(row.index);
        T* d_scores = k.d_scores.row<T>(row.index);
        zero_from(row, weights, keys, k.weights.cols);
        zero_from(row, d_scores, keys, k.d_scores.cols);
        if (keys == 0) return;

        const float* scores = k.scores.row<float>(row.index);
        const float* d_weights = k.d_weights.row<float>(row.index);
        const float* summary = k.summaries.row<float>(int64_t{place.head} * k.tile.length + query);
        const Pack scale(k.tile.scale);
        const Pack to_log2(k.tile.scale * log2_e);
        const Pack shift(-summary[0] * log2_e);
        const Pack offset(-summary[1] * k.tile.scale);
        with_mask(k.tile.dropout, k.tile.sample, query, k.tile.first_head + place.head, [&](auto mask) {
          row.each(keys, [&](Lanes at) {
            const Pack weight = exp2(fma(load(scores, at), to_log2, shift));
            const Pack factor = mask.factors(k.tile.first_key + at.first);
            store(weights, at, weight * factor);
            store(d_scores, at, weight * fma(load(d_weights, at), factor * scale, offset));
          });
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(SplitHeads, split_heads, input.dtype);
DEFINE_KERNEL(JoinHeads, join_heads, output.dtype);
DEFINE_KERNEL(TileSoftmax, tile_softmax, weights.dtype);
DEFINE_KERNEL(FinishQueries, finish_queries, output.dtype);
DEFINE_KERNEL(SummarizeQueries, summarize_queries, output.dtype);
DEFINE_KERNEL(TileSoftmaxBackward, tile_softmax_backward, weights.dtype);

}  // namespace megatrain
