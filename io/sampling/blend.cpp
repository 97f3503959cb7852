#include "io/sampling/blend.hpp"

#include <cmath>
#include <numeric>
#include <set>

namespace megatrain {
namespace {

__extension__ using Wide = __int128;

std::vector<int64_t> sizes_of(const std::vector<std::unique_ptr<Sampler>>& sources) {
  std::vector<int64_t> sizes(sources.size());
  std::ranges::transform(sources, sizes.begin(), &Sampler::size);
  return sizes;
}

std::vector<int64_t> whole_numbers(std::span<const double> weights) {
  const double largest = std::ranges::max(weights);
  std::vector<int64_t> scaled(weights.size());
  std::ranges::transform(weights, scaled.begin(), [&](double weight) {
    return std::max<int64_t>(std::llround(weight / largest * 0x1p60 / static_cast<double>(weights.size())), 1);
  });
  return scaled;
}

}  // namespace

Interleaving::Interleaving(std::span<const int64_t> weights, std::span<const int64_t> sizes) : sources_(sizes.size()) {
  std::set<std::pair<int64_t, size_t>> unjoined;  // weight and node
  const auto add = [&](const Node& node) {
    unjoined.emplace(node.weight, nodes_.size());
    nodes_.push_back(node);
  };
  for (size_t i = 0; i < sources_; ++i) add({weights[i], sizes[i]});
  while (unjoined.size() > 1) {
    const size_t left = unjoined.extract(unjoined.begin()).value().second;
    const size_t right = unjoined.extract(unjoined.begin()).value().second;
    add({nodes_[left].weight + nodes_[right].weight, nodes_[left].size + nodes_[right].size, left, right});
  }
}

Interleaving::Pick Interleaving::pick(int64_t number, bool once) const {
  size_t at = nodes_.size() - 1;
  while (at >= sources_) {
    const Node& fork = nodes_[at];
    const auto gone_left = [&](int64_t of) {
      const auto count = static_cast<int64_t>((Wide{of} * nodes_[fork.left].weight + fork.weight / 2) / fork.weight);
      return once ? std::clamp(count, of - nodes_[fork.right].size, nodes_[fork.left].size) : count;
    };
    const int64_t before = gone_left(number);
    const bool goes_left = gone_left(number + 1) > before;
    at = goes_left ? fork.left : fork.right;
    number = goes_left ? before : number - before;
  }
  return {at, number};
}

Blend::Blend(std::vector<std::unique_ptr<Sampler>> sources, std::span<const double> weights, bool shuffle)
    : sources_(std::move(sources)),
      sizes_(sizes_of(sources_)),
      starts_(sizes_.size() + 1),
      weights_(weights.empty() ? sizes_ : whole_numbers(weights)),
      interleaving_(weights_, sizes_),
      in_turn_(weights.empty() && !shuffle) {
  std::partial_sum(sizes_.begin(), sizes_.end(), starts_.begin() + 1);
}

Interleaving::Pick Blend::pick(int64_t number) const {
  if (!in_turn_) return interleaving_.repeating(number);
  const int64_t index = number % size();
  const auto source = static_cast<size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin() - 1);
  return {source, number / size() * sizes_[source] + index - starts_[source]};
}

void Blend::fill(int64_t number, Sample& sample) const {
  const auto [source, own] = pick(number);
  sources_[source]->fill(own, sample);
  sample.number = number;
}

SampleLengths Blend::lengths(int64_t number) const {
  const auto [source, own] = pick(number);
  return sources_[source]->lengths(own);
}

void Blend::append_pieces(int64_t index, std::vector<Sample>& samples) const {
  const auto [source, own] = interleaving_.once_each(index);
  sources_[source]->append_pieces(own, samples);
}

double Blend::share(size_t index) const {
  return static_cast<double>(weights_[index]) / static_cast<double>(std::reduce(weights_.begin(), weights_.end()));
}

}  // namespace megatrain
