#include "parallel/pipeline/replay.hpp"

#include <optional>

#include "core/error.hpp"

namespace megatrain {
namespace {

bool same(const Transfer& a, const Transfer& b) {
  return a.micro_batch == b.micro_batch && a.from == b.from && a.to == b.to;
}

struct Box {
  Transfer contents{-1};
  double ready = 0;  ///< when the last exchange that used it ended
};

struct Slot {
  int micro_batch = -1, chunk = 0;
  std::vector<std::pair<int, Transfer>> inputs{};  ///< with their inboxes
};

struct Rank {
  std::span<const Action> left;
  std::vector<Slot> slots;
  std::vector<int> gradient_slots;  ///< the slot whose gradients each holds
  std::vector<Box> inboxes, outboxes;
  double computed = 0, exchanged = 0;  ///< when its latest action of each kind ended

  // Of the exchange that it is in, if any.
  std::optional<double> posted{};
  std::vector<Transfer> sends{}, receives{};  ///< those that no peer has met yet
};

class Replay {
 public:
  Replay(const PipelineShape& shape, std::span<const ActionList> lists, std::span<const StageTimes> stages)
      : shape_(shape), stages_(stages) {
    for (const ActionList& list : lists) {
      ranks_.push_back({list.actions, std::vector<Slot>(list.slots), std::vector<int>(list.gradient_slots),
                        std::vector<Box>(list.inboxes), std::vector<Box>(ActionList::outboxes)});
    }
  }

  double run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < shape_.ranks; ++rank) {
        while (advance(rank)) moved = true;
      }
    }
    double end = 0;
    for (int rank = 0; rank < shape_.ranks; ++rank) {
      if (!ranks_[rank].left.empty())
        throw Failure("deadlock: rank {} waits with {} actions left", rank, ranks_[rank].left.size());
      end = std::max({end, ranks_[rank].computed, ranks_[rank].exchanged});
    }
    return end;
  }

 private:
  bool advance(int number) {
    Rank& rank = ranks_[number];
    if (rank.left.empty()) return false;
    const Action& action = rank.left.front();
    if (action.work != Work::exchange) {
      compute(rank, action, shape_.stage(number, action.chunk));
    } else if (!rank.posted) {
      post(rank, action);
      return true;
    } else if (rank.sends.empty() && rank.receives.empty()) {
      for (const Transfer& send : action.sends) rank.outboxes.at(send.box).ready = rank.exchanged;
      for (const Transfer& receive : action.receives) rank.inboxes.at(receive.box) = {receive, rank.exchanged};
      rank.posted.reset();
    } else {
      return false;
    }
    rank.left = rank.left.subspan(1);
    return true;
  }

  void post(Rank& rank, const Action& action) {
    rank.posted = rank.exchanged = std::max(rank.computed, rank.exchanged);
    rank.sends = action.sends;
    rank.receives = action.receives;
    for (const Transfer& send : action.sends) meet(rank, ranks_[send.to % shape_.ranks]);
    for (const Transfer& receive : action.receives) meet(ranks_[receive.from % shape_.ranks], rank);
  }

  /// Messages carry no tag, so the first send to a rank meets its first receive from the sender.
  void meet(Rank& sender, Rank& receiver) {
    const auto send = std::ranges::find(sender.sends, &receiver, [&](auto& t) { return &ranks_[t.to % shape_.ranks]; });
    const auto receive =
        std::ranges::find(receiver.receives, &sender, [&](auto& t) { return &ranks_[t.from % shape_.ranks]; });
    if (send == sender.sends.end() || receive == receiver.receives.end()) return;
    if (!same(*send, *receive) || !same(*send, sender.outboxes.at(send->box).contents))
      throw Failure("stage {} gets the wrong message for micro-batch {}", receive->to, receive->micro_batch);
    const double end = std::max(sender.posted.value_or(0), receiver.posted.value_or(0)) + stages_[send->from].message;
    for (Rank* rank : {&sender, &receiver}) rank->exchanged = std::max(rank->exchanged, end);
    sender.sends.erase(send);
    receiver.receives.erase(receive);
  }

  void compute(Rank& rank, const Action& action, int stage) const {
    const Work work = action.work;
    const int direction = work == Work::forward ? 1 : -1;
    const auto joins = [&](int other) {
      return work != Work::backward_weights && other >= 0 && other < shape_.stages();
    };
    Slot& slot = rank.slots.at(action.slot);
    if (work == Work::forward) slot = {action.micro_batch, action.chunk};
    if (work == Work::backward || work == Work::backward_input)
      rank.gradient_slots.at(action.gradient_slot) = action.slot;
    if (joins(stage - direction)) {
      slot.inputs.emplace_back(action.inbox, Transfer{action.micro_batch, stage - direction, stage});
      rank.computed = std::max(rank.computed, rank.inboxes.at(action.inbox).ready);
    }
    const auto is_there = [&](const auto& input) { return same(rank.inboxes[input.first].contents, input.second); };
    if (slot.micro_batch != action.micro_batch || slot.chunk != action.chunk ||
        (work != Work::forward && rank.gradient_slots.at(action.gradient_slot) != action.slot) ||
        !std::ranges::all_of(slot.inputs, is_there))
      throw Failure("stage {} lacks the data of micro-batch {}", stage, action.micro_batch);

    const StageTimes& times = stages_[stage];
    if (work == Work::forward) rank.computed += times.forward;
    if (work == Work::backward || work == Work::backward_input) rank.computed += times.backward_input;
    if (work == Work::backward || work == Work::backward_weights) rank.computed += times.backward_weights;
    if (!joins(stage + direction)) return;
    Box& outbox = rank.outboxes.at(action.outbox);
    rank.computed = std::max(rank.computed, outbox.ready);
    outbox.contents = {action.micro_batch, stage, stage + direction};
  }

  PipelineShape shape_;
  std::span<const StageTimes> stages_;
  std::vector<Rank> ranks_;
};

}  // namespace

double replay(const PipelineShape& shape, std::span<const ActionList> lists, std::span<const StageTimes> stages) {
  return Replay(shape, lists, stages).run();
}

}  // namespace megatrain
