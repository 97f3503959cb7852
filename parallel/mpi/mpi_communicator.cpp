#include "parallel/mpi/mpi_communicator.hpp"

#include <array>
#include <cstring>

#include "core/backend/profile.hpp"
#include "core/cpu/guarded_backend.hpp"
#include "core/half.hpp"
#include "parallel/mpi/halving.hpp"

namespace megatrain {
namespace {

template <class T>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
void add_halves(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  const auto* terms = static_cast<const T*>(in);
  auto* sums = static_cast<T*>(in_out);
  for (int i = 0; i < *count; ++i) narrow(widen(terms[i]) + widen(sums[i]), sums[i]);
}

class SumOperation : Immovable {
 public:
  explicit SumOperation(MPI_User_function* function) {
    check_mpi(MPI_Op_create(function, 1, &handle_), "MPI_Op_create");
  }
  ~SumOperation() { MPI_Op_free(&handle_); }
  MPI_Op handle() const { return handle_; }

 private:
  MPI_Op handle_ = MPI_OP_NULL;
};

MPI_Datatype type_of(const Tensor& tensor) {
  switch (tensor.dtype) {
    case DType::fp32: return MPI_FLOAT;
    case DType::fp64: return MPI_DOUBLE;
    case DType::bf16:
    case DType::fp16: return MPI_UINT16_T;
    case DType::int32: return MPI_INT32_T;
    case DType::int64: return MPI_INT64_T;
    case DType::byte: break;
  }
  return MPI_BYTE;
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(const Group& group, int most_elements)
      : Communicator(group.rank(), group.size()),
        group_(group),
        comm_(group.handle()),
        most_elements_(most_elements),
        halving_(group, most_elements) {}

  Ticket all_reduce(Stream& stream, const Tensor& data) override {
    return start(stream, "an all-reduce", [&](Pending& pending) {
      if (is_small(data)) {
        check_mpi(MPI_Iallreduce(MPI_IN_PLACE, data.data, static_cast<int>(data.size()), type_of(data), sum_of(data),
                                 comm_, pending.add()),
                  "MPI_Iallreduce");
        return;
      }
      const Waiting waiting(group_, pending.name);
      halving_.reduce_scatter(data, type_of(data), sum_of(data));
      halving_.all_gather(data, type_of(data));
    });
  }

  Ticket reduce_scatter(Stream& stream, const Tensor& whole, const Tensor& part) override {
    return start(stream, "a reduce-scatter", [&](Pending& pending) {
      if (is_small(whole)) {
        pending.move = {whole.data, part};  // MPI leaves each rank's part at the start of the buffer
        check_mpi(MPI_Ireduce_scatter_block(MPI_IN_PLACE, whole.data, static_cast<int>(part.size()), type_of(part),
                                            sum_of(part), comm_, pending.add()),
                  "MPI_Ireduce_scatter_block");
        return;
      }
      const Waiting waiting(group_, pending.name);
      halving_.reduce_scatter(whole, type_of(whole), sum_of(whole));
      move(own_part(whole).data, part);
    });
  }

  Ticket all_gather(Stream& stream, const Tensor& part, const Tensor& whole) override {
    return start(stream, "an all-gather", [&](Pending& pending) {
      move(part.data, own_part(whole));
      if (is_small(whole)) {
        check_mpi(MPI_Iallgather(MPI_IN_PLACE, 0, type_of(part), whole.data, static_cast<int>(part.size()),
                                 type_of(part), comm_, pending.add()),
                  "MPI_Iallgather");
        return;
      }
      const Waiting waiting(group_, pending.name);
      halving_.all_gather(whole, type_of(whole));
    });
  }

  /// Sends are never buffered, as NCCL's are not, so an order that works here works there.
  Ticket exchange(Stream& stream, std::span<const Message> sends, std::span<const Message> receives) override {
    return start(stream, "an exchange with neighbours", [&](Pending& pending) {
      for (const Message& in : receives) {
        in_pieces(in.data, [&](void* piece, int count) {
          check_mpi(MPI_Irecv(piece, count, type_of(in.data), in.peer, 0, comm_, pending.add()), "MPI_Irecv");
        });
      }
      for (const Message& out : sends) {
        in_pieces(out.data, [&](void* piece, int count) {
          check_mpi(MPI_Issend(piece, count, type_of(out.data), out.peer, 0, comm_, pending.add()), "MPI_Issend");
        });
      }
    });
  }

  void wait(Stream& stream, Ticket ticket) override {
    const Profile::Scope scope(stream.profile(), "communication");
    while (finished_ < ticket.number) {
      auto& requests = oldest().requests;
      const Waiting waiting(group_, oldest().name);
      check_mpi(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
      finish_oldest();
    }
  }

  void poll() override {
    while (finished_ < started_) {
      auto& requests = oldest().requests;
      int done = 0;
      check_mpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE),
                "MPI_Testall");
      if (done == 0) return;
      finish_oldest();
    }
  }

 private:
  struct Pending {
    const char* name = nullptr;
    std::vector<MPI_Request> requests;
    struct {
      void* from = nullptr;
      Tensor to;
    } move;

    MPI_Request* add() { return &requests.emplace_back(MPI_REQUEST_NULL); }
  };

  template <class Post>
  Ticket start(Stream& stream, const char* name, const Post& post) {
    wait(stream, {started_ + 1 - std::ssize(pending_)});
    const Profile::Scope scope(stream.profile(), "communication");
    const DeviceAccess access(stream);
    Pending& pending = pending_[started_ % std::ssize(pending_)];
    pending.name = name;
    post(pending);
    const Ticket ticket{++started_};
    if (stream.device() == Device::guarded) wait(stream, ticket);  // while MPI can still reach the memory
    return ticket;
  }

  Pending& oldest() { return pending_[finished_ % std::ssize(pending_)]; }

  void finish_oldest() {
    Pending& pending = oldest();
    move(pending.move.from, pending.move.to);
    pending.requests.clear();
    pending.move = {};
    ++finished_;
  }

  static void move(const void* from, const Tensor& to) {
    if (from != to.data) std::memcpy(to.data, from, to.bytes());
  }

  Tensor own_part(const Tensor& whole) const { return whole.elements(Range{0, whole.size()}.part(rank(), size())); }

  /// Whether waiting for the peers would cost more than MPI's own collective wastes.
  bool is_small(const Tensor& whole) const {
    return whole.size() <= std::min<int64_t>(most_elements_, 1 << 16) && size() <= 16;
  }

  template <class Post>
  void in_pieces(const Tensor& data, const Post& post) const {
    for (int64_t first = 0; first < data.size(); first += most_elements_)
      post(data.elements({first, 0}).data, static_cast<int>(std::min(most_elements_, data.size() - first)));
  }

  MPI_Op sum_of(const Tensor& tensor) const {
    return tensor.dtype == DType::bf16   ? bf16_sum_.handle()
           : tensor.dtype == DType::fp16 ? fp16_sum_.handle()
                                         : MPI_SUM;
  }

  const Group& group_;
  MPI_Comm comm_;
  int64_t most_elements_;
  Halving halving_;
  SumOperation bf16_sum_{add_halves<Bf16>};
  SumOperation fp16_sum_{add_halves<Fp16>};
  std::array<Pending, 4> pending_;  ///< few, as MPI takes temporary memory for each
  int64_t started_ = 0;
  int64_t finished_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator(const Group& group, int most_elements) {
  return std::make_unique<MpiCommunicator>(group, most_elements);
}

}  // namespace megatrain
