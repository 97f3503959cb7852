#include "app/doctor/findings.hpp"

#include <hdf5.h>

#include <array>
#include <cmath>
#include <fstream>

#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "core/cpu/instruction_set.hpp"
#include "core/cpu/versions.hpp"
#include "core/cuda/versions.hpp"
#include "io/disk_speed.hpp"
#include "parallel/host_memory.hpp"
#include "parallel/host_name.hpp"
#include "parallel/probes/link_speed.hpp"

namespace megatrain {
namespace {

std::string rank_name(const Group& world) { return fmt::format("rank {} on {}", world.rank(), host_name()); }

std::string library_versions() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string_view mpi = text.data();
  unsigned major = 0, minor = 0, patch = 0;
  if (H5get_libversion(&major, &minor, &patch) < 0) throw Failure("HDF5 does not tell its version.");
  return fmt::format("{}, HDF5 {}.{}.{}, {}", mpi.substr(0, mpi.find_first_of(",\n")), major, minor, patch,
                     cpu_library_versions());
}

std::string allowed_cpus() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "Cpus_allowed_list:") {
  }
  return status >> word ? word : "unknown";
}

std::string error_of(FunctionRef<void()> work) {
  try {
    work();
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

/// The GPUs that this rank sees, and their libraries.
std::pair<VisibleGpus, std::string> look_for_gpus() {
  if constexpr (MEGATRAIN_WITH_CUDA) {
    const VisibleGpus visible = find_gpus();
    return {visible, visible.gpus.empty() ? "" : gpu_library_versions()};
  }
  return {{.why_none = "this program was built without CUDA"}, ""};
}

}  // namespace

HostFindings survey_hosts(const ProcessGrid& grid, const CoreShare& cores) {
  const Group& world = grid.world;
  const auto by_rank = [&](const std::string& text) { return tally(world, text, rank_name(world)); };
  const auto by_host = [&](const std::string& text) {
    return tally(world, grid.node.is_root() ? text : "", host_name());
  };
  const auto [visible, gpu_libraries] = look_for_gpus();
  const std::vector<Gpu>& gpus = visible.gpus;
  const int64_t idle_gpus = std::ssize(gpus) - grid.node.size();
  std::error_code unreadable;
  const bool sees_gpus = !gpus.empty() || (MEGATRAIN_WITH_CUDA == 0 && fs::exists("/dev/nvidiactl", unreadable));
  const std::string binding =
      cores.allowed < cores.on_node ? fmt::format("bound to {} of", cores.allowed) : "not bound, on";

  return {.ranks = world.size(),
          .hosts = world.all_reduce(grid.node.is_root() ? 1 : 0),
          .ranks_per_host = by_host(counted(grid.node.size(), "rank") + " a host"),
          .memory = by_host(format_bytes(host_memory_bytes()) + " a host"),
          .cores = by_rank(fmt::format("{} a rank, {} {}", counted(cores.threads, "thread"), binding,
                                       counted(cores.on_node, "core"))),
          .gpus = by_rank(gpus.empty() ? fmt::format("none: {}", visible.why_none)
                                       : fmt::format("a rank sees {} x {}, {}", gpus.size(), gpus[0].name,
                                                     format_bytes(gpus[0].bytes))),
          .libraries = by_rank(library_versions()),
          .gpu_libraries = by_rank(gpu_libraries),
          .first_cpus = world.first_nonempty(allowed_cpus()),
          .wrong_cpu = by_rank(error_of([] { require_instruction_set(); })),
          .crowded = by_rank(cores.threads > cores.share + 0.01
                                 ? fmt::format("{} on {:.2g} cores", counted(cores.threads, "thread"), cores.share)
                                 : ""),
          .idle_cores = by_host(cores.idle_cores > 0 ? counted(cores.idle_cores, "core") : ""),
          .idle_gpus = by_host(idle_gpus > 0 ? counted(idle_gpus, "GPU") : ""),
          .sees_gpus = world.all_reduce(sees_gpus ? 1 : 0) > 0,
          .allows_threads = world.all_reduce(mpi_allows_threads() ? 0 : 1) == 0};
}

LinkFindings survey_links(const Devices& devices, const NcclLog& nccl_log) {
  const ProcessGrid& grid = devices.grid();
  const std::string name = rank_name(grid.world);
  const auto summed_up = [&](const std::optional<LinkSpeed>& speed) {
    const auto of = [&](double value) {
      return spread(grid.world, speed ? std::optional<int64_t>(std::llround(value)) : std::nullopt, name);
    };
    const LinkSpeed own = speed.value_or(LinkSpeed{});
    return LinkFindings::Link{of(own.bytes_per_second), of(1e9 * own.latency)};
  };
  const Group one_a_host = grid.world.split(grid.node.rank());
  return {.within_hosts = summed_up(measure_link(devices, grid.node)),
          .between_hosts = summed_up(measure_link(devices, one_a_host)),
          .all_reduce = summed_up(measure_all_reduce(devices)),
          .nccl_network = tally(grid.world, nccl_log.network(), name)};
}

DiskFindings survey_disk(const ProcessGrid& grid, const fs::path& folder) {
  constexpr int64_t most_timed_hosts = 16, most_bytes = 256 << 20, token_bytes = 4096;
  const Group& world = grid.world;
  const Group hosts = world.split(grid.node.is_root() ? 0 : 1);
  std::error_code unreadable;
  const fs::space_info space = fs::space(folder, unreadable);
  int64_t free_bytes = unreadable ? 0 : static_cast<int64_t>(space.available);
  world.broadcast(free_bytes);

  // Hosts may each have a folder of their own by this name, so the others look for a file that rank 0 makes.
  std::optional<PendingFile> marker;
  std::string marker_path;
  if (world.is_root() && std::ofstream(marker.emplace(folder / "probe").path())) marker_path = marker->path().string();
  world.broadcast(marker_path);
  std::string error;
  if (grid.node.is_root() && !marker_path.empty() && !fs::exists(marker_path, unreadable))
    error = "is not the folder that rank 0 sees";
  world.all_reduce(0);
  marker.reset();

  std::optional<int64_t> write, read;
  if (grid.node.is_root() && error.empty()) {
    const bool is_timed = hosts.rank() < most_timed_hosts;
    const int64_t bytes =
        is_timed ? std::clamp(free_bytes / (4 * most_timed_hosts), token_bytes, most_bytes) : token_bytes;
    error = error_of([&] {
      const DiskSpeed speed = measure_disk(folder, bytes);
      if (is_timed) std::tie(write, read) = std::pair{std::llround(speed.write), std::llround(speed.read)};
    });
    if (const size_t colon = error.rfind(": cannot"); colon != std::string::npos) error.erase(0, colon + 2);
    if (!error.empty()) error = fmt::format("failed, as a file there {}", error.substr(0, error.size() - 1));
  }
  const std::string name = host_name();
  return {folder, free_bytes, spread(world, write, name), spread(world, read, name), tally(world, error, name)};
}

}  // namespace megatrain
