#include <cstring>

#include "core/kernels/inference_kernels.hpp"
#include "core/kernels/row.hpp"

// Nothing here sorts: each choice is a few passes over one row of logits, which stays in cache.
namespace megatrain {
namespace KERNEL_NAMESPACE {

/// Gives the log of the softmax's denominator. Every thread strikes out the banned tokens, so each sees them gone.
KERNEL_FUNCTION float normalize_and_ban(Row row, const TokenChoice& choice) {
  float* logits = choice.logits.row<float>(row.index);
  const int64_t vocab = choice.logits.cols;
  const float most = row.largest(vocab, [&](Lanes at) { return load(logits, at); });
  const float total = row.sum(vocab, [&](Lanes at) {
    const Pack below = load(logits, at) - Pack(most);
    return fma(below, Pack(0.0F), exp2(below * Pack(log2_e)));  // NaN for any logit that is not finite
  });
  for (int i = 0; i < choice.banned.size(row.index); ++i) logits[choice.banned[row.index][i]] = lowest;
  return most + logf(total);
}

void take_best_tokens(Stream& stream, const TakeBestTokens& k) {
  for_each_row(
      "take_best_tokens", stream, k.choice.logits.rows, KERNEL(Row row) {
        const TokenChoice& choice = k.choice;
        float* logits = choice.logits.row<float>(row.index);
        const float log_total = normalize_and_ban(row, choice);
        const Pack lanes = generate([](int i) { return static_cast<float>(-i); });
        for (int64_t place = 0; place < choice.ids.cols; ++place) {
          const float most = row.largest(choice.logits.cols, [&](Lanes at) { return load(logits, at); });
          const float minus_id = row.largest(choice.logits.cols, [&](Lanes at) {
            return where_negative(load(logits, at) - Pack(most), Pack(lowest),
                                  lanes - Pack(static_cast<float>(at.first)));
          });
          const int32_t id = minus_id > lowest ? static_cast<int32_t>(-minus_id) : 0;
          logits[id] = lowest;
          if (!Row::leads()) continue;
          choice.ids.row<int32_t>(row.index)[place] = id;
          choice.log_probabilities.row<float>(row.index)[place] = most - log_total;
        }
      });
}

KERNEL_FUNCTION float float_with_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// The highest cut in [0, 1] at which `kept(cut)` still reaches `wanted`. Such floats are ordered as their bits are.
template <class Kept>
KERNEL_FUNCTION float highest_cut(float wanted, const Kept& kept) {
  uint32_t low = 0, high = 0x3f800001;
  while (high - low > 1) {
    const uint32_t middle = (low + high) / 2;
    if (kept(float_with_bits(middle)) >= wanted) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return float_with_bits(low);
}

void draw_token(Stream& stream, const DrawToken& k) {
  for_each_row(
      "draw_token", stream, k.choice.logits.rows, KERNEL(Row row) {
        const Range all{0, k.choice.logits.cols};
        float* weights = k.choice.logits.row<float>(row.index);  // once they are exponentiated, with 1 the largest
        const float log_total = normalize_and_ban(row, k.choice);
        const float most = row.largest(all.count, [&](Lanes at) { return load(weights, at); });
        row.each(all.count, [&](Lanes at) {
          store(weights, at, exp2((load(weights, at) - Pack(most)) * Pack(log2_e / k.temperature)));
        });
        const auto mass = [&](Range ids, float cut) {
          return row.sum(ids.count, [&](Lanes at) {
            const Pack weight = load(weights + ids.first, at);
            return where_negative(weight - Pack(cut), Pack(0.0F), weight);
          });
        };
        const auto count = [&](float cut) {
          return row.sum(all.count, [&](Lanes at) {
            return where_negative(load(weights, at) - Pack(cut), Pack(0.0F), Pack(1.0F));
          });
        };

        float cut = k.top_k > 0 ? highest_cut(static_cast<float>(k.top_k), count) : 0.0F;
        const float total = mass(all, cut);  // after this sum, a thread may read any weight
        if (k.top_p < 1) cut = fmaxf(cut, highest_cut(k.top_p * total, [&](float at) { return mass(all, at); }));

        // Halving with a fresh draw each time never ends on a token without weight, however the sums round.
        const int64_t* coordinates = k.coordinates.as<int64_t>() + 2 * row.index;
        Range ids = all;
        for (uint32_t level = 0; ids.count > 1; ++level) {
          const Range left{ids.first, ids.count / 2}, right{left.end(), ids.count - left.count};
          const float left_mass = mass(left, cut), right_mass = mass(right, cut);
          const float unit = to_unit(draw(k.key, coordinates[0], static_cast<uint32_t>(coordinates[1]), level).v[0]);
          ids = right_mass == 0 || unit * (left_mass + right_mass) < left_mass ? left : right;
        }
        if (!Row::leads()) return;
        k.choice.ids.as<int32_t>()[row.index] = static_cast<int32_t>(ids.first);
        k.choice.log_probabilities.as<float>()[row.index] = most + k.temperature * logf(weights[ids.first]) - log_total;
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_FP32_KERNEL(TakeBestTokens, take_best_tokens);
DEFINE_FP32_KERNEL(DrawToken, draw_token);

}  // namespace megatrain
