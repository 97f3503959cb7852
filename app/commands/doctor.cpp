#include "app/commands/doctor.hpp"

#include "app/doctor/report.hpp"
#include "core/cpu/threads.hpp"
#include "parallel/watchdog/watchdog.hpp"

namespace megatrain {
namespace {

/// A broken network more often hangs than fails.
Watchdog::Settings impatient() {
  return {.silence = 60,
          .least_limit = 120,
          .flag = [] { return false; },
          .on_flag = [](Task, double) {},
          .on_stall =
              [](const std::string& message) {
                fmt::print(stderr, "{}\n", message);
                MPI_Abort(MPI_COMM_WORLD, static_cast<int>(ExitStatus::failure));
              }};
}

}  // namespace

ExitStatus doctor(const Session& session, const fs::path& folder) {
  const Group& world = session.world();
  Report report(world.is_root());
  if (const std::optional<Session::SplitLaunch> split = session.split_launch()) {
    // The first process speaks for all. The others must not fail, or the launcher would end it.
    if (!split->is_first) return ExitStatus::finished;
    report.add_problem(split->message);
  }
  std::string whole_path;
  world.on_root([&] {
    std::error_code error;
    if (!fs::is_directory(folder, error))
      throw InputError("{}: is not a folder. Name one that exists, on the disk that will hold the run.",
                       folder.string());
    whole_path = fs::canonical(folder).string();
  });
  world.broadcast(whole_path);

  const NcclLog nccl_log;
  std::optional<Watchdog> watchdog;
  if (world.size() > 1 && mpi_allows_threads()) watchdog.emplace(world, impatient());
  const ProcessGrid grid(world);
  const CoreShare cores = share_cores(grid.node);
  const HostFindings hosts = survey_hosts(grid, cores);
  report.add(hosts);
  const Threads threads(1);
  const Devices devices(grid, DeviceChoice::automatic);
  report.add(devices, hosts);
  report.add(survey_links(devices, nccl_log));
  report.add(survey_disk(grid, whole_path));
  return report.conclude() ? ExitStatus::finished : ExitStatus::wrong_input;
}

}  // namespace megatrain
