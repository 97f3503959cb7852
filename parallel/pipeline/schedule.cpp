#include "parallel/pipeline/schedule.hpp"

#include <array>
#include <map>
#include <set>

namespace megatrain {
namespace {

/// A computation, and when it ends if a forward pass and each half of a backward pass take one tick.
struct Task {
  Work work;
  int micro_batch, stage;
  int end = 0;

  int direction() const { return work == Work::forward ? 1 : -1; }
  /// The stage `steps` further along its way, or -1 if no message joins them.
  int neighbour(const PipelineShape& shape, int steps) const {
    const int other = stage + steps * direction();
    return work != Work::backward_weights && other < shape.stages() ? other : -1;
  }
};

/// A rank runs ahead by some forward passes, and then alternates. `micro_batches` is a whole number of rounds.
std::vector<Task> order_tasks(const PipelineShape& shape, int rank, int micro_batches) {
  const int round = shape.round();
  const auto nth = [&](Work work, int n) {
    const int chunk = n / round % shape.chunks;
    return Task{work, n / (round * shape.chunks) * round + n % round,
                shape.stage(rank, work == Work::forward ? chunk : shape.chunks - 1 - chunk)};
  };
  const int ahead = shape.passes_ahead(rank);
  const Range all{0, int64_t{micro_batches} * shape.chunks};
  std::vector<Task> tasks;
  const auto add = [&](Work work, int n) {
    if (n >= 0 && n < all.count) tasks.push_back(nth(work, n));
  };
  for (int n = 0; n < all.count + ahead + rank; ++n) {
    add(Work::forward, n);
    if (shape.backward == Backward::whole) add(Work::backward, n - ahead);
    if (shape.backward != Backward::split) continue;
    add(Work::backward_input, n - ahead);
    add(Work::backward_weights, n - ahead - rank);
  }
  return tasks;
}

using Timetable = std::vector<std::vector<Task>>;  ///< a row a rank

/// Starts each task as soon as its rank is free and its input is made. Idle micro-batches fill up the last round.
Timetable time_tasks(const PipelineShape& shape, int micro_batches) {
  const auto filled = static_cast<int>(round_up(micro_batches, shape.round()));
  Timetable ranks(shape.ranks);
  for (int rank = 0; rank < shape.ranks; ++rank) ranks[rank] = order_tasks(shape, rank, filled);

  std::vector<std::array<int, 2>> ends(static_cast<size_t>(shape.stages()) * filled);  // 0 until it is known
  const auto end_of = [&](const Task& task, int stage) -> int& {
    return ends[static_cast<size_t>(stage) * filled + task.micro_batch][task.work == Work::forward ? 0 : 1];
  };
  std::vector<size_t> done(ranks.size());
  for (bool moved = true; moved;) {
    moved = false;
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      for (size_t& next = done[rank]; next < ranks[rank].size(); ++next, moved = true) {
        Task& task = ranks[rank][next];
        const int source = task.neighbour(shape, -1);
        if (source >= 0 && end_of(task, source) == 0) break;
        task.end = std::max(source >= 0 ? end_of(task, source) : 0, next > 0 ? ranks[rank][next - 1].end : 0) +
                   (task.work == Work::backward ? 2 : 1);
        if (task.work != Work::backward_weights) end_of(task, task.stage) = task.end;
      }
    }
  }
  return ranks;
}

/// Numbers that are taken and given back.
class Pool {
 public:
  int take() {
    if (free_.empty()) return size_++;
    const int number = free_.back();
    free_.pop_back();
    return number;
  }
  void give_back(int number) {
    if (number != no_box) free_.push_back(number);
  }
  int size() const { return size_; }

 private:
  std::vector<int> free_;
  int size_ = 0;
};

/// Gives each action its slot and boxes.
void assign_memory(const PipelineShape& shape, int micro_batches, ActionList& list) {
  struct Held {
    int slot = 0, gradient_slot = no_box;
    std::array<int, 2> inboxes{no_box, no_box};  ///< of activations and of gradients
  };
  std::vector<Held> held(static_cast<size_t>(micro_batches) * shape.chunks);
  const auto held_by = [&](int micro_batch, int chunk) -> Held& { return held[micro_batch * shape.chunks + chunk]; };
  const Work last = shape.backward == Backward::none    ? Work::forward
                    : shape.backward == Backward::whole ? Work::backward
                                                        : Work::backward_weights;
  Pool slots, gradient_slots, inboxes;
  int sent = 0;
  for (size_t i = 0; i < list.actions.size(); ++i) {
    Action& action = list.actions[i];
    for (Transfer& send : action.sends) list.actions[i - 1].outbox = send.box = sent++ % ActionList::outboxes;
    for (Transfer& in : action.receives)
      held_by(in.micro_batch, in.to / shape.ranks).inboxes[in.to > in.from ? 0 : 1] = in.box = inboxes.take();
    if (action.work == Work::exchange) continue;

    Held& own = held_by(action.micro_batch, action.chunk);
    if (action.work == Work::forward) own.slot = slots.take();
    if (action.work == Work::backward || action.work == Work::backward_input) own.gradient_slot = gradient_slots.take();
    action.slot = own.slot;
    action.gradient_slot = own.gradient_slot;
    if (action.work != Work::backward_weights) action.inbox = own.inboxes[action.work == Work::forward ? 0 : 1];
    if (action.work != last) continue;
    slots.give_back(own.slot);
    gradient_slots.give_back(own.gradient_slot);
    for (const int box : own.inboxes) inboxes.give_back(box);
  }
  list.slots = slots.size();
  list.gradient_slots = gradient_slots.size();
  list.inboxes = inboxes.size();
}

/// Both ends post a message at the tick when it is made, after the tasks that have ended by then and before any that is
/// still running. So all ranks follow one order of events, and none can wait for another in a circle.
ActionList list_actions(const PipelineShape& shape, int micro_batches, const Timetable& tasks, int rank) {
  std::map<int, Action> timeline;  // by half-ticks
  const auto exchange = [&](int tick) -> Action& {
    return timeline.try_emplace(2 * tick + 1, Action{Work::exchange}).first->second;
  };
  for (const int maker : std::set{(rank + shape.ranks - 1) % shape.ranks, rank, (rank + 1) % shape.ranks}) {
    for (const Task& task : tasks[maker]) {
      if (task.micro_batch >= micro_batches) continue;
      if (maker == rank) timeline[2 * task.end] = {task.work, task.micro_batch, task.stage / shape.ranks};
      const Transfer output{task.micro_batch, task.stage, task.neighbour(shape, 1)};
      if (output.to < 0) continue;
      if (maker == rank) exchange(task.end).sends.push_back(output);
      if (output.to % shape.ranks == rank) exchange(task.end).receives.push_back(output);
    }
  }
  ActionList list;
  list.actions.reserve(timeline.size());
  for (auto& [time, action] : timeline) list.actions.push_back(std::move(action));
  assign_memory(shape, micro_batches, list);
  return list;
}

}  // namespace

ActionList make_schedule(const PipelineShape& shape, int micro_batches, int rank) {
  return list_actions(shape, micro_batches, time_tasks(shape, micro_batches), rank);
}

std::vector<ActionList> make_schedule(const PipelineShape& shape, int micro_batches) {
  const Timetable tasks = time_tasks(shape, micro_batches);
  std::vector<ActionList> lists(shape.ranks);
  for (int rank = 0; rank < shape.ranks; ++rank) lists[rank] = list_actions(shape, micro_batches, tasks, rank);
  return lists;
}

}  // namespace megatrain
