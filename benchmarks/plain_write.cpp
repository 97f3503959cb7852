// Prints the seconds that all ranks take to write one HDF5 dataset collectively: until the write returns, and until the
// file is on disk and closed.
// Usage: plain_write FILE BYTES

#include <array>
#include <chrono>
#include <numeric>
#include <thread>

#include "io/checkpoint/tensor_io.hpp"
#include "parallel/mpi/session.hpp"

namespace megatrain {
namespace {

void time_write(const Group& world, const fs::path& path, int64_t elements) {
  const Range own = Range{0, elements}.part(world.rank(), world.size());
  std::vector<float> values(own.count);
  std::iota(values.begin(), values.end(), 0.0F);
  world.on_root([] {
    fmt::print(stderr, "ready\n");
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for the benchmark to free its pages
  });
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    world.together([] {});
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  hdf5::Id file = hdf5::create_file(path, &world);
  write_part(hdf5::create_dataset(file, "values", H5T_IEEE_F32LE, std::array{static_cast<hsize_t>(elements)}),
             {elements, {{0, 1}, {0, elements}}, own}, values.data());
  const double written = seconds();
  hdf5::check(H5Fflush(file, H5F_SCOPE_GLOBAL));
  file.close();
  const double on_disk = seconds();
  if (world.is_root()) fmt::print("{:.3f} {:.3f}\n", written, on_disk);
}

}  // namespace
}  // namespace megatrain

int main(int argc, char** argv) try {
  using namespace megatrain;
  if (argc != 3) throw Failure("Usage: plain_write FILE BYTES");
  const Session session;
  time_write(session.world(), argv[1], std::stoll(argv[2]) / size_of(DType::fp32));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
