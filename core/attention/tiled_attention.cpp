#include "core/attention/tiled_attention.hpp"

#include <functional>
#include <utility>
#include <vector>

#include "core/attention/filler.hpp"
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

/// The smallest range of whole granules that holds [first, end).
Range granules_around(int64_t first, int64_t end) {
  const int64_t start = first / granule * granule;
  return {start, round_up(end, granule) - start};
}

/// Some key and value heads of one segment with the query heads that they serve, and scratch memory to work on them.
class Task {
 public:
  Task(const Attention& attention, const AttentionTiling& tiling, const Segment& segment, Range kv_heads, Arena arena)
      : attention_(attention),
        tiling_(tiling),
        segment_(segment),
        kv_heads_(kv_heads),
        heads_{kv_heads.first * attention.group(), kv_heads.count * attention.group()},
        size_(attention.head_size()),
        queries_(granules_around(0, segment.rows.count)),
        keys_(granules_around(0, segment.keys.count)),
        arena_(arena) {}

  void forward(Stream& stream) {
    const Tensor query = split(stream, own(attention_.query));
    const Stack key = stack(split(stream, own_keys(attention_.key)));
    const Stack value = stack(split(stream, own_keys(attention_.value)));
    for (int member = 0; member < attention_.group(); ++member) {
      for_each_tile(queries_, tiling_.queries, [&](Range queries) {
        const Tensor running = take(DType::fp32, queries.count, 2);
        const Tensor weighted = take(DType::fp32, queries.count, size_);
        bool continues = false;
        for_each_tile_seen_by(queries, [&](Range keys) {
          const Tensor scores = take(DType::fp32, queries.count, keys.count);
          const Tensor weights = take(attention_.query.dtype, queries.count, keys.count);
          multiply(stream, stack(query, member).rows(queries), key.rows(keys).t(), stack(scores));
          launch(stream, TileSoftmax{tile(member, queries, keys), scores, weights, running, weighted, continues});
          multiply(stream, stack(weights), value.rows(keys), stack(weighted), std::exchange(continues, true));
        });
        launch(stream,
               FinishQueries{tile(member, queries, {}), running, weighted, own(attention_.output), own_log_sums()});
      });
    }
  }

  void backward(Stream& stream, const AttentionGradients& gradients) {
    const Tensor query = split(stream, own(attention_.query));
    const Stack key = stack(split(stream, own_keys(attention_.key)));
    const Stack value = stack(split(stream, own_keys(attention_.value)));
    const Tensor d_output = split(stream, own(gradients.output));
    const Tensor summaries = arena_.take(DType::fp32, heads_.count * segment_.rows.count, 2);
    launch(stream, SummarizeQueries{own(attention_.output), own(gradients.output), own_log_sums(), summaries});

    const Tensor d_query = arena_.take(DType::fp32, query.rows, size_);
    stream.zero(d_query);
    // Under a mask, tiles are narrow in the keys, so that trimming the queries leaves few scores unseen.
    const bool narrow = attention_.mask.causal();
    for_each_tile(keys_, narrow ? tiling_.queries : tiling_.keys, [&](Range keys) {
      // Transposed, these two are wide, and their GEMMs need no transpose of a tile.
      const Tensor d_key = take(DType::fp32, size_, keys.count);
      const Tensor d_value = take(DType::fp32, size_, keys.count);
      bool continues = false;
      for (int member = 0; member < attention_.group(); ++member) {
        for_each_tile(queries_that_see(keys), narrow ? tiling_.keys : tiling_.queries, [&](Range queries) {
          const Stack q = stack(query, member).rows(queries), d_o = stack(d_output, member).rows(queries);
          const Tensor scores = take(DType::fp32, queries.count, keys.count);
          const Tensor d_weights = arena_.take_like(scores);
          const Tensor weights = take(attention_.query.dtype, queries.count, keys.count);
          const Tensor d_scores = arena_.take_like(weights);
          multiply(stream, q, key.rows(keys).t(), stack(scores));
          multiply(stream, d_o, value.rows(keys).t(), stack(d_weights));
          launch(stream,
                 TileSoftmaxBackward{tile(member, queries, keys), scores, d_weights, summaries, weights, d_scores});
          multiply(stream, d_o.t(), stack(weights), stack(d_value), continues);
          multiply(stream, q.t(), stack(d_scores), stack(d_key), std::exchange(continues, true));
          multiply(stream, stack(d_scores), key.rows(keys), stack(d_query, member).rows(queries), true);
        });
      }
      const Range real = keys.overlap({0, segment_.keys.count});
      launch(stream, JoinTransposed{d_key, own_keys(gradients.key).row_range(real)});
      launch(stream, JoinTransposed{d_value, own_keys(gradients.value).row_range(real)});
    });
    launch(stream, JoinHeads{d_query, own(gradients.query)});
  }

 private:
  int batch() const { return static_cast<int>(kv_heads_.count); }
  Tensor take(DType dtype, int64_t rows, int64_t cols) { return arena_.take(dtype, batch() * rows, cols); }

  /// This task's rectangle of a micro-batch's tensor.
  Tensor own(const Tensor& tensor) const {
    return tensor.row_range(segment_.rows).column_range({heads_.first * size_, heads_.count * size_});
  }
  Tensor own_keys(const Tensor& tensor) const {
    return tensor.row_range(segment_.keys).column_range({kv_heads_.first * size_, kv_heads_.count * size_});
  }
  Tensor own_log_sums() const { return attention_.log_sums.row_range(segment_.rows).column_range(heads_); }

  Stack stack(const Tensor& heads) const {
    return {heads.row_range({0, heads.rows / batch()}), heads.size() / batch()};
  }
  /// Of a tensor with every query head, one from each group.
  Stack stack(const Tensor& heads, int member) const {
    return stack(heads).rows({member * queries_.count, queries_.count});
  }

  Tensor split(Stream& stream, const Tensor& rectangle) {
    const Tensor heads =
        arena_.take(rectangle.dtype, rectangle.cols / size_ * round_up(rectangle.rows, granule), size_);
    launch(stream, SplitHeads{rectangle, heads});
    return heads;
  }

  Tile tile(int member, Range queries, Range keys) const {
    return {.heads = batch(),
            .group = attention_.group(),
            .member = member,
            .first_head = attention_.first_head + static_cast<int>(heads_.first),
            .first_query = static_cast<int>(queries.first),
            .first_key = static_cast<int>(keys.first),
            .length = static_cast<int>(segment_.rows.count),
            .key_length = static_cast<int>(segment_.keys.count),
            .sample = segment_.sample,
            .first_position = segment_.first_position,
            .scale = attention_.scale,
            .mask = attention_.mask,
            .dropout = attention_.dropout};
  }

  /// Cuts whole granules into the fewest tiles of at most `most` rows. Without a mask they are as equal as can be.
  /// With one all but the last are full, so that segments of any length meet the same few shapes.
  template <class Body>
  void for_each_tile(Range rows, int64_t most, const Body& body) {
    const int64_t tiles = ceil_div(rows.count, most);
    for (int64_t index = 0; index < tiles; ++index) {
      const Range equal = Range{rows.first / granule, rows.count / granule}.part(index, tiles);
      const Arena::Scope scope(arena_);
      body(attention_.mask.causal() ? rows.chunk(index, most) : Range{equal.first * granule, equal.count * granule});
    }
  }

  template <class Body>
  void for_each_tile_seen_by(Range queries, const Body& body) {
    const AttentionMask& mask = attention_.mask;
    const int64_t end = mask.causal() ? queries.end() : keys_.end();
    const Range prefix = granules_around(0, mask.prefix());
    const Range recent = granules_around(mask.first_key(static_cast<int>(queries.first)), end);
    if (recent.first <= prefix.end()) return for_each_tile({0, end}, tiling_.keys, body);
    for (const Range keys : {prefix, recent}) for_each_tile(keys, tiling_.keys, body);
  }

  Range queries_that_see(Range keys) const {
    const AttentionMask& mask = attention_.mask;
    if (!mask.causal()) return queries_;
    const int64_t farthest_seen = keys.first < mask.prefix() ? keys.first : keys.end() - 1;
    return granules_around(keys.first, mask.end_of_queries(farthest_seen, segment_.rows.count));
  }

  void multiply(Stream& stream, const Stack& a, const Stack& b, const Stack& c, bool accumulate = false) const {
    stream.gemm({.a = a.first,
                 .b = b.first,
                 .c = c.first,
                 .transpose_a = a.transposed,
                 .transpose_b = b.transposed,
                 .accumulate = accumulate,
                 .batch = batch(),
                 .a_step = a.step,
                 .b_step = b.step,
                 .c_step = c.step});
  }

  const Attention& attention_;
  AttentionTiling tiling_;
  Segment segment_;
  Range kv_heads_, heads_;
  int64_t size_;
  Range queries_, keys_;  ///< the segment's, padded
  Arena arena_;
};

/// What one task takes.
struct Share {
  const Segment* segment;
  Range kv_heads;

  int64_t scores() const { return segment->rows.count * segment->keys.count * kv_heads.count; }
};

/// The largest come first. A short segment's heads go together, as many as have the rows of one tile of keys.
std::vector<Share> share_out(const Attention& attention, const AttentionTiling& tiling) {
  const Range kv_heads{0, attention.kv_heads};
  std::vector<Share> shares;
  for (const Segment& segment : attention.segments) {
    const int64_t rows = round_up(std::max(segment.rows.count, segment.keys.count), granule);
    const int64_t parts = tiling.all_heads ? 1 : ceil_div(kv_heads.count, std::max<int64_t>(tiling.keys / rows, 1));
    for (int64_t part = 0; part < parts; ++part) shares.push_back({&segment, kv_heads.part(part, parts)});
  }
  std::ranges::sort(shares, std::greater(), &Share::scores);
  return shares;
}

/// Scratch memory that serves either pass of any share.
int64_t scratch_bytes(const Attention& attention, const AttentionTiling& tiling) {
  const int64_t rows = std::max(round_up(attention.longest, granule), tiling.all_heads ? 0 : tiling.keys);
  const int64_t tile = std::min(rows, tiling.queries) * std::min(rows, tiling.keys);
  const int64_t size = attention.head_size();
  const int64_t floats = 4 * tile + rows * (4 * size + attention.group() * (3 * size + 2));
  return floats * (tiling.all_heads ? attention.kv_heads : 1) * size_of(DType::fp32) + 16 * Arena::alignment;
}

template <class Body>
void for_each_attention_task(Backend& backend, const Attention& attention, const Body& body) {
  const AttentionTiling tiling = backend.attention_tiling();
  const std::vector<Share> shares = share_out(attention, tiling);
  const int64_t bytes = scratch_bytes(attention, tiling);
  backend.for_each_task(std::ssize(shares), [&](Stream& stream, int64_t index) {
    const Share& share = shares[index];
    body(stream, Task(attention, tiling, *share.segment, share.kv_heads, {stream.scratch(bytes), bytes}));
  });
}

}  // namespace

void tiled_attention(Backend& backend, const Attention& attention) {
  zero_filler(backend, attention);
  for_each_attention_task(backend, attention, [](Stream& stream, Task task) { task.forward(stream); });
}

void tiled_attention_backward(Backend& backend, const Attention& attention, const AttentionGradients& gradients) {
  zero_filler(backend, attention, gradients);
  for_each_attention_task(backend, attention, [&](Stream& stream, Task task) { task.backward(stream, gradients); });
}

}  // namespace megatrain
