// What MPI alone costs: starts it, says so once all ranks have met, and waits to be ended.
#include <unistd.h>

#include "parallel/mpi/session.hpp"

int main() {  // NOLINT(bugprone-exception-escape)
  const megatrain::Session session;
  session.world().on_root([] {});
  if (session.world().is_root()) fmt::print(stderr, "started\n");
  pause();
}
