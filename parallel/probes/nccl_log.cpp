#include "parallel/probes/nccl_log.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <cstdlib>
#include <fstream>
#include <map>

namespace megatrain {
namespace {

/// "eth0, eth1" from "[0]eth0:10.0.0.1<0> [1]eth1:10.0.1.1<0>". Other brackets, such as "[RO]", hold no number.
std::string interfaces_in(std::string_view list) {
  std::string names;
  for (size_t at = list.find(']', 1); at != std::string_view::npos; at = list.find(']', at + 1)) {
    if (list[at - 1] < '0' || list[at - 1] > '9') continue;
    const std::string_view rest = list.substr(at + 1);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", rest.substr(0, rest.find_first_of(": ")));
  }
  return names;
}

}  // namespace

NcclLog::NcclLog() {
  const char* level = std::getenv("NCCL_DEBUG");
  if (level != nullptr && (strcasecmp(level, "INFO") == 0 || strcasecmp(level, "TRACE") == 0)) return;
  file_.reset(std::tmpfile());
  if (!file_) return;
  path_ = fmt::format("/proc/self/fd/{}", fileno(file_.get()));
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
  setenv("NCCL_DEBUG_FILE", path_.c_str(), 1);
}

std::string NcclLog::network() const {
  constexpr std::string_view chosen = "Using network ", found = " : Using ", transport = "NET/";
  std::map<std::string, std::string> interfaces;  // by network
  std::ifstream log(path_);
  for (std::string line; std::getline(log, line);) {
    if (const size_t at = line.find(chosen); at != std::string::npos) {
      const std::string name = line.substr(at + chosen.size());
      return interfaces[name].empty() ? name : fmt::format("{} on {}", name, interfaces[name]);
    }
    const size_t name = line.find(transport), list = line.find(found);
    if (name < list && list != std::string::npos)
      interfaces[line.substr(name + transport.size(), list - name - transport.size())] =
          interfaces_in(line.substr(list));
  }
  return "";
}

}  // namespace megatrain
