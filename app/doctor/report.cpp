#include "app/doctor/report.hpp"

#include "app/output/progress.hpp"
#include "app/output/summary.hpp"
#include "core/cpu/instruction_set.hpp"
#include "core/precision_names.hpp"

namespace megatrain {
namespace {

std::string format_speed(int64_t bytes_per_second) {
  const auto speed = static_cast<double>(bytes_per_second);
  return speed < 1e9 ? fmt::format("{:.1f} MB/s", speed / 1e6) : fmt::format("{:.1f} GB/s", speed / 1e9);
}

/// Such as "node7" or "node7 and 2 more".
std::string who(const std::string& first, int64_t count) {
  return count == 1 ? first : fmt::format("{} and {} more", first, fmt::group_digits(count - 1));
}

std::string who(const Tally& tally) {
  int64_t count = tally.others;
  for (const Tally::Kind& kind : tally.kinds) count += kind.count;
  return who(tally.kinds.front().first, count);
}

bool has_straggler(const Spread& speed) { return speed.count > 2 && 2 * speed.least < speed.mean; }

}  // namespace

void Report::line(std::string_view label, std::string_view text) const {
  if (!speaks_) return;
  for (size_t start = 0; start < text.size(); label = "") {
    const size_t end = std::min(text.find('\n', start), text.size());
    fmt::print("{:<11}{}\n", label, text.substr(start, end - start));
    start = end + 1;
  }
  if (std::fflush(stdout) != 0) throw Failure("Standard output cannot be written: {}.", system_error_text());
}

void Report::lines(std::string_view label, const Tally& tally, std::string_view noun) const {
  std::string text;
  for (const Tally::Kind& kind : tally.kinds)
    text += tally.kinds.size() == 1 ? kind.text : fmt::format("{} ({})\n", kind.text, who(kind.first, kind.count));
  if (tally.others > 0) text += fmt::format("otherwise on {}", counted(tally.others, noun));
  line(label, text);
}

void Report::add(const HostFindings& hosts) {
  line("ranks", fmt::format("{} on {}, from {}", counted(hosts.ranks, "rank"), counted(hosts.hosts, "host"),
                            hosts.memory.kinds.front().first));
  if (hosts.hosts > 1) lines("", hosts.ranks_per_host, "host");
  lines("memory", hosts.memory, "host");
  lines("cores", hosts.cores, "rank");
  line("", fmt::format("rank 0 may use CPUs {}; the kernels are for {}", hosts.first_cpus, instruction_set_name()));
  lines("GPUs", hosts.gpus, "rank");
  lines("libraries", hosts.libraries, "rank");
  lines("", hosts.gpu_libraries, "rank");

  if (!hosts.wrong_cpu.kinds.empty())
    add_problem(fmt::format("For {}: {}", who(hosts.wrong_cpu), hosts.wrong_cpu.kinds[0].text));
  if (!hosts.crowded.kinds.empty()) {
    warnings_.push_back(fmt::format(
        "Threads outnumber cores for {} ({}). Start fewer ranks, bind them apart, or unset OMP_NUM_THREADS.",
        who(hosts.crowded), hosts.crowded.kinds[0].text));
  }
  if (hosts.ranks_per_host.kinds.size() > 1)
    warnings_.emplace_back("The hosts have different numbers of ranks, so tensor groups may span hosts.");
  if (hosts.libraries.kinds.size() > 1 || hosts.gpu_libraries.kinds.size() > 1)
    warnings_.emplace_back("The ranks have different libraries. Load the same modules on every host.");
  if (!hosts.allows_threads)
    warnings_.emplace_back("This MPI lacks MPI_THREAD_MULTIPLE, so training waits for saves and has no watchdog.");
}

void Report::add(const Devices& devices, const HostFindings& hosts) {
  line("device", fmt::format("{}, because {}", devices.backend().description(), devices.device().reason));
  const bool on_cpu = devices.chosen() == DeviceChoice::cpu;
  if (on_cpu && hosts.sees_gpus) add_problem(fmt::format("There are GPUs, but {}.", devices.device().reason));
  if (const Tally& idle = on_cpu ? hosts.idle_cores : hosts.idle_gpus; !idle.kinds.empty()) {
    warnings_.push_back(fmt::format("The launch leaves {} unused on {}. {}", idle.kinds[0].text, who(idle),
                                    on_cpu ? "With mpirun, --bind-to none uses them all." : "Start one rank a GPU."));
  }
  if (!on_cpu && std::ranges::any_of(hosts.gpu_libraries.kinds, [](const Tally::Kind& kind) {
        return kind.text.find("no cuDNN") != std::string::npos;
      })) {
    warnings_.emplace_back("cuDNN cannot be loaded, so attention will be slow. Add its folder to LD_LIBRARY_PATH.");
  }
}

void Report::add(const LinkFindings& links) {
  lines("NCCL", links.nccl_network, "rank");
  std::string text;
  const auto describe = [&](std::string_view what, const LinkFindings::Link& link, bool with_slowest) {
    const Spread& speed = link.bytes_per_second;
    if (speed.count == 0) return;
    text += fmt::format("{}: {} a rank, latency {:.1f} us", what, format_speed(speed.mean),
                        static_cast<double>(link.nanoseconds.mean) / 1e3);
    if (with_slowest && speed.count > 2)
      text += fmt::format("; slowest {}, {}", format_speed(speed.least), speed.least_at);
    text += '\n';
  };
  describe("within a host", links.within_hosts, true);
  describe("between hosts", links.between_hosts, true);
  describe("all-reduce", links.all_reduce, false);
  line("links", text.empty() ? "none to measure on one rank" : text);

  const Spread& between = links.between_hosts.bytes_per_second;
  if (has_straggler(between))
    warnings_.push_back(
        fmt::format("The network is under half of its mean speed for {}. Leave that host out.", between.least_at));
  if (between.count > 0 && std::ranges::any_of(links.nccl_network.kinds, [](const Tally::Kind& kind) {
        return kind.text.starts_with("Socket");
      })) {
    warnings_.emplace_back(
        "NCCL uses TCP between hosts. If there is a faster network, load its plugin or set NCCL_IB_HCA or "
        "NCCL_SOCKET_IFNAME.");
  }
}

void Report::add(const DiskFindings& disk) {
  line("disk", fmt::format("{}: {} free", disk.folder.string(), format_bytes(disk.free_bytes)));
  if (disk.write.count > 0) {
    line("", fmt::format("writes {} and reads {}{}", format_speed(disk.write.mean), format_speed(disk.read.mean),
                         disk.write.count > 1 ? fmt::format(" a host, on {} at once", disk.write.count) : ""));
  }
  for (const Tally::Kind& error : disk.errors.kinds) {
    add_problem(
        fmt::format("On {}, {} {}.\nA run needs a folder that every host can write to: megatrain doctor FOLDER.",
                    who(error.first, error.count), disk.folder.string(), error.text));
  }
}

void Report::add(const Machine& machine, const fs::path& written) {
  std::string text =
      fmt::format("written to {}; peak GFLOP/s a {}:", written.string(), machine.has_gpus ? "GPU" : "core");
  for (const auto& [precision, speed] : machine.speeds)
    text += fmt::format(" {} {:.0f}", name_of(precision), speed.peak_flops / 1e9);
  line("machine", text);
}

bool Report::conclude() const {
  for (const std::string& problem : problems_) line("problem", problem);
  for (const std::string& warning : warnings_) line("warning", warning);
  line("verdict", !problems_.empty() ? fmt::format("Not ready to train: {}.", counted(std::ssize(problems_), "problem"))
                  : !warnings_.empty()
                      ? fmt::format("Ready to train, with {}.", counted(std::ssize(warnings_), "warning"))
                      : std::string("Ready to train."));
  return problems_.empty();
}

}  // namespace megatrain
