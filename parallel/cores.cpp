#include "parallel/cores.hpp"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>

namespace megatrain {
namespace {

/// The lowest-numbered hardware thread of a CPU's core.
int core_of(int cpu) {
  std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
  int first = 0;
  return siblings >> first ? first : cpu;
}

std::set<int> allowed_cores() {
  std::set<int> cores;
  // Under OMP_PROC_BIND, OpenMP has already narrowed this thread's mask, and its places are the launcher's.
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) cores.insert(core_of(cpu));
  }
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) throw Failure("the CPU affinity mask cannot be read");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cores.insert(core_of(cpu));
  }
  return cores;
}

int cores_on_node() {
  std::set<int> cores;
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); ++cpu) cores.insert(core_of(cpu));
  return static_cast<int>(cores.size());
}

double quota_in_cores() {
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  double quota = 0;
  double period = 0;
  return limit >> quota >> period ? quota / period : std::numeric_limits<double>::infinity();
}

}  // namespace

CoreShare share_cores(const Group& node) {
  const std::set<int> cores = allowed_cores();
  std::vector<int64_t> users(CPU_SETSIZE);
  for (const int core : cores) users.at(core) = 1;
  node.all_reduce(users);

  double share = 0;
  for (const int core : cores) share += 1.0 / static_cast<double>(users[core]);
  share = std::min(share, quota_in_cores() / node.size());
  const int threads =
      std::getenv("OMP_NUM_THREADS") != nullptr ? omp_get_max_threads() : static_cast<int>(share + 1e-6);
  const auto used = static_cast<int>(std::ssize(users) - std::ranges::count(users, 0));
  const int on_node = cores_on_node();
  return {std::max(threads, 1), std::max(on_node - used, 0), static_cast<int>(cores.size()), on_node, share};
}

}  // namespace megatrain
