#include "parallel/watchdog/roll_call.hpp"

#include <fmt/ranges.h>

#include <cstring>
#include <map>
#include <set>

#include "parallel/host_name.hpp"

namespace megatrain {
namespace {

constexpr size_t most_runs = 8;
constexpr size_t most_hosts = 6;
constexpr int most_lines_a_kind = 4;

}  // namespace

HostNames::HostNames(const Group& world) {
  const std::string own = host_name();
  const auto words = static_cast<size_t>(world.all_reduce(std::ssize(own), Reduce::max)) / sizeof(int32_t) + 1;
  std::vector<int32_t> all(words * world.size());
  std::memcpy(&all[words * world.rank()], own.data(), own.size());
  world.all_gather(all);
  width_ = words * sizeof(int32_t);
  names_.resize(width_ * world.size());
  std::memcpy(names_.data(), all.data(), names_.size());
}

std::string_view HostNames::of(int rank) const { return &names_[width_ * rank]; }

std::string name_ranks(std::span<const int> ranks, FunctionRef<std::string_view(int)> host_of) {
  std::vector<std::string> runs;
  size_t named = 0;
  while (named < ranks.size() && runs.size() < most_runs) {
    const int first = ranks[named++];
    while (named < ranks.size() && ranks[named] == ranks[named - 1] + 1) ++named;
    runs.push_back(ranks[named - 1] == first ? fmt::to_string(first) : fmt::format("{}-{}", first, ranks[named - 1]));
  }
  std::set<std::string_view> seen;
  std::vector<std::string_view> hosts;
  for (const int rank : ranks) {
    if (seen.insert(host_of(rank)).second && hosts.size() < most_hosts) hosts.push_back(host_of(rank));
  }
  const auto more = [](size_t count) {
    return count == 0 ? "" : fmt::format(" and {} more", fmt::group_digits(count));
  };
  return fmt::format("rank{} {}{} on {}{}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "),
                     more(ranks.size() - named), fmt::join(hosts, ", "), more(seen.size() - hosts.size()));
}

std::string describe_roll_call(std::span<const Answer> answers, FunctionRef<std::string_view(int)> host_of) {
  std::map<Answer, std::vector<int>> alike;
  std::map<Answer::Kind, int> lines;
  for (int rank = 0; rank < std::ssize(answers); ++rank) {
    Answer answer = answers[rank];
    if (!alike.contains(answer) && ++lines[answer.kind] >= most_lines_a_kind) answer.doing = "other places";
    alike[answer].push_back(rank);
  }
  std::string text;
  for (const auto& [answer, ranks] : alike) {
    const char* lead = answer.kind == Answer::Kind::none ? "Did not arrive, and no answer (stopped, dead or cut off)"
                       : answer.kind == Answer::Kind::absent ? "Did not arrive, still in "
                                                             : "Waiting in ";
    text += fmt::format("\n  {}{}: {}", lead, answer.doing, name_ranks(ranks, host_of));
  }
  return text;
}

}  // namespace megatrain
