#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "core/function_ref.hpp"
#include "core/kernels/parameter_kernels.hpp"

namespace megatrain {

/// The axis along which tensor ranks divide a parameter.
enum class Split : uint8_t { none, rows, columns };

/// One logical tensor, the same on every layout.
struct Parameter {
  std::string name;
  int64_t rows = 0;  ///< 0 for a vector
  int64_t cols = 0;
  Distribution initial{};
  Split split = Split::none;

  bool is_matrix() const { return rows > 0; }
  int64_t size() const { return std::max<int64_t>(rows, 1) * cols; }
};

struct Rectangle {
  Range rows, cols;

  int64_t size() const { return rows.count * cols.count; }
  /// The at most three rectangles, in order, that hold a range of this one's row-major elements.
  std::vector<Rectangle> cover(Range elements) const;
};

/// What a layer computes with: this rank's slices of one or more parameters, stacked for one GEMM.
struct Weight {
  Tensor value;
  Tensor gradient;  ///< fp32; it has no memory when not training
  int bucket = 0;
  bool by_columns = false;  ///< a linear layer's values lie transposed, which only a forward pass allows
};

/// This tensor rank's slice of a parameter, and where it lies in its bucket.
struct Slice {
  Parameter parameter;
  Rectangle region;
  int bucket = 0;
  int64_t offset = 0;
};

/// One layer's parameters, end to end: the unit that is gathered, used and reduced. These numbers are the same on all
/// tensor ranks, so that ZeRO cuts their replicated parameters alike.
struct Bucket {
  static constexpr int64_t granule = 128;  ///< of weights and shards: 256 bytes of a 16-bit type, as cuBLASLt likes

  int64_t size = 0;
  int64_t replicated = 0;  ///< its first elements, which every tensor rank holds whole
  bool tied = false;       ///< several layers use it; any other has its gradients opened once a micro-batch
};

/// The parameters that layers declare, and their layout on one tensor rank. It holds no memory.
class ParameterTable : Immovable {
 public:
  ParameterTable(int tensor_rank, int tensor_size) : tensor_rank_(tensor_rank), tensor_size_(tensor_size) {}

  int tensor_rank() const { return tensor_rank_; }
  int tensor_size() const { return tensor_size_; }

  /// Later declarations go to a new bucket, whose number this gives.
  int open_bucket();

  /// Stacks matrices by rows, or joins vectors. Rows of zeros pad the stack to `row_multiple`; they belong to no
  /// parameter.
  const Weight& declare(const std::vector<Parameter>& parts, int64_t row_multiple = 1);
  /// Gives a matrix a bucket of its own. Declaring the name again gives the same weight, which is how it is tied.
  const Weight& declare_alone(const Parameter& matrix, int64_t row_multiple);

  /// Fixes every offset, so that each bucket divides into `shards` aligned parts.
  void lay_out(int shards);
  /// Points each bucket's weights into the values and gradients that `memory_of` gives. Empty ones lend only their
  /// type.
  void bind(FunctionRef<std::pair<Tensor, Tensor>(int bucket)> memory_of);
  /// For placing the weights one by one. Each comes with the slices that it stacks.
  void for_each_weight(FunctionRef<void(Weight&, std::span<const Slice>)> visit);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  const std::vector<Slice>& slices() const { return slices_; }
  /// The number of values in the logical tensors.
  int64_t logical_size() const;

 private:
  struct Entry {
    Weight weight;
    Range slices;
    bool replicated;
    int64_t room;  ///< its elements on the tensor rank that has the most
  };

  int tensor_rank_;
  int tensor_size_;
  std::deque<Entry> entries_;
  std::vector<Slice> slices_;
  std::vector<Bucket> buckets_;
};

/// The part of a slice whose master values this rank keeps. It may be empty.
struct Shard {
  const Slice* slice = nullptr;
  Range elements;  ///< within the slice, row by row
  Tensor master, weight, gradient;
  int copy = 0, copies = 1;  ///< which of the ranks that keep these same elements this one is
};

/// A rank's part of one fp32 logical tensor that a checkpoint holds.
struct StateTensor {
  std::string path;
  const Shard* shard = nullptr;
  Tensor data;  ///< the shard's elements, on the back end
};

/// The protocol around each layer's parameters. The ZeRO stage decides what it does. The calls come in pairs.
class ParameterAccess {
 public:
  virtual ~ParameterAccess() = default;
  /// The bucket's weights are about to be read.
  virtual void acquire(int /*bucket*/) {}
  virtual void release(int /*bucket*/) {}
  /// One layer is about to add a micro-batch's gradients to the bucket.
  virtual void open_gradients(int /*bucket*/) {}
  virtual void gradients_ready(int /*bucket*/) {}
};

}  // namespace megatrain
