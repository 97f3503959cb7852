#pragma once

#include <memory>

#include "core/communicator.hpp"
#include "parallel/process_grid.hpp"

namespace megatrain {

enum class DeviceChoice : uint8_t { automatic, cpu };

/// This rank's back end, and the grid's communicators for its memory. All ranks get the same kind.
class Devices : Immovable {
 public:
  Devices(const ProcessGrid& grid, DeviceChoice choice);

  Backend& backend() const { return *backend_; }
  Communicator& world() const { return *world_; }
  Communicator& tensor() const { return *tensor_; }
  Communicator& data() const { return *data_; }

  DeviceChoice chosen() const { return chosen_; }
  /// The fastest precision that every rank's hardware has.
  DType best_precision() const { return best_precision_; }

 private:
  std::unique_ptr<Communicator> connect(const Group& group) const;

  DeviceChoice chosen_ = DeviceChoice::cpu;
  DType best_precision_ = DType::fp32;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Communicator> world_, tensor_, data_;
};

}  // namespace megatrain
