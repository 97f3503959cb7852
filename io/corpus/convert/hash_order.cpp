#include "io/corpus/convert/hash_order.hpp"

#include <numeric>

#include "core/cpu/threads.hpp"

namespace megatrain {
namespace {

using Keyed = std::pair<uint64_t, int64_t>;  // a hash and its number
constexpr int64_t keyed_bytes = sizeof(Keyed);

/// A bucket sort through the file: each bucket is a range of hashes, and lies in a range of the space past its end.
struct BucketSort {
  int64_t at, scratch_at, batch, buckets;

  size_t bucket_of(uint64_t hash) const { return (hash >> 32) * static_cast<uint64_t>(buckets) >> 32; }

  void for_each_batch(const Descriptor& file, Range numbers,
                      FunctionRef<void(int64_t, std::span<uint64_t>)> take) const {
    std::vector<uint64_t> hashes;
    for (int64_t index = 0; index * batch < numbers.count; ++index) {
      const Range part = numbers.chunk(index, batch);
      hashes.resize(part.count);
      file.read(at + 8 * part.first, std::span(hashes));
      take(part.first, hashes);
    }
  }

  /// `next` is where this rank's share of each bucket goes.
  void scatter(const Descriptor& file, Range numbers, std::vector<int64_t>& next) const {
    std::vector<std::vector<Keyed>> runs(buckets);
    for_each_batch(file, numbers, [&](int64_t number, std::span<uint64_t> hashes) {
      for (const uint64_t hash : hashes) runs[bucket_of(hash)].emplace_back(hash, number++);
      for (int64_t bucket = 0; bucket < buckets; ++bucket) {
        const std::vector<Keyed> run = std::exchange(runs[bucket], {});
        file.write(scratch_at + keyed_bytes * next[bucket], std::as_bytes(std::span(run)));
        next[bucket] += std::ssize(run);
      }
    });
  }

  /// Each pass takes the least `batch` that are left. Only a document with very many repeats needs a second.
  void sort(const Descriptor& file, Range places) const {
    std::vector<Keyed> least;
    std::vector<int64_t> order;
    Keyed last{0, -1};
    for (int64_t done = 0; done < places.count; done += std::ssize(order)) {
      least.clear();
      for (int64_t index = 0; index * batch < places.count; ++index) {
        const Range part = places.chunk(index, batch);
        least.resize(least.size() + part.count);
        file.read(scratch_at + keyed_bytes * part.first, std::span(least).last(part.count));
        std::erase_if(least, [&](const Keyed& keyed) { return keyed <= last; });
        if (std::ssize(least) <= batch) continue;
        std::ranges::nth_element(least, least.begin() + batch);
        least.resize(batch);
      }
      std::ranges::sort(least);
      last = least.at(least.size() - 1);
      order.resize(least.size());
      std::ranges::transform(least, order.begin(), &Keyed::second);
      file.write(at + 8 * (places.first + done), std::as_bytes(std::span(order)));
    }
  }
};

}  // namespace

void replace_hashes_with_order(const Group& group, const fs::path& path, int64_t at, int64_t count, int64_t batch) {
  BucketSort sorter{.at = at, .scratch_at = 0, .batch = batch, .buckets = ceil_div(4 * count, batch)};
  group.on_root([&] { sorter.scratch_at = static_cast<int64_t>(fs::file_size(path)); });
  group.broadcast(sorter.scratch_at);
  const Range buckets = Range{0, sorter.buckets}.part(group.rank(), group.size());
  const Range numbers =
      Range{0, count}.chunk(group.rank(), ceil_div(count, std::min<int64_t>(group.size(), sorter.buckets)));
  // A network file system shows a rank what others wrote only if it opens the file after they have closed it.
  const auto with_file = [&](FunctionRef<void(const Descriptor&)> work) {
    group.together([&] {
      if (buckets.count > 0) work(Descriptor(path, Descriptor::Mode::update));
    });
  };

  std::vector<int64_t> next(sorter.buckets);
  with_file([&](const Descriptor& file) {
    sorter.for_each_batch(file, numbers, [&](int64_t, std::span<uint64_t> hashes) {
      for (const uint64_t hash : hashes) ++next[sorter.bucket_of(hash)];
    });
  });
  std::vector<int64_t> sizes = next, starts(sorter.buckets);
  group.all_reduce(sizes);
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), int64_t{0});
  check_mpi(MPI_Exscan(MPI_IN_PLACE, next.data(), static_cast<int>(next.size()), MPI_INT64_T, MPI_SUM, group.handle()),
            "MPI_Exscan");
  if (group.is_root()) std::ranges::fill(next, 0);
  std::ranges::transform(next, starts, next.begin(), std::plus());

  with_file([&](const Descriptor& file) { sorter.scatter(file, numbers, next); });
  with_file([&](const Descriptor& file) {
    parallel_tasks("sort_hashes", buckets.count, [&](int, int64_t task) {
      sorter.sort(file, {starts[buckets.first + task], sizes[buckets.first + task]});
    });
  });
  group.on_root([&] { fs::resize_file(path, sorter.scratch_at); });
}

}  // namespace megatrain
