#include "parallel/watchdog/roll_call.hpp"

#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("A roll call of 6,144 ranks names the missing first, in a few lines") {
  std::vector<std::string> hosts;
  std::vector<Answer> answers;
  for (int rank = 0; rank < 6144; ++rank) {
    hosts.push_back(fmt::format("n{}", rank / 6));
    answers.push_back({Answer::Kind::waiting, fmt::format("wait {}", rank % 100)});
  }
  for (int rank = 600; rank < 606; ++rank) answers[rank] = {};
  answers[4000] = {Answer::Kind::absent, "step 7"};

  const std::string text = describe_roll_call(answers, [&](int rank) { return std::string_view(hosts[rank]); });
  CHECK(
      text.starts_with("\n  Did not arrive, and no answer (stopped, dead or cut off): ranks 600-605 on n100"
                       "\n  Did not arrive, still in step 7: rank 4000 on n666\n"));
  CHECK(text.find("wait 0: ranks 0, 100, 200, 300, 400, 500, 700, 800 and 52 more on n0, n16,") != std::string::npos);
  CHECK(std::ranges::count(text, '\n') == 6);
  CHECK(text.size() < 1000);
}

}  // namespace
}  // namespace megatrain::test
