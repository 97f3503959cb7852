#pragma once

#include "core/backend/operations.hpp"

namespace megatrain {

/// Whether this is a few rows times a layer's weights, as in decoding. Reading the weights is then most of the work,
/// and oneDNN would first copy them into a layout of its own.
bool is_thin(const Gemm& gemm);

/// Reads `b` once, where it lies.
void thin_gemm(const Gemm& gemm);

}  // namespace megatrain
