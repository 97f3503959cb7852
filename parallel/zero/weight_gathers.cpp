#include "parallel/zero/weight_gathers.hpp"

namespace megatrain {

void WeightGathers::gather(int bucket) {
  latest_ = gathers_[bucket] = shards_.all_gather(stream_, weights_.own(bucket), weights_.whole(bucket));
}

void WeightGathers::publish() {
  for (Room& room : rooms_) room.bucket = -1;
  for (int bucket = 0; bucket < std::ssize(gathers_); ++bucket) {
    if (weights_.kept(bucket) == Kept::whole) gather(bucket);
  }
}

void WeightGathers::fetch(int bucket) {
  Room& room = rooms_[weights_.room(bucket)];
  if (room.bucket == bucket) return;
  if (room.readers > 0) throw Failure("buckets {} and {} are read at once, and share a room", room.bucket, bucket);
  shards_.wait(stream_, room.filled);  // it may have been fetched in vain
  gather(bucket);
  room = {bucket, 0, latest_};
}

void WeightGathers::fetch_ahead() {
  const auto next = std::ranges::find_if(
      expected_, [&](int bucket) { return bucket != current_ && weights_.kept(bucket) == Kept::passing; });
  if (next != expected_.end() && rooms_[weights_.room(*next)].readers == 0) fetch(*next);
}

void WeightGathers::acquire(int bucket) {
  if (weights_.kept(bucket) == Kept::passing) {
    fetch(current_ = bucket);
    ++rooms_[weights_.room(bucket)].readers;
    if (const auto found = std::ranges::find(expected_, bucket); found != expected_.end())
      expected_ = {found, expected_.end()};
  }
  shards_.wait(stream_, gathers_[bucket]);
  if (weights_.kept(bucket) == Kept::passing) fetch_ahead();
}

void WeightGathers::release(int bucket) {
  if (weights_.kept(bucket) != Kept::passing) return;
  --rooms_[weights_.room(bucket)].readers;
  fetch_ahead();
}

}  // namespace megatrain
