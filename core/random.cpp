#include "core/random.hpp"

#include <xxhash.h>

namespace megatrain {

RandomKey RandomKey::derive(std::string_view purpose) const { return {XXH64(purpose.data(), purpose.size(), bits)}; }

}  // namespace megatrain
