#include "parallel/nccl/nccl_library.hpp"

#include "core/error.hpp"
#include "parallel/nccl/nccl_communicator.hpp"

namespace megatrain {

NcclLibrary NcclLibrary::load() {
  const SharedLibrary library("nccl", NCCL_MAJOR);
  NcclLibrary table;
  NCCL_FUNCTIONS(LOAD_LIBRARY_FUNCTION)
  return table;
}

void NcclLibrary::check(ncclResult_t status, const char* call) const {
  if (status == ncclSuccess) return;
  const std::string_view detail = ncclGetLastError(nullptr);  // it is the process's, not a communicator's
  throw Failure("{} failed: {}{}{}", call, ncclGetErrorString(status), detail.empty() ? "" : ": ", detail);
}

void require_nccl() { NcclLibrary::load(); }

}  // namespace megatrain
