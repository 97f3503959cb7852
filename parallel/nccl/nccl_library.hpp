#pragma once

#include <nccl.h>

#include "core/cuda/shared_library.hpp"

namespace megatrain {

#define NCCL_FUNCTIONS(EACH)  \
  EACH(ncclAllGather)         \
  EACH(ncclAllReduce)         \
  EACH(ncclCommDestroy)       \
  EACH(ncclCommGetAsyncError) \
  EACH(ncclCommInitRank)      \
  EACH(ncclGetErrorString)    \
  EACH(ncclGetLastError)      \
  EACH(ncclGetUniqueId)       \
  EACH(ncclGroupEnd)          \
  EACH(ncclGroupStart)        \
  EACH(ncclRecv)              \
  EACH(ncclReduceScatter)     \
  EACH(ncclSend)

struct NcclLibrary {
  /// Throws a Failure if the library or one of these functions is missing.
  static NcclLibrary load();
  void check(ncclResult_t status, const char* call) const;

  NCCL_FUNCTIONS(LIBRARY_FUNCTION)
};

}  // namespace megatrain
