#pragma once

#include <span>

#include "core/backend/backend.hpp"

namespace megatrain {

/// Names a started collective. The default one has already finished.
struct Ticket {
  int64_t number = 0;
};

struct Message {
  Tensor data;
  int peer = 0;
};

/// Collectives on back-end memory within one group of ranks, which must all start them in the same order.
/// Each begins after the work queued on `stream` and runs beside later work; its tensors are in use until `wait`.
/// Reductions are sums. A `part` is a `size()`th of `whole`, and may be this rank's own range of it.
class Communicator : Immovable {
 public:
  Communicator(int rank, int size) : rank_(rank), size_(size) {}
  virtual ~Communicator() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  virtual Ticket all_reduce(Stream& stream, const Tensor& data) = 0;
  virtual Ticket reduce_scatter(Stream& stream, const Tensor& whole, const Tensor& part) = 0;
  virtual Ticket all_gather(Stream& stream, const Tensor& part, const Tensor& whole) = 0;
  /// Posts all the sends and receives together, so that their order cannot deadlock.
  virtual Ticket exchange(Stream& stream, std::span<const Message> sends, std::span<const Message> receives) = 0;

  /// Later work on `stream` sees the result of this collective and of all started before it.
  virtual void wait(Stream& stream, Ticket ticket) = 0;
  /// Lets started collectives advance, and throws if one has failed.
  virtual void poll() = 0;

 private:
  int rank_;
  int size_;
};

/// A communicator that never reaches another rank: that of a group of one, or of a dry run on a group of any size.
class LocalCommunicator final : public Communicator {
 public:
  explicit LocalCommunicator(int rank = 0, int size = 1) : Communicator(rank, size) {}

  Ticket all_reduce(Stream&, const Tensor&) override { return {}; }
  Ticket reduce_scatter(Stream& stream, const Tensor& whole, const Tensor& part) override {
    return move(stream, whole, part);
  }
  Ticket all_gather(Stream& stream, const Tensor& part, const Tensor& whole) override {
    return move(stream, part, whole);
  }
  Ticket exchange(Stream& stream, std::span<const Message> sends, std::span<const Message> receives) override {
    for (size_t i = 0; i < std::min(sends.size(), receives.size()); ++i) move(stream, sends[i].data, receives[i].data);
    return {};
  }
  void wait(Stream&, Ticket) override {}
  void poll() override {}

 private:
  static Ticket move(Stream& stream, const Tensor& from, const Tensor& to) {
    if (from.data != to.data) stream.copy(from.data, to.data, from.bytes());
    return {};
  }
};

}  // namespace megatrain
