#include "parallel/mpi/session.hpp"

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace megatrain {
namespace {

using namespace std::chrono_literals;

struct Launcher {
  const char* name;
  const char* size_variable;
  const char* rank_variable;
};

// The innermost launcher comes first. SLURM_NTASKS is no evidence, as a batch script's own shell has it too.
constexpr std::array launchers{
    Launcher{"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    Launcher{"jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"},
    Launcher{"a PMI launcher", "PMI_SIZE", "PMI_RANK"},
    Launcher{"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
};

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
}

const Launcher* find_launcher() {
  const auto* found =
      std::ranges::find_if(launchers, [](const Launcher& one) { return number_in(one.size_variable) > 0; });
  return found == launchers.end() ? nullptr : found;
}

/// Open MPI settings that the user's own override. Other MPIs ignore them.
void choose_open_mpi_defaults() {
  // ROMIO, where it was built, reports a failed collective write to all ranks and makes no files of its own.
  setenv("OMPI_MCA_io_ompio_priority", "1", 0);
  // Nothing here uses shared file pointers, yet OMPIO cannot create a file without one kind. Of these two, one overruns
  // a buffer on a long path and the other leaves a semaphore behind a killed job.
  setenv("OMPI_MCA_sharedfp", "^lockedfile,sm", 0);
  if (find_launcher() != nullptr || std::getenv("PMIX_RANK") != nullptr) return;
  // A lone process needs no daemon, and no search for a network.
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
  setenv("OMPI_MCA_orte_create_session_dirs", "0", 0);  // lone processes share one, and each removes it as it ends
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("HWLOC_PLUGINS_PATH", "", 0);  // nor a list of the node's devices, which takes half of MPI's start
  setenv("HWLOC_COMPONENTS", "-linuxio", 0);
}

bool all_arrive(const Group& group, std::chrono::seconds patience) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (MPI_Ibarrier(group.handle(), &request) != MPI_SUCCESS) return false;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  int done = 0;
  while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
  return done != 0;
}

}  // namespace

Session::Session() {
  choose_open_mpi_defaults();
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "MPI_Init_thread");
  world_.emplace(Group::world());
  failing_.emplace(Group::world());
}

Session::~Session() {
  failing_.reset();
  world_.reset();
  MPI_Finalize();
}

std::optional<Session::SplitLaunch> Session::split_launch() const {
  const Launcher* launcher = find_launcher();
  if (launcher == nullptr || world().size() > 1 || number_in(launcher->size_variable) == 1) return {};
  const std::string message = fmt::format(
      "{} started {} processes ({}), but MPI sees a world of 1, so each would train alone in the same folder.\n"
      "The launcher does not belong to the MPI that this program was built with. Use that MPI's own mpirun, or srun "
      "--mpi=pmix (srun --mpi=list shows the choices).",
      launcher->name, number_in(launcher->size_variable), launcher->size_variable);
  return SplitLaunch{message, number_in(launcher->rank_variable) == 0};
}

void Session::require_sound_launch() const {
  const std::optional<SplitLaunch> split = split_launch();
  if (!split) return;
  // Each process believes that it is rank 0, so all but the launcher's first hold back and are usually ended by then.
  if (!split->is_first) std::this_thread::sleep_for(3s);
  throw InputError("{}", split->message);
}

void Session::report_failure(const std::string& message, int status, bool shared) const {
  const auto say = [](const std::string& line) {
    static_cast<void>(std::fputs(line.c_str(), stderr));  // with no reader left, the exit status still tells
  };
  if (world().size() == 1 || (shared && all_arrive(*failing_, 20s))) {
    if (world().is_root()) say(message + '\n');
    return;
  }
  // Ranks that fail alike take turns, and the first one's abort ends the others before they speak.
  std::this_thread::sleep_for(world().rank() % 16 * 500ms + world().rank() / 16 * 5ms);
  say(fmt::format("Rank {}: {}\n", world().rank(), message));
  MPI_Abort(MPI_COMM_WORLD, status);
}

}  // namespace megatrain
