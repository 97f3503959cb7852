#include "io/folder_lock.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "core/error.hpp"
#include "parallel/host_name.hpp"

namespace megatrain {

FolderLock::FolderLock(const fs::path& folder) : path_(folder / "lock") {
  // A holder that is leaving may remove the file after it is opened here.
  for (struct stat status{}; status.st_nlink == 0;) {
    const OutputFile created(path_);
    if (file_.emplace(path_, Descriptor::Mode::update).is_locked_by_another()) {
      if (!std::getline(std::ifstream(path_), other_holder_.emplace())) other_holder_ = "it is just starting";
      return;
    }
    if (fstat(file_->number(), &status) != 0)
      throw Failure("{}: cannot be read: {}.", path_.string(), system_error_text());
  }
  std::ofstream(path_) << fmt::format("process {} on {}\n", getpid(), host_name());
}

FolderLock::~FolderLock() {
  std::error_code ignored;
  if (!other_holder_) fs::remove(path_, ignored);
}

}  // namespace megatrain
