#include "parallel/replica.hpp"

namespace megatrain {

Replica::Replica(const Devices& devices, const ReplicaConfig& config, const MemoryPlan& memory)
    : devices_(devices),
      config_(config),
      share_(config_, devices.grid().place),
      tied_ranks_(devices.grid().pipeline.split(share_.has_tied_table() ? 0 : 1 + devices.pipeline().rank())),
      tied_(devices.connect(tied_ranks_)),
      parameters_(share_.make_parameters(devices.backend(), links())),
      interpreter_(devices.backend(), config_, share_, parameters_, links(), memory.activations) {}

void Replica::evaluate(const MicroBatches& batches, const Tensor& loss_sum) {
  interpreter_.run(batches.staged(), loss_sum, std::nullopt);
  parameters_.settle();
}

void Replica::compute_gradients(const MicroBatches& batches, const Tensor& loss_sum, float gradient_scale,
                                Summed summed) {
  parameters_.begin_step(std::ssize(batches.staged()), summed);
  interpreter_.run(batches.staged(), loss_sum, gradient_scale);
  parameters_.finish_reduction();
}

}  // namespace megatrain
