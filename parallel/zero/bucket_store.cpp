#include "parallel/zero/bucket_store.hpp"

#include <array>

namespace megatrain {

BucketStore::BucketStore(Backend& backend, DType dtype, std::span<const Bucket> buckets, std::span<const Kept> kept,
                         Coordinate shard) {
  std::array<int64_t, rooms> room_sizes{};
  int passing = 0;
  for (size_t i = 0; i < buckets.size(); ++i) {
    Place& place = places_.emplace_back(Place{kept[i]});
    const int64_t size = buckets[i].size;
    if (place.kept == Kept::nothing) continue;
    held_ += size;
    if (place.kept == Kept::whole) place.whole = {lasting_, size};
    place.own =
        place.kept == Kept::whole ? place.whole.part(shard.rank, shard.size) : Range{lasting_, size / shard.size};
    lasting_ = std::max(place.whole.end(), place.own.end());
    if (place.kept != Kept::passing) continue;
    place.room = passing++ % rooms;
    room_sizes[place.room] = std::max(room_sizes[place.room], size);
  }
  for (size_t i = 0; i < buckets.size(); ++i) {
    if (kept[i] == Kept::passing) places_[i].whole = {lasting_ + places_[i].room * room_sizes[0], buckets[i].size};
  }
  memory_ = Buffer(backend, dtype, 1, lasting_ + room_sizes[0] + room_sizes[1]);
}

}  // namespace megatrain
