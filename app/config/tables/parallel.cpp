#include "app/config/resolve.hpp"
#include "app/config/tables/tables.hpp"

namespace megatrain {

std::vector<Key> parallel_keys(Config& c) {
  using enum OnChange;
  // clang-format off
  return {
    {"parallel.tensor", integer(c.parallel.tensor, 1, 4096), "1", report,
     "Ranks that split each layer. It must divide the heads and the ranks; the rest is data parallelism."},
    {"parallel.zero", integer(c.parallel.zero, 0, 1), "1", report,
     "The ZeRO stage. At 1, data ranks share out the master weights and moments; at 0, each has them all."},
  };
  // clang-format on
}

void resolve_parallel(Config& /*config*/, Rules& /*rules*/) {}

void require_layout(const Config& config, int ranks) {
  const int64_t heads = config.model.heads;
  const auto fits = [&](int64_t tensor) {
    return heads % tensor == 0 && ranks % tensor == 0 && tensor <= config.model.ffn;
  };
  const int64_t tensor = config.parallel.tensor;
  if (fits(tensor)) return;
  const std::string fault = heads % tensor != 0   ? fmt::format("does not divide the {} attention heads", heads)
                            : ranks % tensor != 0 ? fmt::format("does not divide the number of ranks, {}", ranks)
                                                  : fmt::format("is more than model.ffn = {}", config.model.ffn);
  throw InputError("{}: parallel.tensor = {} {}.\nOn {} rank{} these fit: tensor {}.", config.where("parallel.tensor"),
                   tensor, fault, ranks, ranks == 1 ? "" : "s", those_that(heads, fits));
}

}  // namespace megatrain
