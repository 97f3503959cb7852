#pragma once

#include <vector>

#include "core/backend/memory.hpp"

namespace megatrain {

/// Something for each use of memory in running a schedule.
template <class T>
struct ActivationUses {
  T slots{}, gradient_slots{}, inboxes{}, outboxes{};  ///< see Action
  T block{}, scratch{};                                ///< see Workspace
  T host_slots{}, host_gradient_slots{};               ///< for what is offloaded
};

struct ArenaSizes {
  int64_t count = 0;
  int64_t bytes = 0;  ///< of each

  int64_t total() const { return count * bytes; }
};

struct ActivationPlan : ActivationUses<ArenaSizes> {
  int64_t device_bytes() const {
    return slots.total() + gradient_slots.total() + inboxes.total() + outboxes.total() + block.total() +
           scratch.total();
  }
  int64_t host_bytes() const { return host_slots.total() + host_gradient_slots.total(); }
};

/// Arenas of one size. On a dry back end they have no bounds, and measure what they would need.
class Arenas {
 public:
  Arenas() = default;
  Arenas(Backend& backend, ArenaSizes sizes, Memory kind = Memory::device)
      : memory_(backend, DType::byte, sizes.count, sizes.bytes, kind), arenas_(sizes.count) {
    if (backend.device() == Device::dry) return;
    // A host gives pages only as they are used, and a lack of them should end the first minute and not the tenth day.
    if (kind == Memory::device) backend.zero(*memory_);
    for (int64_t i = 0; i < sizes.count; ++i) arenas_[i] = {memory_->row_range({i, 1}).data, sizes.bytes};
  }

  Arena& operator[](int index) { return arenas_.at(index); }
  Arena& emptied(int index) {
    arenas_.at(index).rewind();
    return arenas_[index];
  }

  /// The smallest that would have served so far.
  ArenaSizes needed() const {
    ArenaSizes sizes{std::ssize(arenas_)};
    for (const Arena& arena : arenas_) sizes.bytes = std::max(sizes.bytes, arena.peak());
    return sizes;
  }

 private:
  Buffer memory_;
  std::vector<Arena> arenas_;
};

}  // namespace megatrain
