#include "core/cpu/versions.hpp"

#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include <Kokkos_Macros.hpp>

namespace megatrain {

std::string cpu_library_versions() {
  const dnnl_version_t& dnnl = *dnnl_version();
  return fmt::format("oneDNN {}.{}.{}, Kokkos {}.{}.{}", dnnl.major, dnnl.minor, dnnl.patch, KOKKOS_VERSION / 10000,
                     KOKKOS_VERSION / 100 % 100, KOKKOS_VERSION % 100);
}

}  // namespace megatrain
