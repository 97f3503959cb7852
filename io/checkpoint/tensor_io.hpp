#pragma once

#include "core/model/parameters.hpp"
#include "io/checkpoint/digest.hpp"
#include "io/hdf5.hpp"

namespace megatrain {

/// The most that one HDF5 call moves. MPI-IO counts bytes in 31 bits, and a rank stages this much on the host.
constexpr int64_t most_transfer_elements = 1 << 24;

/// Some elements of one fp32 logical tensor: a row-major range within a rectangle of it.
struct TensorPart {
  int64_t width = 0;  ///< of the logical tensor
  Rectangle region;
  Range elements;
};

/// The dataset's shape for a parameter: a vector or a matrix.
std::vector<hsize_t> dataset_shape(const Parameter& parameter);

/// The wrapping sum of a hash of each element's index in the whole tensor and its bits, so parts add up on any layout.
uint64_t checksum(const TensorPart& part, const float* values);

/// On the calling thread alone.
Digest digest(const TensorPart& part, const float* values);

/// If it is `collective`, a rank with nothing to write passes an empty part.
void write_part(hid_t dataset, const TensorPart& part, const float* values, bool collective = true);
/// Independent.
void read_part(hid_t dataset, const TensorPart& part, float* values);

/// Fills a vector on the back end from the host, and waits. A 16-bit one gets the values that Convert would give it.
void set_values(Stream& stream, const float* values, const Tensor& destination);

}  // namespace megatrain
