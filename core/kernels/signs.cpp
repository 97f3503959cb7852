#include "core/kernels/gradient_scale.hpp"
#include "core/kernels/sign_kernels.hpp"

namespace megatrain {
namespace KERNEL_NAMESPACE {

// Packs of fewer than 8 lanes share a byte. Only CPUs have them, and there a row is one thread's.
constexpr int bytes_a_pack = (pack_size + 7) / 8;
KERNEL_FUNCTION int first_bit(Lanes at) { return pack_size < 8 ? at.first % 8 : 0; }

KERNEL_FUNCTION void store_signs(uint8_t* signs, Lanes at, Pack x) {
  const Pack powers = generate([](int i) { return static_cast<float>(1 << i); });
  uint32_t bits = static_cast<uint32_t>(lane_sum(where_negative(x, powers, Pack(0.0F)))) << first_bit(at);
  if (first_bit(at) > 0) bits |= signs[at.first / 8];
  for (int i = 0; i < bytes_a_pack; ++i) {
    if (8 * i < at.count) signs[at.first / 8 + i] = static_cast<uint8_t>(bits >> 8 * i);
  }
}

KERNEL_FUNCTION Pack decode(const uint8_t* message, const SignChunk& chunk, Lanes at) {
  uint32_t bits = 0;
  for (int i = 0; i < bytes_a_pack; ++i) {
    if (8 * i < at.count) bits |= uint32_t{message[chunk.signs + at.first / 8 + i]} << 8 * i;
  }
  const float scale = *reinterpret_cast<const float*>(message + chunk.scale);
  return where_set(bits >> first_bit(at), Pack(-scale), Pack(scale));
}

/// Adds `term(Lanes)` to the values, and notes their squares.
template <class Term>
KERNEL_FUNCTION void accumulate(Row row, const SignChunk& chunk, const Tensor& squares, const Term& term) {
  const float sum = row.sum(chunk.count, [&](Lanes at) {
    const Pack value = load(chunk.values, at) + term(at);
    store(chunk.values, at, value);
    return value * value;
  });
  if (Row::leads()) squares.as<float>()[row.index] = sum;
}

void scale_values(Stream& stream, const ScaleValues& k) {
  for_each_row(
      "scale_values", stream, k.chunks.count, KERNEL(Row row) {
        const SignChunk chunk = k.chunks.entries[row.index];
        row.each(chunk.count, [&](Lanes at) { store(chunk.values, at, load(chunk.values, at) * Pack(k.factor)); });
      });
}

void add_gradient(Stream& stream, const AddGradient& k) {
  for_each_row(
      "add_gradient", stream, k.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.step)) return;
        const SignChunk chunk = k.chunks.entries[row.index];
        const Pack gain(k.gain * k.step.unscale);
        accumulate(row, chunk, k.squares, [&](Lanes at) { return load(chunk.gradient, at) * gain; });
      });
}

void add_messages(Stream& stream, const AddMessages& k) {
  for_each_row(
      "add_messages", stream, k.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.step)) return;
        const SignChunk chunk = k.chunks.entries[row.index];
        accumulate(row, chunk, k.squares, [&](Lanes at) {
          Pack sum(0.0F);
          for (int64_t rank = 0; rank < k.messages.rows; ++rank)
            sum = sum + decode(k.messages.row<uint8_t>(rank), chunk, at);
          return sum / Pack(static_cast<float>(k.messages.rows));
        });
      });
}

void encode_signs(Stream& stream, const EncodeSigns& k) {
  for_each_row(
      "encode_signs", stream, k.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.step)) return;
        const SignChunk chunk = k.chunks.entries[row.index];
        const float scale = sqrtf(k.squared_norms.as<float>()[chunk.tensor] * chunk.inverse_size);
        auto* messages = k.messages.as<uint8_t>();
        if (Row::leads() && chunk.writes_scale) *reinterpret_cast<float*>(messages + chunk.scale) = scale;
        row.each(chunk.count, [&](Lanes at) {
          const Pack value = load(chunk.values, at);
          store_signs(messages + chunk.signs, at, value);
          store(chunk.values, at, value - where_negative(value, Pack(-scale), Pack(scale)));
        });
      });
}

void decode_signs(Stream& stream, const DecodeSigns& k) {
  for_each_row(
      "decode_signs", stream, k.chunks.count, KERNEL(Row row) {
        if (is_skipped(k.step)) return;
        const SignChunk chunk = k.chunks.entries[row.index];
        row.each(chunk.count, [&](Lanes at) {
          const Pack value = decode(k.messages.as<uint8_t>(), chunk, at);
          store(chunk.gradient, at, value);
          store(chunk.values, at, fma(value, Pack(k.carried), load(chunk.values, at)));
        });
      });
}

}  // namespace KERNEL_NAMESPACE

DEFINE_FP32_KERNEL(ScaleValues, scale_values);
DEFINE_FP32_KERNEL(AddGradient, add_gradient);
DEFINE_FP32_KERNEL(AddMessages, add_messages);
DEFINE_FP32_KERNEL(EncodeSigns, encode_signs);
DEFINE_FP32_KERNEL(DecodeSigns, decode_signs);

}  // namespace megatrain
