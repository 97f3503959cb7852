#define CATCH_CONFIG_RUNNER

#include <iostream>
#include <sstream>

#include "core/cpu/instruction_set.hpp"
#include "core/cpu/threads.hpp"
#include "parallel/cores.hpp"
#include "parallel/mpi/session.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/devices.hpp"

namespace megatrain {
namespace {

/// Rank 0 reports as it goes. If it passes and others fail, the lowest of those adds its own report.
/// Tests on several ranks use CHECK, as a rank that left a test early would miss its collectives.
int run_tests(const Group& world, int argc, char** argv) {
  std::ostringstream held_back;
  std::streambuf* const terminal = std::cout.rdbuf();
  if (!world.is_root()) std::cout.rdbuf(held_back.rdbuf());
  bool failed = false;
  {
    Catch::Session tests;
    world.broadcast(tests.configData().rngSeed);  // newer versions shuffle the tests by it
    failed = tests.run(argc, argv) != 0;
  }
  std::cout.rdbuf(terminal);

  const std::string failure =
      world.first_nonempty(failed ? fmt::format("Rank {} failed.\n{}", world.rank(), held_back.str()) : "");
  if (world.is_root() && !failed) std::cout << failure << std::flush;
  return failure.empty() ? 0 : 1;
}

}  // namespace
}  // namespace megatrain

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace megatrain;
  const Session session;
  try {
    session.world().together([] {
      require_instruction_set();
      test::devices();  // Catch2 2 crashes if a generator throws
    });
  } catch (const Failure& error) {
    session.report_failure(error.what(), 1, true);
    return 1;
  }
  const Threads threads(share_cores(session.world().node()).threads);
  return run_tests(session.world(), argc, argv);
}
