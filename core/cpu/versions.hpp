#pragma once

#include <string>

namespace megatrain {

/// Such as "oneDNN 2.6.3, Kokkos 3.4.1".
std::string cpu_library_versions();

}  // namespace megatrain
