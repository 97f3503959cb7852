#pragma once

#include <cstdio>
#include <string>

#include "core/ownership.hpp"

namespace megatrain {

/// NCCL tells its choice of network only to its log. This sends that log to a file without a name, unless the user has
/// asked to see it. NCCL reads its settings once, so this must come before the process first uses it.
class NcclLog : Immovable {
 public:
  NcclLog();

  /// Such as "IB on mlx5_0, mlx5_1". It is empty if the log does not say.
  std::string network() const;

 private:
  static void close(std::FILE* file) { static_cast<void>(std::fclose(file)); }

  Owned<std::FILE*, close> file_;
  std::string path_;
};

}  // namespace megatrain
