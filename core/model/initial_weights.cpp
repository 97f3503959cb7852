#include "core/model/initial_weights.hpp"

#include <cmath>

namespace megatrain {
namespace {

constexpr double usual = 0.02;

Distribution normal(double deviation) { return {Distribution::Kind::normal, static_cast<float>(deviation)}; }
Distribution uniform(double bound) { return {Distribution::Kind::uniform, static_cast<float>(bound)}; }
double inverse_root(int64_t n) { return 1 / std::sqrt(static_cast<double>(n)); }

/// GPT-Neo does not scale its scores, so its queries start smaller instead.
double gpt_neo_deviation(const ModelConfig& model, Role role) {
  switch (role) {
    case Role::positions: return 0.01;
    case Role::query: return inverse_root(model.hidden * model.head_size);
    case Role::key_or_value:
    case Role::attention_output: return inverse_root(model.hidden);
    case Role::down: return usual * inverse_root(model.layers);
    default: return usual;
  }
}

}  // namespace

Distribution initial_weights(const ModelConfig& model, Role role, int64_t outputs, int64_t inputs) {
  const bool ends_branch = role == Role::attention_output || role == Role::down;
  switch (model.family) {
    case Family::roberta: return role == Role::head ? uniform(inverse_root(inputs)) : normal(usual);
    case Family::gpt2: return normal(ends_branch ? usual * inverse_root(2 * model.layers) : usual);
    case Family::gpt_neo: return normal(gpt_neo_deviation(model, role));
    case Family::fairseq_lm:
      return role == Role::tokens ? normal(inverse_root(model.hidden))
                                  : uniform(std::sqrt(6.0) * inverse_root(inputs + outputs));  // Xavier's
    default: return normal(usual);
  }
}

}  // namespace megatrain
