#pragma once

#include <cstdlib>

#include "io/files.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain::test {

/// A new folder that the ranks of one node share, removed once all have finished with it.
class TemporaryFolder : Immovable {
 public:
  explicit TemporaryFolder(const Group& group) : group_(group) {
    group.on_root([&] {
      if (mkdtemp(path_.data()) == nullptr) throw Failure("{}: cannot be made: {}", path_, system_error_text());
    });
    group.broadcast(path_);
  }
  ~TemporaryFolder() {
    MPI_Barrier(group_.handle());
    std::error_code ignored;
    if (group_.is_root()) fs::remove_all(path_, ignored);
  }

  fs::path operator/(std::string_view name) const { return fs::path(path_) / name; }

 private:
  const Group& group_;
  std::string path_ = fs::temp_directory_path() / "megatrain-test-XXXXXX";
};

}  // namespace megatrain::test
