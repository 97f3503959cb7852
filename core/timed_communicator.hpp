#pragma once

#include "core/backend/stream_clock.hpp"
#include "core/communicator.hpp"

namespace megatrain {

/// Adds to `clock` the time for which communication holds the stream up. A GPU's stream is held only by a wait, and a
/// CPU's by every call, as the same thread moves the data.
class TimedCommunicator final : public Communicator {
 public:
  TimedCommunicator(std::unique_ptr<Communicator> inner, StreamClock& clock, Device device)
      : Communicator(inner->rank(), inner->size()),
        inner_(std::move(inner)),
        clock_(clock),
        on_host_(device != Device::cuda) {}

  Ticket all_reduce(Stream& stream, const Tensor& data) override {
    return started([&] { return inner_->all_reduce(stream, data); });
  }
  Ticket reduce_scatter(Stream& stream, const Tensor& whole, const Tensor& part) override {
    return started([&] { return inner_->reduce_scatter(stream, whole, part); });
  }
  Ticket all_gather(Stream& stream, const Tensor& part, const Tensor& whole) override {
    return started([&] { return inner_->all_gather(stream, part, whole); });
  }
  Ticket exchange(Stream& stream, std::span<const Message> sends, std::span<const Message> receives) override {
    return started([&] { return inner_->exchange(stream, sends, receives); });
  }
  void wait(Stream& stream, Ticket ticket) override {
    timed_if(ticket.number > awaited_, [&] { inner_->wait(stream, ticket); });
    awaited_ = std::max(awaited_, ticket.number);
  }
  void poll() override {
    timed_if(on_host_, [&] { inner_->poll(); });
  }

 private:
  void timed_if(bool may_hold_up, FunctionRef<void()> call) {
    if (may_hold_up) clock_.start();
    call();
    if (may_hold_up) clock_.stop();
  }

  Ticket started(FunctionRef<Ticket()> start) {
    Ticket ticket;
    timed_if(on_host_, [&] { ticket = start(); });
    return ticket;
  }

  std::unique_ptr<Communicator> inner_;
  StreamClock& clock_;
  bool on_host_;
  int64_t awaited_ = 0;  ///< waiting again for this ticket or an earlier one takes no time
};

}  // namespace megatrain
