#pragma once

#include "io/files.hpp"
#include "parallel/cores.hpp"
#include "parallel/devices.hpp"
#include "parallel/probes/nccl_log.hpp"
#include "parallel/probes/tally.hpp"

// What the doctor measures. All ranks call these together and get the same findings, whose size is bounded.
namespace megatrain {

struct HostFindings {
  int64_t ranks = 0, hosts = 0;
  Tally ranks_per_host, memory;  ///< by host
  Tally cores, gpus, libraries, gpu_libraries;
  std::string first_cpus;       ///< that rank 0 may use, such as "0-6"
  Tally wrong_cpu;              ///< why the kernels cannot run
  Tally crowded;                ///< ranks with more threads than cores
  Tally idle_cores, idle_gpus;  ///< by host
  bool sees_gpus = false;       ///< any rank does, or would in a build with CUDA
  bool allows_threads = false;
};

HostFindings survey_hosts(const ProcessGrid& grid, const CoreShare& cores);

struct LinkFindings {
  struct Link {
    Spread bytes_per_second, nanoseconds;
  };
  Link within_hosts, between_hosts, all_reduce;
  Tally nccl_network;
};

LinkFindings survey_links(const Devices& devices, const NcclLog& nccl_log);

struct DiskFindings {
  fs::path folder;
  int64_t free_bytes = 0;
  Spread write, read;  ///< bytes a second, by host, of a few hosts at once
  Tally errors;        ///< by host
};

DiskFindings survey_disk(const ProcessGrid& grid, const fs::path& folder);

}  // namespace megatrain
