#include "parallel/nccl/nccl_communicator.hpp"

#include "parallel/nccl/nccl_library.hpp"

namespace megatrain {
namespace {

ncclDataType_t type_of(const Tensor& tensor) {
  switch (tensor.dtype) {
    case DType::fp32: return ncclFloat32;
    case DType::fp64: return ncclFloat64;
    case DType::bf16: return ncclBfloat16;
    case DType::fp16: return ncclFloat16;
    case DType::int32: return ncclInt32;
    case DType::int64: return ncclInt64;
    case DType::byte: break;
  }
  return ncclUint8;
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Group& group, const NcclLibrary& nccl, std::unique_ptr<SideStream> side)
      : Communicator(group.rank(), group.size()), group_(group), nccl_(nccl), side_(std::move(side)) {
    // The id holds the address at which its maker awaits the others, so nobody has to name a host or a port.
    ncclUniqueId id{};
    group.on_root([&] { nccl_.check(nccl_.ncclGetUniqueId(&id), "ncclGetUniqueId"); });
    group.broadcast(id);
    const Waiting waiting(group, "the NCCL start-up");
    nccl_.check(nccl_.ncclCommInitRank(&comm_, size(), id, rank()), "ncclCommInitRank");
    side_->watch([this] { poll(); });
  }

  ~NcclCommunicator() override {
    // This waits for started collectives, and even ncclCommAbort can wait behind another communicator's. An error
    // ends the process, which frees everything.
    if (std::uncaught_exceptions() == 0) nccl_.ncclCommDestroy(comm_);
  }

  Ticket all_reduce(Stream& stream, const Tensor& data) override {
    return start(stream, "ncclAllReduce", [&](cudaStream_t side) {
      return nccl_.ncclAllReduce(data.data, data.data, data.size(), type_of(data), ncclSum, comm_, side);
    });
  }

  Ticket reduce_scatter(Stream& stream, const Tensor& whole, const Tensor& part) override {
    return start(stream, "ncclReduceScatter", [&](cudaStream_t side) {
      return nccl_.ncclReduceScatter(whole.data, part.data, part.size(), type_of(part), ncclSum, comm_, side);
    });
  }

  Ticket all_gather(Stream& stream, const Tensor& part, const Tensor& whole) override {
    return start(stream, "ncclAllGather", [&](cudaStream_t side) {
      return nccl_.ncclAllGather(part.data, whole.data, part.size(), type_of(part), comm_, side);
    });
  }

  Ticket exchange(Stream& stream, std::span<const Message> sends, std::span<const Message> receives) override {
    return start(stream, "ncclGroupEnd", [&](cudaStream_t side) {
      nccl_.check(nccl_.ncclGroupStart(), "ncclGroupStart");
      for (const auto& [data, peer] : sends) {
        nccl_.check(nccl_.ncclSend(data.data, data.size(), type_of(data), peer, comm_, side), "ncclSend");
      }
      for (const auto& [data, peer] : receives) {
        nccl_.check(nccl_.ncclRecv(data.data, data.size(), type_of(data), peer, comm_, side), "ncclRecv");
      }
      return nccl_.ncclGroupEnd();
    });
  }

  void wait(Stream& stream, Ticket ticket) override {
    if (ticket.number > 0) side_->hold_back(stream, ticket);
  }

  void poll() override {
    ncclResult_t state = ncclSuccess;
    nccl_.check(nccl_.ncclCommGetAsyncError(comm_, &state), "ncclCommGetAsyncError");
    if (state != ncclInProgress) nccl_.check(state, "A transfer between GPUs");
  }

 private:
  template <class Post>
  Ticket start(Stream& stream, const char* call, const Post& post) {
    poll();
    side_->follow(stream);
    const Waiting waiting(group_, "an NCCL call");  // the first of each kind spins until its peers have connected
    nccl_.check(post(side_->handle()), call);
    return side_->mark();
  }

  const Group& group_;
  NcclLibrary nccl_;
  std::unique_ptr<SideStream> side_;
  ncclComm_t comm_ = nullptr;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(const Group& group, Backend& backend) {
  return make_nccl_communicator(group, NcclLibrary::load(), make_side_stream(backend));
}

std::unique_ptr<Communicator> make_nccl_communicator(const Group& group, const NcclLibrary& nccl,
                                                     std::unique_ptr<SideStream> side) {
  return std::make_unique<NcclCommunicator>(group, nccl, std::move(side));
}

}  // namespace megatrain
