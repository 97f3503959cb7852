#pragma once

#include <vector>

#include "core/range.hpp"

namespace megatrain {

/// What follows a forward pass.
enum class Backward : uint8_t {
  none,
  whole,  ///< 1F1B, which is the interleaved schedule if there are several chunks
  split   ///< zero-bubble (ZB-H1): weight gradients are put off, to fill what would be idle time
};

/// The model is cut into `ranks * chunks` stages, and stage s is chunk `s / ranks` of rank `s % ranks`.
struct PipelineShape {
  int ranks = 1;
  int chunks = 1;  ///< 1 if there is one rank
  Backward backward = Backward::whole;

  int stages() const { return ranks * chunks; }
  int stage(int rank, int chunk) const { return chunk * ranks + rank; }
  /// Micro-batches that pass a chunk together. A count that is no multiple of it leaves more idle time.
  int round() const { return chunks > 1 ? ranks : 1; }
  /// Forward passes that a rank makes before it alternates. With chunks, a second one in hand for each later rank lets
  /// messages travel beside the work.
  int passes_ahead(int rank) const { return (chunks - 1) * round() + (chunks > 1 ? 2 : 1) * (ranks - 1 - rank); }
};

/// One micro-batch's activations, or their gradients, on the way to a neighbouring stage.
struct Transfer {
  int micro_batch = 0;
  int from = 0, to = 0;  ///< stages
  int box = 0;           ///< the sender's outbox, or the receiver's inbox
};

enum class Work : uint8_t { forward, backward, backward_input, backward_weights, exchange };

constexpr int no_box = -1;

struct Action {
  Work work{};
  int micro_batch = 0, chunk = 0;
  int slot = 0;           ///< holds what the forward pass keeps, until the micro-batch's last action in this chunk
  int gradient_slot = 0;  ///< likewise for the backward pass
  int inbox = no_box;     ///< holds this action's input, for as long as the slot is taken
  int outbox = no_box;    ///< takes its output
  std::vector<Transfer> sends{}, receives{};  ///< of an exchange, which posts them together
};

/// One rank's part of a step.
struct ActionList {
  static constexpr int outboxes = 2;

  std::vector<Action> actions;
  int slots = 0, gradient_slots = 0, inboxes = 0;
};

/// A list for each rank. They finish even if every exchange blocks until its peers have posted theirs.
std::vector<ActionList> make_schedule(const PipelineShape& shape, int micro_batches);
/// Only this rank's.
ActionList make_schedule(const PipelineShape& shape, int micro_batches, int rank);

/// No count of micro-batches takes more slots or inboxes than this one.
constexpr int steady_micro_batches(const PipelineShape& shape) { return 4 * shape.ranks; }

}  // namespace megatrain
