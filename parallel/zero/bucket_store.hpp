#pragma once

#include "core/backend/memory.hpp"
#include "core/model/parameters.hpp"
#include "parallel/layout.hpp"

namespace megatrain {

/// How much of a bucket a rank keeps.
enum class Kept : uint8_t {
  nothing,
  whole,
  part,    ///< its shard
  passing  ///< its shard, and the whole in a room while a layer uses it
};

/// The memory of one kind of value, such as gradients, for all buckets. Passing buckets take turns in two rooms, so
/// that one is used while its neighbour travels. No bucket ever moves.
class BucketStore {
 public:
  static constexpr int rooms = 2;

  /// `kept` has an entry for each of the `buckets`.
  BucketStore(Backend& backend, DType dtype, std::span<const Bucket> buckets, std::span<const Kept> kept,
              Coordinate shard);

  Kept kept(int bucket) const { return places_[bucket].kept; }
  int room(int bucket) const { return places_[bucket].room; }
  /// These are empty where the rank has no such thing.
  Tensor whole(int bucket) const { return memory_->elements(places_[bucket].whole); }
  Tensor own(int bucket) const { return memory_->elements(places_[bucket].own); }
  /// All but the rooms.
  Tensor lasting() const { return memory_->elements({0, lasting_}); }
  /// Of the buckets that it has, counted whole.
  int64_t held_elements() const { return held_; }
  int64_t bytes() const { return memory_->bytes(); }

 private:
  struct Place {
    Kept kept{};
    int room = 0;
    Range whole{}, own{};
  };

  std::vector<Place> places_;
  int64_t lasting_ = 0, held_ = 0;
  Buffer memory_;
};

}  // namespace megatrain
