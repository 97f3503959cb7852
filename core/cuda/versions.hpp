#pragma once

#include <string>

namespace megatrain {

/// Such as "driver for CUDA 13.0, runtime 13.0, cuBLASLt 13.1.0, cuDNN 9.19.0, no NCCL", of what this process can load.
std::string gpu_library_versions();

}  // namespace megatrain
