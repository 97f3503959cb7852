#include "core/model/token_ring.hpp"

#include <array>

namespace megatrain {
namespace {

class Ring {
 public:
  Ring(Pass& pass, const Tensor& own)
      : backend_(pass.backend), group_(pass.tensor_group), scope_(pass.workspace.scratch), rows_(own.rows) {}

  int size() const { return group_.size(); }
  /// The rows of the rank that is `hops` before this one.
  Range rows_of(int hops) const { return {before(hops) * rows_, rows_}; }

  void pass_on(const Tensor& sent, const Tensor& received) {
    hop_ = group_.exchange(backend_, std::array{Message{sent, before(size() - 1)}},
                           std::array{Message{received, before(1)}});
  }
  void wait() { group_.wait(backend_, hop_); }

 private:
  int before(int hops) const { return (group_.rank() + size() - hops) % size(); }

  Backend& backend_;
  Communicator& group_;
  Arena::Scope scope_;
  int64_t rows_;
  Ticket hop_;
};

/// Two tensors to use in turn, of which a small ring needs fewer.
std::array<Tensor, 2> spares(Pass& pass, const Tensor& own) {
  std::array<Tensor, 2> tensors;
  for (int i = 0; i < std::min(pass.tensor_group.size() - 1, 2); ++i)
    tensors[i] = pass.workspace.scratch.take_like(own);
  return tensors;
}

Tensor room_for_all(Pass& pass, const Tensor& own, Arena& arena) {
  const int ranks = pass.tensor_group.size();
  return ranks == 1 ? own : arena.take(own.dtype, own.rows * ranks, own.cols);
}

}  // namespace

Tensor for_each_ranks_rows(Pass& pass, const Tensor& own, Arena& arena, FunctionRef<void(Range, const Tensor&)> use) {
  const Tensor all = room_for_all(pass, own, arena);
  Ring ring(pass, own);
  if (ring.size() > 1) pass.copy_into(all.row_range(ring.rows_of(0)), own);
  for (int hop = 0; hop < ring.size(); ++hop) {
    const Tensor held = all.row_range(ring.rows_of(hop));
    const bool passes_on = hop + 1 < ring.size();
    if (passes_on) ring.pass_on(held, all.row_range(ring.rows_of(hop + 1)));
    use(ring.rows_of(hop), held);
    if (passes_on) ring.wait();
  }
  return all;
}

void sum_to_own_rows(Pass& pass, const Tensor& own, FunctionRef<void(Range, const Tensor&)> compute) {
  Ring ring(pass, own);
  const std::array leaving = spares(pass, own);
  const Tensor earlier = ring.size() > 1 ? pass.workspace.scratch.take_like(own) : Tensor{};
  for (int hop = 0; hop < ring.size(); ++hop) {
    const bool home = hop + 1 == ring.size();
    const Tensor& sum = home ? own : leaving[hop % 2];
    compute(ring.rows_of(hop + 1), sum);
    if (hop > 0) {
      ring.wait();
      launch(pass.backend, AddResidual{.branch = sum, .residual = earlier, .output = sum});
    }
    if (!home) ring.pass_on(sum, earlier);
  }
}

Tensor gather_rows(Pass& pass, const Tensor& own, FunctionRef<void()> meanwhile) {
  Communicator& group = pass.tensor_group;
  const Tensor all = room_for_all(pass, own, pass.workspace.scratch);
  const Ticket gathered = group.all_gather(pass.backend, own, all);
  meanwhile();
  group.wait(pass.backend, gathered);
  return all;
}

}  // namespace megatrain
