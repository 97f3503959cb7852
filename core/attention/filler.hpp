#pragma once

#include "core/kernels/attention_kernels.hpp"

// No attention kernel writes the rows past the last segment, and later GEMMs read them.
namespace megatrain {

inline void zero_filler(Stream& stream, const Attention& attention) {
  stream.zero(attention.output.row_range(attention.filler()));
}

inline void zero_filler(Stream& stream, const Attention& attention, const AttentionGradients& gradients) {
  for (const Tensor& rows :
       {gradients.query.row_range(attention.filler()), gradients.key.row_range(attention.key_filler()),
        gradients.value.row_range(attention.key_filler())}) {
    if (rows.rows > 0) launch(stream, ZeroRows{rows});
  }
}

}  // namespace megatrain
