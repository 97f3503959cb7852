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

/// The same where heads lie side by side, as in a micro-batch's tensors, which this goes through in order.
struct RowHead {
  KERNEL_FUNCTION RowHead(Row row, int heads)
      : index(heads == 1 ? static_cast<int>(row.index) : static_cast<int>(row.index) / heads),
        head(static_cast<int>(row.index) - index * heads) {}
  int index;
  int head;
};

template <class T>
KERNEL_FUNCTION void zero_from(Row row, T* values, int first, int64_t end) {
  row.each(end - first, [&](Lanes at) { store(values + first, at, Pack(0.0F)); });
}

/// The columns of a tile that one query sees: `count` from `first` on, less a hole. A padding query sees none.
class Sight {
 public:
  KERNEL_FUNCTION Sight(const Tile& tile, int query, int64_t columns) {
    const int last = tile.mask.causal() ? query + 1 : tile.key_length;
    const int end = std::min(static_cast<int>(columns), last - tile.first_key);
    const int prefix = tile.mask.prefix() - tile.first_key;
    const int recent = tile.mask.first_key(query) - tile.first_key;
    if (query >= tile.length || end <= 0 || (prefix <= 0 && recent >= end)) return;
    first = prefix > 0 || recent < 0 ? 0 : recent / pack_size * pack_size;
    count = (recent < end ? end : std::min(prefix, end)) - first;
    hole_first_ = prefix - first;
    hole_end_ = recent - first;
  }

  /// `x`, with `otherwise` in the hole. The lanes count from `first`.
  KERNEL_FUNCTION Pack only(Lanes at, Pack x, float otherwise) const {
    if (at.first >= hole_end_) return x;
    const uint32_t before = (1U << at.before(hole_first_).count) - 1;
    return where_set(before | ~0U << at.before(hole_end_).count, x, Pack(otherwise));
  }

  template <class T>
  KERNEL_FUNCTION void zero_the_rest(Row row, T* values, int64_t columns) const {
    zero_from(row, values, 0, first);
    zero_from(row, values, first + count, columns);
  }

  int first = 0, count = 0;

 private:
  int hole_first_ = 0, hole_end_ = 0;
};

template <class Body>
KERNEL_FUNCTION void with_dropout(const Tile& tile, int query, int head, const Body& body) {
  with_mask(tile.dropout, tile.sample, tile.first_position + query, tile.first_head + tile.head(head), body);
}

template <class T>
void zero_rows(Stream& stream, const ZeroRows& k) {
  for_each_row(
      "zero_rows", stream, k.rows.rows, KERNEL(Row row) { zero_from(row, k.rows.row<T>(row.index), 0, k.rows.cols); });
}

/// A head's rows lie too far apart for a CPU to fetch them early by itself.
constexpr int rows_ahead = 16;

template <class T>
void split_heads(Stream& stream, const SplitHeads& k) {
  const int64_t size = k.output.cols;
  const auto heads = static_cast<int>(k.input.cols / size);
  const int64_t padded = k.output.rows / heads;
  for_each_row(
      "split_heads", stream, k.output.rows, KERNEL(Row row) {
        const RowHead place(row, heads);
        T* output = k.output.row<T>(place.head * padded + place.index);
        if (place.index >= k.input.rows) return zero_from(row, output, 0, size);
        const T* input = k.input.row<T>(place.index) + place.head * size;
        const T* later = place.index + rows_ahead < k.input.rows ? input + rows_ahead * k.input.stride : input;
        prefetch(later);
        row.each(size, [&](Lanes at) {
          prefetch(later + at.first + at.count - 1);
          store(output, at, load(input, at));
        });
      });
}

template <class T>
void join_heads(Stream& stream, const JoinHeads& k) {
  const int64_t size = k.input.cols;
  const int64_t heads = k.output.cols / size, padded = k.input.rows / heads;
  for_each_row(
      "join_heads", stream, heads * k.output.rows, KERNEL(Row row) {
        const RowHead place(row, static_cast<int>(heads));
        const float* input = k.input.row<float>(place.head * padded + place.index);
        T* output = k.output.row<T>(place.index) + place.head * size;
        row.each(size, [&](Lanes at) { store(output, at, load(input, at)); });
      });
}

/// A row of work is a pack's width of output rows.
template <class T>
void join_transposed(Stream& stream, const JoinTransposed& k) {
  for_each_row(
      "join_transposed", stream, ceil_div(k.output.rows, pack_size), KERNEL(Row row) {
        const int first = static_cast<int>(row.index) * pack_size;
        row.each(k.output.cols, [&](Lanes at) {
          Pack packs[pack_size];
          for (int i = 0; i < pack_size; ++i)
            packs[i] = i < at.count ? load(k.input.row<float>(at.first + i), {first, pack_size}) : Pack(0.0F);
          transpose(packs);
          for (int i = 0; i < pack_size; ++i) {
            if (first + i < k.output.rows) store(k.output.row<T>(first + i), at, packs[i]);
          }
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
        const Sight sight(k.tile, query, k.scores.cols);
        sight.zero_the_rest(row, k.weights.row<T>(row.index), k.weights.cols);
        if (sight.count == 0 && k.continues) return;

        const float* scores = k.scores.row<float>(row.index) + sight.first;
        T* weights = k.weights.row<T>(row.index) + sight.first;
        float* running = k.running.row<float>(row.index);
        float most =
            row.largest(sight.count, [&](Lanes at) { return sight.only(at, load(scores, at), lowest); }) * to_log2;
        float total = 0;
        if (k.continues) {
          most = fmaxf(most, running[0]);
          const float shrink = exp2f(running[0] - most);
          total = running[1] * shrink;
          float* weighted = k.weighted.row<float>(row.index);
          row.each(k.weighted.cols, [&](Lanes at) { store(weighted, at, load(weighted, at) * Pack(shrink)); });
        }
        with_dropout(k.tile, query, place.head, [&](auto&& mask) {
          total += row.sum(sight.count, [&](Lanes at) {
            const Pack weight = sight.only(at, exp2(fma(load(scores, at), Pack(to_log2), Pack(-most))), 0);
            store(weights, at, weight * mask.factors(k.tile.first_key + sight.first + at.first));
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
        T* output = k.output.row<T>(query) + k.tile.head(place.head) * k.weighted.cols;
        const Pack inverse(1.0F / running[1]);
        row.each(k.weighted.cols, [&](Lanes at) { store(output, at, load(weighted, at) * inverse); });
        if (Row::leads())
          k.log_sums.row<float>(query)[k.tile.head(place.head)] = (running[0] + log2f(running[1])) * ln_2;
      });
}

template <class T>
void summarize_queries(Stream& stream, const SummarizeQueries& k) {
  const int64_t size = k.output.cols / k.log_sums.cols;
  for_each_row(
      "summarize_queries", stream, k.summaries.rows, KERNEL(Row row) {
        const RowHead place(row, static_cast<int>(k.log_sums.cols));
        const T* output = k.output.row<T>(place.index) + place.head * size;
        const T* d_output = k.d_output.row<T>(place.index) + place.head * size;
        const T* later = place.index + rows_ahead < k.output.rows ? output + rows_ahead * k.output.stride : output;
        prefetch(later);
        const float product = row.sum(size, [&](Lanes at) {
          prefetch(later + at.first + at.count - 1);
          return load(output, at) * load(d_output, at);
        });
        if (Row::leads()) {
          float* summary = k.summaries.row<float>(place.head * k.output.rows + place.index);
          summary[0] = k.log_sums.row<float>(place.index)[place.head];
          summary[1] = product;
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
        const Sight sight(k.tile, query, k.scores.cols);
        sight.zero_the_rest(row, k.weights.row<T>(row.index), k.weights.cols);
        sight.zero_the_rest(row, k.d_scores.row<T>(row.index), k.d_scores.cols);
        if (sight.count == 0) return;

        const float* scores = k.scores.row<float>(row.index) + sight.first;
        const float* d_weights = k.d_weights.row<float>(row.index) + sight.first;
        T* weights = k.weights.row<T>(row.index) + sight.first;
        T* d_scores = k.d_scores.row<T>(row.index) + sight.first;
        const float* summary = k.summaries.row<float>(int64_t{k.tile.head(place.head)} * k.tile.length + query);
        const Pack scale(k.tile.scale);
        const Pack to_log2(k.tile.scale * log2_e);
        const Pack shift(-summary[0] * log2_e);
        const Pack offset(-summary[1] * k.tile.scale);
        with_dropout(k.tile, query, place.head, [&](auto&& mask) {
          row.each(sight.count, [&](Lanes at) {
            const Pack weight = sight.only(at, exp2(fma(load(scores, at), to_log2, shift)), 0);
            const Pack factor = mask.factors(k.tile.first_key + sight.first + at.first);
            store(weights, at, weight * factor);
            store(d_scores, at, weight * fma(load(d_weights, at), factor * scale, offset));
          });
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_KERNEL(ZeroRows, zero_rows, rows.dtype);
DEFINE_KERNEL(SplitHeads, split_heads, input.dtype);
DEFINE_KERNEL(JoinHeads, join_heads, output.dtype);
DEFINE_KERNEL(JoinTransposed, join_transposed, output.dtype);
DEFINE_KERNEL(TileSoftmax, tile_softmax, weights.dtype);
DEFINE_KERNEL(FinishQueries, finish_queries, output.dtype);
DEFINE_KERNEL(SummarizeQueries, summarize_queries, output.dtype);
DEFINE_KERNEL(TileSoftmaxBackward, tile_softmax_backward, weights.dtype);

}  // namespace megatrain
