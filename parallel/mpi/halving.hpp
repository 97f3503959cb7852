#pragma once

#include "core/tensor.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// A blocking reduce-scatter and all-gather, in place, among any number n of ranks. Each meets log2 n peers and sends
/// (n - 1) / n of the tensor, and sums in a fixed order. A rank's part is the Range::part of its number.
///
/// Open MPI's own non-blocking ones take whole tensors through a tree, in temporaries of twice their size, or send to
/// every rank.
class Halving {
 public:
  /// `group` must outlive it. No message has more than `most_elements`.
  Halving(const Group& group, int64_t most_elements) : group_(group), most_elements_(most_elements) {}

  /// Leaves this rank's part of `whole` with the sum, and the others with partial sums.
  void reduce_scatter(const Tensor& whole, MPI_Datatype type, MPI_Op sum);
  void all_gather(const Tensor& whole, MPI_Datatype type) const;

 private:
  /// The `count` parts from that of the rank `first` after this one, which wrap round the end of `whole`.
  struct Parts {
    int first, count;
  };

  int after(int hops) const { return (group_.rank() + hops + group_.size()) % group_.size(); }
  Range elements_of(const Tensor& whole, Parts parts) const;
  /// Sends to the rank `hops` after this one, and receives from the one as far before.
  void shift(const Tensor& sent, const Tensor& received, MPI_Datatype type, int hops) const;

  const Group& group_;
  int64_t most_elements_;
  std::vector<std::byte> terms_;  ///< one message of a sum
};

}  // namespace megatrain
