#pragma once

#include "io/files.hpp"

namespace megatrain {

/// A Hugging Face folder that appears only when it is whole. Until then its files are in a temporary folder, which is
/// removed if it is abandoned.
class PendingFolder : Immovable {
 public:
  /// Throws an InputError unless `destination` is absent or an empty folder, and can be written.
  explicit PendingFolder(const fs::path& destination);
  ~PendingFolder();

  const fs::path& path() const { return temporary_; }
  void commit();

 private:
  fs::path destination_;
  fs::path temporary_;
};

}  // namespace megatrain
