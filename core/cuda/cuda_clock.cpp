#include "core/cuda/cuda_clock.hpp"

#include <list>

#include "core/cuda/runtime.hpp"

namespace megatrain {
namespace {

/// A step can have thousands of stretches. Each is read once the GPU has passed it, and its events serve again.
class CudaClock final : public StreamClock {
 public:
  explicit CudaClock(cudaStream_t stream) : stream_(stream) {}

  void start() override {
    if (spare_.empty()) read_passed();
    if (spare_.empty()) spare_.emplace_back();
    check_cuda(cudaEventRecord(spare_.front().begin.get(), stream_), "cudaEventRecord");
  }

  void stop() override {
    check_cuda(cudaEventRecord(spare_.front().end.get(), stream_), "cudaEventRecord");
    queued_.splice(queued_.end(), spare_, spare_.begin());
  }

  double seconds() override {
    read_passed();
    return seconds_;
  }

 private:
  struct Stretch {
    CudaEvent begin = make_cuda_event(Timing::on), end = make_cuda_event(Timing::on);
  };

  void read_passed() {
    while (!queued_.empty() && has_passed(queued_.front().end.get())) {
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, queued_.front().begin.get(), queued_.front().end.get()),
                 "cudaEventElapsedTime");
      seconds_ += static_cast<double>(milliseconds) / 1000;
      spare_.splice(spare_.end(), queued_, queued_.begin());
    }
  }

  cudaStream_t stream_;
  std::list<Stretch> queued_, spare_;  ///< the first spare one is the open one
  double seconds_ = 0;
};

}  // namespace

std::unique_ptr<StreamClock> make_cuda_clock(Stream& stream) { return std::make_unique<CudaClock>(handle_of(stream)); }

}  // namespace megatrain
