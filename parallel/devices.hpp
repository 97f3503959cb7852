#pragma once

#include <memory>

#include "core/cuda/cuda_backend.hpp"
#include "parallel/process_grid.hpp"

namespace megatrain {

enum class DeviceChoice : uint8_t { automatic, cpu, cuda };

/// This rank's back end, and the grid's communicators for its memory. All ranks get the same kind.
class Devices : Immovable {
 public:
  /// If `cuda` is asked for and any rank cannot have it, all ranks throw an InputError.
  Devices(const ProcessGrid& grid, DeviceChoice choice, const Notify& notify = {});

  const ProcessGrid& grid() const { return grid_; }
  Backend& backend() const { return *backend_; }
  Communicator& world() const { return *world_; }
  Communicator& tensor() const { return *tensor_; }
  Communicator& pipeline() const { return *pipeline_; }
  Communicator& data() const { return *data_; }
  Communicator& shards() const { return shards_ ? *shards_ : data(); }
  Communicator& replicas() const { return replicas_ ? *replicas_ : data(); }
  /// One for another group, which must outlive it.
  std::unique_ptr<Communicator> connect(const Group& group) const;
  /// What this rank has sent to other data ranks so far.
  int64_t data_bytes_sent() const { return data_bytes_sent_; }

  DeviceChoice chosen() const { return backend_->device() == Device::cuda ? DeviceChoice::cuda : DeviceChoice::cpu; }
  /// Why `automatic` chose as it did, as a clause. It is empty where the device was named.
  const std::string& reason() const { return reason_; }
  /// The fastest precision that every rank's hardware has.
  DType best_precision() const { return best_precision_; }

 private:
  /// Gives every rank a CUDA back end, or gives none and returns the obstacle.
  std::string open_gpus(const ProcessGrid& grid, const Notify& notify);

  const ProcessGrid& grid_;
  int64_t data_bytes_sent_ = 0;
  std::string reason_;
  DType best_precision_ = DType::fp32;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Communicator> world_, tensor_, pipeline_, data_;
  std::unique_ptr<Communicator> shards_, replicas_;  ///< null if they are all the data ranks
};

}  // namespace megatrain
