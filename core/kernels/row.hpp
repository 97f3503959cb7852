#pragma once

// What a kernel's body is written with. The build compiles each kernel file once a device, and names that device's
// launcher in KERNEL_LAUNCHER. The launcher supplies Pack, Row's threads, KERNEL and for_each_row.
#include KERNEL_LAUNCHER

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace megatrain::KERNEL_NAMESPACE {

constexpr float log2_e = 1.44269504088896341F;
constexpr float ln_2 = 0.693147180559945309F;
constexpr float lowest = -3.0e38F;

/// `x` with `otherwise` in the lanes past the row's end.
KERNEL_FUNCTION Pack within(Lanes at, Pack x, float otherwise = 0.0F) {
  return at.count == pack_size ? x : where_set((1U << at.count) - 1, x, Pack(otherwise));
}

/// One row of a kernel's work, and the threads that share it: one on a CPU, a warp on a GPU. A thread gets the same
/// columns in every loop over a row, so it may read back what it stored.
struct Row {
  int64_t index;
  bool whole = false;  ///< a constant: all its packs are `Lanes::whole`

  /// The pack that starts at column `first` of `width`.
  KERNEL_FUNCTION Lanes pack(int first, int width) const {
    return whole ? Lanes{first, pack_size, true} : Lanes{first, pack_size}.before(width);
  }

  /// Calls `body(Lanes)` for each pack of `width` columns.
  template <class Body>
  KERNEL_FUNCTION void each(int64_t width, const Body& body) const {
    const int end = static_cast<int>(width);
    int first = RowThreads::rank() * pack_size;
    for (; first + pack_size <= end; first += RowThreads::count * pack_size) body(Lanes{first, pack_size, whole});
    if (!whole && first < end) body(Lanes{first, end - first});
  }

  /// As `each`, and gives the sum of the packs that `body` returns.
  template <class Body>
  KERNEL_FUNCTION float sum(int64_t width, const Body& body) const {
    Pack total(0.0F);
    each(width, [&](Lanes at) { total = total + within(at, body(at)); });
    return RowThreads::sum(lane_sum(total));
  }

  template <class Body>
  KERNEL_FUNCTION float largest(int64_t width, const Body& body) const {
    Pack most(lowest);
    each(width, [&](Lanes at) { most = max(most, within(at, body(at), lowest)); });
    return RowThreads::largest(lane_max(most));
  }

  /// Whether this is the thread that stores the row's scalars. They may overwrite only what was read before a `sum`.
  KERNEL_FUNCTION static bool leads() { return RowThreads::rank() == 0; }
};

/// `for_each_row` for a body that loads and stores only in these tensors, any of which may be absent. Where they hold
/// nothing but whole packs, as in every common model, a GPU runs a copy of the body that checks no address and so can
/// overlap its loads.
template <class Body>
void for_each_row(const char* label, Stream& stream, int64_t rows, std::initializer_list<Tensor> tensors,
                  const Body& body) {
  if constexpr (device != Device::cpu) {
    const auto has_whole_packs = [](const Tensor& tensor) {
      return (tensor.cols | tensor.stride) % pack_size == 0 && reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0;
    };
    if (std::ranges::all_of(tensors, has_whole_packs)) return for_each_row<true>(label, stream, rows, body);
  }
  for_each_row(label, stream, rows, body);
}

/// A tensor's row, or null if the tensor is absent.
template <class T>
KERNEL_FUNCTION T* row_if_any(const Tensor& tensor, int64_t index) {
  return tensor ? tensor.row<T>(index) : nullptr;
}

/// x + the row's pack, if there is a row.
template <class T>
KERNEL_FUNCTION Pack plus_if_any(Pack x, const T* row, Lanes at) {
  return row != nullptr ? x + load(row, at) : x;
}

}  // namespace megatrain::KERNEL_NAMESPACE

/// Defines a kernel's `run` for this device as `body<T>(stream, kernel)`, where T stores `precision`.
#define DEFINE_KERNEL(Kernel, body, precision)                                                       \
  template <Device>                                                                                  \
  void Kernel::run(Stream& stream) const {                                                           \
    with_type(precision, [&](auto type) { KERNEL_NAMESPACE::body<decltype(type)>(stream, *this); }); \
  }                                                                                                  \
  template void Kernel::run<KERNEL_NAMESPACE::device>(Stream&) const

/// The same for a body that is not a template.
#define DEFINE_FP32_KERNEL(Kernel, body)   \
  template <Device>                        \
  void Kernel::run(Stream& stream) const { \
    KERNEL_NAMESPACE::body(stream, *this); \
  }                                        \
  template void Kernel::run<KERNEL_NAMESPACE::device>(Stream&) const
