#pragma once

#include <functional>

#include "core/communicator.hpp"
#include "core/cuda/gpu.hpp"

struct CUstream_st;

namespace megatrain {

/// Takes a sentence for the person who runs the program.
using Notify = std::function<void(const std::string&)>;

/// Runs a wait for the GPU, which keeps a core busy and so must not be taken for work.
using AroundWait = std::function<void(FunctionRef<void()> wait)>;

/// Makes `gpu` the calling thread's. Throws a Failure if it cannot be used.
std::unique_ptr<Backend> make_cuda_backend(
    const Gpu& gpu, Notify notify = {}, AroundWait around_wait = [](FunctionRef<void()> wait) { wait(); });

/// A stream for work that depends on other ranks, and runs beside the back end's own.
class SideStream : Immovable {
 public:
  virtual ~SideStream() = default;

  virtual CUstream_st* handle() const = 0;
  /// Work queued here from now on begins after what `stream` has now.
  virtual void follow(Stream& stream) = 0;
  /// Names the work queued here so far.
  virtual Ticket mark() = 0;
  /// Work queued on `stream` from now on begins after the work that `ticket` names.
  virtual void hold_back(Stream& stream, Ticket ticket) = 0;
  /// The host calls `check` whenever it waits for the GPU. It throws if this stream's work will never end.
  virtual void watch(std::function<void()> check) = 0;
};

/// `backend` is a CUDA one, and outlives the result.
std::unique_ptr<SideStream> make_side_stream(Backend& backend);

}  // namespace megatrain
