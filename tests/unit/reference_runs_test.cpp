#include "core/model/stage.hpp"
#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("The reference GPT-Neo, of 32 global heads and 50,260 tokens, has 1,315,581,952 parameters") {
  ModelConfig model = std::ranges::find(presets(), "gpt-neo-1.3b", &Preset::name)->model;
  model.heads = 32;
  model.attention = {AttentionSpan::global};
  model.vocab = 50260;
  model.derive();
  int64_t count = 0;
  for (const Parameter& parameter : describe_parameters(model)) count += parameter.size();
  CHECK(count == 1'315'581'952);
}

}  // namespace
}  // namespace megatrain::test
