#include "io/disk_speed.hpp"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <vector>

#include "core/error.hpp"

namespace megatrain {

DiskSpeed measure_disk(const fs::path& folder, int64_t most_bytes) {
  using Clock = std::chrono::steady_clock;
  const auto seconds_since = [](Clock::time_point then) {
    return std::chrono::duration<double>(Clock::now() - then).count();
  };
  std::vector<uint64_t> block(std::clamp<int64_t>(most_bytes / 8, 1, 1 << 20));
  std::ranges::generate(block, std::mt19937_64());  // as some file systems compress
  const auto block_bytes = static_cast<int64_t>(std::span(block).size_bytes());
  const Descriptor file(folder / "probe", Descriptor::Mode::scratch);

  int64_t size = 0;
  auto begun = Clock::now();
  do {  // doubling between syncs, so that a fast disk is not held back by them
    const int64_t goal = std::max(std::min(2 * size, most_bytes), block_bytes);
    for (; size + block_bytes <= goal; size += block_bytes) file.write(size, std::as_bytes(std::span(block)));
    file.sync();
  } while (size + block_bytes <= most_bytes && seconds_since(begun) < 0.5);
  const double write_seconds = seconds_since(begun);

  posix_fadvise(file.number(), 0, 0, POSIX_FADV_DONTNEED);  // only advice: a file system may keep its cache
  std::vector<uint64_t> back(block.size());
  begun = Clock::now();
  for (int64_t at = 0; at < size; at += block_bytes) {
    file.read(at, std::span(back));
    if (back != block)
      throw Failure("{}: cannot be trusted: other bytes came back than were written.", folder.string());
  }
  return {static_cast<double>(size) / write_seconds, static_cast<double>(size) / seconds_since(begun)};
}

}  // namespace megatrain
