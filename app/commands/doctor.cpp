#include "app/commands/doctor.hpp"

#include "app/config/field.hpp"
#include "app/doctor/report.hpp"
#include "app/plan/machine_file.hpp"
#include "app/plan/this_machine.hpp"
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

constexpr std::string_view machine_mark = "# A machine, as megatrain doctor measured it. See docs/planning.md.";

/// A slip of the hand must not replace a config.
void require_place_for_machine(const fs::path& file) {
  if (is_built_in_machine(lower_case(file.string())))
    throw InputError("--machine {0} names a built-in machine. Name a file to write, such as {0}.toml.", file.string());
  require_writable_folder(fs::absolute(file).parent_path(), "the folder of --machine");
  if (!fs::exists(file) || read_text_file(file, 1 << 20).starts_with(machine_mark)) return;
  throw InputError("{}: exists, and is not a file that the doctor wrote. Name another.", file.string());
}

}  // namespace

ExitStatus doctor(const Session& session, const fs::path& folder, const fs::path& machine_file) {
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
    if (!machine_file.empty()) require_place_for_machine(machine_file);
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
  const Threads threads(machine_file.empty() ? 1 : cores.threads);
  const Devices devices(grid, DeviceChoice::automatic);
  report.add(devices, hosts);
  report.add(survey_links(devices, nccl_log));
  report.add(survey_disk(grid, whole_path));
  if (!machine_file.empty() && hosts.wrong_cpu.kinds.empty()) {
    const Machine machine = measured_machine({world, grid.node, cores, devices.device()},
                                             std::array{DType::bf16, DType::fp16, DType::fp32}, 1);
    world.on_root([&] { replace_file(machine_file, fmt::format("{}\n{}", machine_mark, render_machine(machine))); });
    report.add(machine, machine_file);
  }
  return report.conclude() ? ExitStatus::finished : ExitStatus::wrong_input;
}

}  // namespace megatrain
