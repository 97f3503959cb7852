#include "io/hub/pending_folder.hpp"

#include <random>
#include <vector>

#include "core/error.hpp"

namespace megatrain {

PendingFolder::PendingFolder(const fs::path& destination) : destination_(fs::absolute(destination)) {
  if (!destination_.has_filename()) destination_ = destination_.parent_path();
  std::error_code error;
  const bool exists = fs::exists(fs::symlink_status(destination_, error));
  if (exists && !(fs::is_directory(destination_, error) && fs::is_empty(destination_, error))) {
    throw InputError("{}: already exists, and is not an empty folder. Remove it, or name another folder.",
                     destination.string());
  }
  // An existing folder stays where it is, as it may be a mount point or the working directory.
  const fs::path parent = exists ? destination_ : destination_.parent_path();
  require_writable_folder(parent, "where the export goes");
  temporary_ = parent / fmt::format("export.{:08x}{}", std::random_device()(), PendingFile::suffix);
  fs::create_directory(temporary_);
}

PendingFolder::~PendingFolder() {
  std::error_code ignored;
  fs::remove_all(temporary_, ignored);
}

void PendingFolder::commit() {
  if (temporary_.parent_path() != destination_) return fs::rename(temporary_, destination_);
  std::vector<fs::path> files(fs::directory_iterator(temporary_), {});
  // It is no model until config.json is there.
  std::partition(files.begin(), files.end(), [](const fs::path& file) { return file.filename() != "config.json"; });
  for (const fs::path& file : files) fs::rename(file, destination_ / file.filename());
}

}  // namespace megatrain
