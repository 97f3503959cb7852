#include "io/checkpoint/tensor_io.hpp"

#include <array>
#include <atomic>

#include "core/cpu/threads.hpp"
#include "core/half.hpp"

namespace megatrain {
namespace {

struct Selection {
  hdf5::Id memory, file;
};

Selection select(hid_t dataset, const TensorPart& part) {
  const auto count = static_cast<hsize_t>(part.elements.count);
  Selection selection{hdf5::Id(H5Screate_simple(1, &count, nullptr)), hdf5::Id(H5Dget_space(dataset))};
  hdf5::check(H5Sselect_none(selection.file));
  const int64_t skipped_axes = 2 - hdf5::check(H5Sget_simple_extent_ndims(selection.file));
  for (const Rectangle& box : part.region.cover(part.elements)) {
    const std::array<hsize_t, 2> start{static_cast<hsize_t>(box.rows.first), static_cast<hsize_t>(box.cols.first)};
    const std::array<hsize_t, 2> size{static_cast<hsize_t>(box.rows.count), static_cast<hsize_t>(box.cols.count)};
    hdf5::check(H5Sselect_hyperslab(selection.file, H5S_SELECT_OR, &start.at(skipped_axes), nullptr,
                                    &size.at(skipped_axes), nullptr));
  }
  return selection;
}

template <class T>
void set_narrowed(Stream& stream, const float* values, const Tensor& destination) {
  std::vector<T> narrowed(destination.size());
  parallel_for("narrow", destination.size(), [&](Range range) {
    for (int64_t i = range.first; i < range.end(); ++i) narrow(values[i], narrowed[i]);
  });
  stream.copy(narrowed.data(), destination.data, destination.bytes());
  stream.synchronize();
}

}  // namespace

std::vector<hsize_t> dataset_shape(const Parameter& parameter) {
  if (!parameter.is_matrix()) return {static_cast<hsize_t>(parameter.cols)};
  return {static_cast<hsize_t>(parameter.rows), static_cast<hsize_t>(parameter.cols)};
}

Digest digest(const TensorPart& part, const float* values) {
  Digest all;
  for (const Rectangle& box : part.region.cover(part.elements)) {
    for (int64_t row = box.rows.first; row < box.rows.end(); ++row, values += box.cols.count)
      add_to_digest(all, row * part.width + box.cols.first, values, box.cols.count);
  }
  return all;
}

uint64_t checksum(const TensorPart& part, const float* values) {
  std::atomic<uint64_t> total = 0;
  parallel_for("checksum", part.elements.count, [&](Range range) {
    const Range elements{part.elements.first + range.first, range.count};
    total += digest({part.width, part.region, elements}, values + range.first).checksum;
  });
  return total;
}

void write_part(hid_t dataset, const TensorPart& part, const float* values, bool collective) {
  const hdf5::Id transfer(H5Pcreate(H5P_DATASET_XFER));
  hdf5::check(H5Pset_dxpl_mpio(transfer, collective ? H5FD_MPIO_COLLECTIVE : H5FD_MPIO_INDEPENDENT));
  const Selection selection = select(dataset, part);
  hdf5::check(H5Dwrite(dataset, H5T_NATIVE_FLOAT, selection.memory, selection.file, transfer, values));
}

void read_part(hid_t dataset, const TensorPart& part, float* values) {
  const Selection selection = select(dataset, part);
  hdf5::check(H5Dread(dataset, H5T_NATIVE_FLOAT, selection.memory, selection.file, H5P_DEFAULT, values));
}

void set_values(Stream& stream, const float* values, const Tensor& destination) {
  if (destination.dtype == DType::bf16) return set_narrowed<Bf16>(stream, values, destination);
  if (destination.dtype == DType::fp16) return set_narrowed<Fp16>(stream, values, destination);
  stream.copy(values, destination.data, destination.bytes());
  stream.synchronize();
}

}  // namespace megatrain
