#pragma once

#include "core/communicator.hpp"

namespace megatrain {

/// Adds to `sent` the bytes that this rank must send to others for each call: a message's size, and for a collective
/// what a ring moves, which is the least that any method does.
class CountingCommunicator final : public Communicator {
 public:
  CountingCommunicator(std::unique_ptr<Communicator> inner, int64_t& sent)
      : Communicator(inner->rank(), inner->size()), inner_(std::move(inner)), sent_(sent) {}

  Ticket all_reduce(Stream& stream, const Tensor& data) override {
    sent_ += 2 * others_parts(data);
    return inner_->all_reduce(stream, data);
  }
  Ticket reduce_scatter(Stream& stream, const Tensor& whole, const Tensor& part) override {
    sent_ += others_parts(whole);
    return inner_->reduce_scatter(stream, whole, part);
  }
  Ticket all_gather(Stream& stream, const Tensor& part, const Tensor& whole) override {
    sent_ += others_parts(whole);
    return inner_->all_gather(stream, part, whole);
  }
  Ticket exchange(Stream& stream, std::span<const Message> sends, std::span<const Message> receives) override {
    for (const auto& [data, peer] : sends) sent_ += peer == rank() ? 0 : data.bytes();
    return inner_->exchange(stream, sends, receives);
  }
  void wait(Stream& stream, Ticket ticket) override { inner_->wait(stream, ticket); }
  void poll() override { inner_->poll(); }

 private:
  int64_t others_parts(const Tensor& whole) const { return whole.bytes() * (size() - 1) / size(); }

  std::unique_ptr<Communicator> inner_;
  int64_t& sent_;
};

}  // namespace megatrain
