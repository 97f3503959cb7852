#include "parallel/probes/nccl_log.hpp"

#include <cstdlib>
#include <fstream>

#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

/// Writes the lines where NCCL would, and as its sources format them.
std::string network_after(std::initializer_list<const char*> lines) {
  unsetenv("NCCL_DEBUG");
  const NcclLog log;
  std::ofstream file(std::getenv("NCCL_DEBUG_FILE"));
  for (const char* line : lines) file << "node7:4242:4242 [0] NCCL INFO " << line << std::endl;
  for (const char* name : {"NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE"}) unsetenv(name);
  return log.network();
}

TEST_CASE("NCCL's log gives its network and interfaces, without the addresses that differ between hosts") {
  const char* sockets = "NET/Socket : Using [0]eth0:10.0.0.7<0> [1]eth1:10.0.1.7<0>";
  CHECK(network_after({"NET/IB : No device found.", sockets, "Using network Socket"}) == "Socket on eth0, eth1");
  CHECK(network_after({"NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB ib0:10.0.0.7<0>", sockets,
                       "Using network IB"}) == "IB on mlx5_0, mlx5_1");
  CHECK(network_after({"NET/OFI Selected provider is efa", "Using network AWS Libfabric"}) == "AWS Libfabric");
  CHECK(network_after({"Bootstrap: Using eth0:10.0.0.7<0>"}).empty());
}

}  // namespace
}  // namespace megatrain::test
