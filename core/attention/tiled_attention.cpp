#include "core/attention/tiled_attention.hpp"

#include "core/backend/memory.hpp"
#include "core/kernels/attention_kernels.hpp"

namespace megatrain {
namespace {

/// Tiles are whole multiples of this many rows, which keeps the GEMM plans few.
constexpr int64_t granule = 16;

/// One matrix a head, `step` elements apart.
struct Stack {
  Tensor first;
  int64_t step = 0;
  bool transposed = false;

  Stack rows(Range range) const { return {first.row_range(range), step, transposed}; }
  Stack t() const { return {first, step, !transposed}; }
};

/// Some heads of one segment, and the scratch memory to work on them.
class Task {
 public:
  Task(const Attention& attention, const AttentionTiling& tiling, const Segment& segment, Range heads, Arena arena)
      : attention_(attention),
        tiling_(tiling),
        segment_(segment),
        heads_(heads),
        size_(attention.head_size()),
        padded_(round_up(segment.rows.count, granule)),
        arena_(arena) {}

  /// Scratch memory that serves either pass for any segment.
  static int64_t scratch_bytes(const Attention& attention, const AttentionTiling& tiling) {
    const int64_t rows = round_up(attention.longest, granule);
    const int64_t tile = std::min(rows, tiling.queries) * std::min(rows, tiling.keys);
    const int64_t floats = 4 * tile + rows * (7 * attention.head_size() + 2);
    return floats * (tiling.all_heads ? attention.heads : 1) * size_of(DType::fp32) + 16 * Arena::alignment;
  }

  void forward(Stream& stream) {
    const Stack query = split(stream, attention_.query);
    const Stack key = split(stream, attention_.key);
    const Stack value = split(stream, attention_.value);
    for_each_tile(tiling_.queries, [&](Range queries) {
      const Tensor running = take(DType::fp32, queries.count, 2);
      const Tensor weighted = take(DType::fp32, queries.count, size_);
      for_each_tile(tiling_.keys, [&](Range keys) {
        const Tensor scores = take(DType::fp32, queries.count, keys.count);
        const Tensor weights = take(attention_.query.dtype, queries.count, keys.count);
        multiply(stream, query.rows(queries), key.rows(keys).t(), stack(scores));
        launch(stream, TileSoftmax{tile(queries, keys), scores, weights, running, weighted});
        multiply(stream, stack(weights), value.rows(keys), stack(weighted), keys.first > 0);
      });
      launch(stream, FinishQueries{tile(queries, {}), running, weighted, own(attention_.output), own_log_sums()});
    });
  }

  void backward(Stream& stream, const AttentionGradients& gradients) {
    const Stack query = split(stream, attention_.query);
    const Stack key = split(stream, attention_.key);
    const Stack value = split(stream, attention_.value);
    const Stack d_output = split(stream, gradients.output);
    const Tensor summaries = take(DType::fp32, segment_.rows.count, 2);
    launch(stream, SummarizeQueries{own(attention_.output), own(gradients.output), own_log_sums(), summaries});

    const Tensor d_query = take(DType::fp32, padded_, size_);
    for_each_tile(tiling_.keys, [&](Range keys) {
      // Transposed, these two are wide, and their GEMMs need no transpose of a tile.
      const Tensor d_key = take(DType::fp32, size_, keys.count);
      const Tensor d_value = take(DType::fp32, size_, keys.count);
      for_each_tile(tiling_.queries, [&](Range queries) {
        const Tensor scores = take(DType::fp32, queries.count, keys.count);
        const Tensor d_weights = arena_.take_like(scores);
        const Tensor weights = take(attention_.query.dtype, queries.count, keys.count);
        const Tensor d_scores = arena_.take_like(weights);
        multiply(stream, query.rows(queries), key.rows(keys).t(), stack(scores));
        multiply(stream, d_output.rows(queries), value.rows(keys).t(), stack(d_weights));
        launch(stream, TileSoftmaxBackward{tile(queries, keys), scores, d_weights, summaries, weights, d_scores});
        multiply(stream, d_output.rows(queries).t(), stack(weights), stack(d_value), queries.first > 0);
        multiply(stream, query.rows(queries).t(), stack(d_scores), stack(d_key), queries.first > 0);
        multiply(stream, stack(d_scores), key.rows(keys), stack(d_query).rows(queries), keys.first > 0);
      });
      const Range real = keys.overlap({0, segment_.rows.count});
      launch(stream, JoinHeads{d_key, true, head_count(), own(gradients.key()).row_range(real)});
      launch(stream, JoinHeads{d_value, true, head_count(), own(gradients.value()).row_range(real)});
    });
    launch(stream, JoinHeads{d_query, false, head_count(), own(gradients.query())});
  }

 private:
  int head_count() const { return static_cast<int>(heads_.count); }
  Tensor take(DType dtype, int64_t rows, int64_t cols) { return arena_.take(dtype, heads_.count * rows, cols); }

  /// This task's rectangle of a micro-batch's tensor.
  Tensor own(const Tensor& tensor) const {
    return tensor.row_range(segment_.rows).column_range({heads_.first * size_, heads_.count * size_});
  }
  Tensor own_log_sums() const { return attention_.log_sums.row_range(segment_.rows).column_range(heads_); }

  Stack stack(const Tensor& heads) const {
    return {heads.row_range({0, heads.rows / heads_.count}), heads.size() / heads_.count};
  }

  Stack split(Stream& stream, const Tensor& tensor) {
    const Tensor heads = take(tensor.dtype, padded_, size_);
    launch(stream, SplitHeads{own(tensor), heads});
    return stack(heads);
  }

  Tile tile(Range queries, Range keys) const {
    return {.heads = head_count(),
            .first_head = attention_.first_head + static_cast<int>(heads_.first),
            .first_query = static_cast<int>(queries.first),
            .first_key = static_cast<int>(keys.first),
            .length = static_cast<int>(segment_.rows.count),
            .sample = segment_.sample,
            .scale = attention_.scale,
            .dropout = attention_.dropout};
  }

  /// Cuts the padded segment into the fewest tiles of at most `most` rows, as equal as can be.
  template <class Body>
  void for_each_tile(int64_t most, const Body& body) {
    const int64_t tiles = ceil_div(padded_, most);
    for (int64_t index = 0; index < tiles; ++index) {
      const Range granules = Range{0, padded_ / granule}.part(index, tiles);
      const Arena::Scope scope(arena_);
      body(Range{granules.first * granule, granules.count * granule});
    }
  }

  void multiply(Stream& stream, const Stack& a, const Stack& b, const Stack& c, bool accumulate = false) const {
    stream.gemm({.a = a.first,
                 .b = b.first,
                 .c = c.first,
                 .transpose_a = a.transposed,
                 .transpose_b = b.transposed,
                 .accumulate = accumulate,
                 .batch = heads_.count,
                 .a_step = a.step,
                 .b_step = b.step,
                 .c_step = c.step});
  }

  const Attention& attention_;
  AttentionTiling tiling_;
  Segment segment_;
  Range heads_;
  int64_t size_;
  int64_t padded_;
  Arena arena_;
};

template <class Body>
void for_each_attention_task(Backend& backend, const Attention& attention, const Body& body) {
  const AttentionTiling tiling = backend.attention_tiling();
  const int64_t bytes = Task::scratch_bytes(attention, tiling);
  const int64_t groups = tiling.all_heads ? 1 : attention.heads;
  backend.for_each_task(std::ssize(attention.segments) * groups, [&](Stream& stream, int64_t index) {
    const Range heads = Range{0, attention.heads}.part(index % groups, groups);
    body(stream, Task(attention, tiling, attention.segments[index / groups], heads, {stream.scratch(bytes), bytes}));
  });
}

}  // namespace

void tiled_attention(Backend& backend, const Attention& attention) {
  backend.zero(attention.output.row_range(attention.filler()));
  for_each_attention_task(backend, attention, [](Stream& stream, Task task) { task.forward(stream); });
}

void tiled_attention_backward(Backend& backend, const Attention& attention, const AttentionGradients& gradients) {
  backend.zero(gradients.packed.row_range(attention.filler()));
  for_each_attention_task(backend, attention, [&](Stream& stream, Task task) { task.backward(stream, gradients); });
}

}  // namespace megatrain
