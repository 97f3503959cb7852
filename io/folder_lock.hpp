#pragma once

#include <optional>

#include "io/files.hpp"

namespace megatrain {

/// A lock on the file `lock` in a folder, which the system drops when its process dies. NFS shares the locks of files
/// between hosts, and not those of folders.
class FolderLock : Immovable {
 public:
  explicit FolderLock(const fs::path& folder);
  ~FolderLock();

  /// If the lock is another's: its process and host.
  const std::optional<std::string>& other_holder() const { return other_holder_; }

 private:
  fs::path path_;
  std::optional<Descriptor> file_;
  std::optional<std::string> other_holder_;
};

}  // namespace megatrain
