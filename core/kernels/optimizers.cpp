#include "core/kernels/gradient_scale.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

void square_gradients(Stream& stream, const SquareGradients& k) {
  for_each_row(
      "square_gradients", stream, k.chunks.count, KERNEL(Row row) {
        const GradientChunk chunk = k.chunks.entries[row.index];
        const float squares = row.sum(chunk.count, [&](Lanes at) {
          const Pack gradient = load(chunk.gradient, at);
          return gradient * gradient;
        });
        if (Row::leads()) k.squares.as<float>()[row.index] = squares;
      });
}

void sum_by_tensor(Stream& stream, const SumByTensor& k) {
  for_each_row(
      "sum_by_tensor", stream, k.sums.cols, KERNEL(Row row) {
        const Range chunks = k.chunks_of_tensor.entries[row.index];
        for (int64_t i = 0; i < k.sums.rows; ++i) {
          const float sum =
              row.sum(chunks.count, [&](Lanes at) { return load(k.values.row<float>(i) + chunks.first, at); });
          if (Row::leads()) k.sums.row<float>(i)[row.index] = sum;
        }
      });
}

template <class T>
KERNEL_FUNCTION void store_weights(const ParameterChunk& chunk, Lanes at, Pack master) {
  store(chunk.master, at, master);
  if (sizeof(T) < sizeof(float)) store(static_cast<T*>(chunk.weight), at, master);
}

/// Decays a matrix's weights, and moves them against `direction`.
template <class T>
KERNEL_FUNCTION void descend(const Update& update, const ParameterChunk& chunk, Lanes at, Pack direction) {
  const Pack decayed = load(chunk.master, at) * Pack(chunk.is_matrix ? update.decay_factor : 1.0F);
  store_weights<T>(chunk, at, fma(direction, Pack(-update.rate), decayed));
}

KERNEL_FUNCTION Pack adam_direction(const AdamMoments& adam, Pack first, Pack second) {
  return first * Pack(adam.first_correction) / fma(sqrt(second), Pack(adam.second_correction), Pack(adam.epsilon));
}

/// Gives the new moments' direction.
KERNEL_FUNCTION Pack advance(const AdamMoments& adam, const ParameterChunk& chunk, Lanes at, Pack gradient) {
  const Pack first = fma(load(chunk.first_moment, at), Pack(adam.beta1), gradient * Pack(adam.gain1));
  const Pack second = fma(load(chunk.second_moment, at), Pack(adam.beta2), gradient * gradient * Pack(adam.gain2));
  store(chunk.first_moment, at, first);
  store(chunk.second_moment, at, second);
  return adam_direction(adam, first, second);
}

template <class T>
void sgd_update(Stream& stream, const SgdUpdate& k) {
  for_each_row(
      "sgd_update", stream, k.update.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.update.gradient)) return;
        const Pack factor(factor_of(k.update.gradient));
        const ParameterChunk chunk = k.update.chunks.entries[row.index];
        row.each(chunk.count, [&](Lanes at) {
          Pack direction = load(chunk.gradient, at) * factor;
          if (chunk.first_moment != nullptr) {
            direction = fma(load(chunk.first_moment, at), Pack(k.momentum), direction);
            store(chunk.first_moment, at, direction);
          }
          descend<T>(k.update, chunk, at, direction);
        });
      });
}

template <class T>
void adam_update(Stream& stream, const AdamUpdate& k) {
  for_each_row(
      "adam_update", stream, k.update.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.update.gradient)) return;
        const Pack factor(factor_of(k.update.gradient));
        const ParameterChunk chunk = k.update.chunks.entries[row.index];
        row.each(chunk.count, [&](Lanes at) {
          descend<T>(k.update, chunk, at, advance(k.moments, chunk, at, load(chunk.gradient, at) * factor));
        });
      });
}

void lamb_measure(Stream& stream, const LambMeasure& k) {
  for_each_row(
      "lamb_measure", stream, k.update.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.update.gradient)) return;
        const Pack factor(factor_of(k.update.gradient));
        const ParameterChunk chunk = k.update.chunks.entries[row.index];
        const float steps = row.sum(chunk.count, [&](Lanes at) {
          const Pack direction = advance(k.moments, chunk, at, load(chunk.gradient, at) * factor);
          const Pack step = fma(load(chunk.master, at), Pack(k.weight_decay), direction);
          return step * step;
        });
        const float weights = row.sum(chunk.count, [&](Lanes at) {
          const Pack master = load(chunk.master, at);
          return master * master;
        });
        if (!Row::leads() || !chunk.is_matrix || !chunk.is_counted) return;
        k.squares.row<float>(0)[row.index] = weights;
        k.squares.row<float>(1)[row.index] = steps;
      });
}

template <class T>
void lamb_update(Stream& stream, const LambUpdate& k) {
  for_each_row(
      "lamb_update", stream, k.update.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.update.gradient)) return;
        const ParameterChunk chunk = k.update.chunks.entries[row.index];
        const float weights = k.squared_norms.row<float>(0)[chunk.tensor];
        const float steps = k.squared_norms.row<float>(1)[chunk.tensor];
        const float trust = weights > 0 && steps > 0 ? sqrtf(weights) / sqrtf(steps) : 1.0F;
        const Pack decay(chunk.is_matrix ? k.weight_decay : 0.0F);
        row.each(chunk.count, [&](Lanes at) {
          const Pack master = load(chunk.master, at);
          const Pack direction = adam_direction(k.moments, load(chunk.first_moment, at), load(chunk.second_moment, at));
          store_weights<T>(chunk, at, fma(fma(master, decay, direction), Pack(-k.update.rate * trust), master));
        });
      });
}

template <class T>
void frozen_adam_update(Stream& stream, const FrozenAdamUpdate& k) {
  for_each_row(
      "frozen_adam_update", stream, k.update.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.update.gradient)) return;
        const ParameterChunk chunk = k.update.chunks.entries[row.index];
        row.each(chunk.count, [&](Lanes at) {
          // Compression gives all of a tensor's elements one magnitude, however little gradient some have had.
          const Pack root = sqrt(load(chunk.second_moment, at));
          const Pack compressed = load(chunk.gradient, at);
          const Pack first = max(where_negative(compressed - root, compressed, root), Pack(0.0F) - root);
          store(chunk.first_moment, at, first);
          descend<T>(k.update, chunk, at, first / (root + Pack(k.epsilon)));
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_FP32_KERNEL(SquareGradients, square_gradients);
DEFINE_FP32_KERNEL(SumByTensor, sum_by_tensor);
DEFINE_KERNEL(SgdUpdate, sgd_update, update.precision);
DEFINE_KERNEL(AdamUpdate, adam_update, update.precision);
DEFINE_FP32_KERNEL(LambMeasure, lamb_measure);
DEFINE_KERNEL(LambUpdate, lamb_update, update.precision);
DEFINE_KERNEL(FrozenAdamUpdate, frozen_adam_update, update.precision);

}  // namespace megatrain
