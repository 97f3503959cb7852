#include "core/cpu/instruction_set.hpp"

#include <fmt/ranges.h>
#include <sys/auxv.h>

#include <vector>

#include "core/cpu/kernel_features.hpp"
#include "core/error.hpp"

namespace megatrain {

std::string_view instruction_set_name() { return kernel_instruction_set; }

void require_instruction_set() {
  std::vector<const char*> missing;
#if defined(__x86_64__)
  int feature = 0;
#define CHECK_FEATURE(macro, name) \
  if (kernels_use_feature[feature++] && !__builtin_cpu_supports(name)) missing.push_back(name);
  X86_FEATURES(CHECK_FEATURE)
#elif defined(__aarch64__)
  if (instruction_set_name().ends_with("SVE") && (getauxval(AT_HWCAP) & HWCAP_SVE) == 0) missing.push_back("sve");
#endif
  if (missing.empty()) return;
  throw InputError(
      "This program was built for a CPU with {}, which this one lacks.\n"
      "Build it on the kind of node that it runs on, or name an older CPU: cmake -B build -DMEGATRAIN_ARCH=x86-64-v3",
      fmt::join(missing, ", "));
}

}  // namespace megatrain
