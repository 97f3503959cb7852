#pragma once

#include "core/backend/backend.hpp"
#include "core/backend/stream_clock.hpp"

namespace megatrain {

/// `stream` is a CUDA back end, and outlives the result.
std::unique_ptr<StreamClock> make_cuda_clock(Stream& stream);

}  // namespace megatrain
