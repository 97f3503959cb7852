#pragma once

#include <memory>

#include "core/cuda/cuda_backend.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

enum class DeviceChoice : uint8_t { automatic, cpu, cuda };

/// This rank's back end. All ranks get the same kind.
struct RankDevice {
  /// If `cuda` is asked for and any rank cannot have it, all ranks throw an InputError. `world` must outlive it.
  RankDevice(const Group& world, const Group& node, DeviceChoice choice, const Notify& notify = {});

  std::shared_ptr<Backend> backend;
  std::string reason;  ///< why `automatic` chose as it did, as a clause; empty where the device was named
  DType best_precision = DType::fp32;  ///< the fastest that every rank's hardware has

  bool is_gpu() const { return backend->device() == Device::cuda; }
};

}  // namespace megatrain
