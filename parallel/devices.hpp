#pragma once

#include "core/backend/stream_clock.hpp"
#include "parallel/process_grid.hpp"
#include "parallel/rank_device.hpp"

namespace megatrain {

/// This rank's back end, and the grid's communicators for its memory.
class Devices : Immovable {
 public:
  Devices(const ProcessGrid& grid, RankDevice device);
  Devices(const ProcessGrid& grid, DeviceChoice choice, const Notify& notify = {})
      : Devices(grid, RankDevice(grid.world, grid.node, choice, notify)) {}

  const ProcessGrid& grid() const { return grid_; }
  Backend& backend() const { return *device_.backend; }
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
  /// For how long all communicators have held the back end up so far.
  double communication_seconds() const { return communication_->seconds(); }
  /// One for the back end's stream.
  std::unique_ptr<StreamClock> make_clock() const;

  DeviceChoice chosen() const { return device_.is_gpu() ? DeviceChoice::cuda : DeviceChoice::cpu; }
  const RankDevice& device() const { return device_; }

 private:
  const ProcessGrid& grid_;
  int64_t data_bytes_sent_ = 0;
  RankDevice device_;
  std::unique_ptr<StreamClock> communication_;
  std::unique_ptr<Communicator> world_, tensor_, pipeline_, data_;
  std::unique_ptr<Communicator> shards_, replicas_;  ///< null if they are all the data ranks
};

}  // namespace megatrain
