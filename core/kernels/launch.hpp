#pragma once

#include "core/backend/backend.hpp"

namespace megatrain {

/// Queues a kernel. A kernel is a struct of its arguments, whose `run` has one body that is compiled for each device.
template <class Kernel>
void launch(Stream& stream, const Kernel& kernel) {
  switch (stream.device()) {
    case Device::dry: stream.rehearse(typeid(Kernel), &kernel); break;
    case Device::cpu: kernel.template run<Device::cpu>(stream); break;
    case Device::guarded: kernel.template run<Device::guarded>(stream); break;
    case Device::cuda:
      if constexpr (MEGATRAIN_WITH_CUDA) kernel.template run<Device::cuda>(stream);
      break;
  }
}

}  // namespace megatrain

#define DECLARE_KERNEL \
  template <Device>    \
  void run(Stream& stream) const
