#include "parallel/host_memory.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace megatrain {

int64_t host_memory_bytes() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path folder = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const auto& name : "." / std::filesystem::path(line.substr(line.find(":/") + 2))) {
      folder /= name;
      std::ifstream file(folder / (is_version_2 ? "memory.max" : "memory.limit_in_bytes"));
      if (int64_t limit = 0; file >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace megatrain
