#include <numeric>
#include <set>

#include "io/sampling/blend.hpp"
#include "io/sampling/permutation.hpp"
#include "io/sampling/source.hpp"
#include "parallel/balancer.hpp"
#include "tests/support/bench.hpp"

namespace megatrain::test {
namespace {

std::vector<int64_t> shuffled(RandomKey key, int64_t epoch, int64_t size) {
  std::vector<int64_t> order(size);
  for (int64_t index = 0; index < size; ++index) order[index] = permute(key, epoch, index, size);
  return order;
}

std::vector<int64_t> counting(int64_t size) {
  std::vector<int64_t> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

TEST_CASE("An epoch's shuffle visits each index once") {
  const int64_t size = GENERATE(1, 2, 3, 15, 16, 17, 255, 256, 257, 1000, 4097);
  std::vector<int64_t> order = shuffled({5}, 2, size);
  std::ranges::sort(order);
  CHECK(order == counting(size));
}

TEST_CASE("The shuffle is unrelated to the file's order, another epoch's and another seed's") {
  constexpr int64_t size = 2000;
  const std::vector<int64_t> order = shuffled({5}, 0, size);
  for (const auto& other : {counting(size), shuffled({5}, 1, size), shuffled({6}, 0, size)}) {
    check_frequency(sum(size, [&](int64_t i) { return order[i] < size / 2 && other[i] < size / 2 ? 1 : 0; }), size,
                    0.25);
  }
}

TEST_CASE("The shuffle reaches all of a range past 32 bits") {
  constexpr int64_t size = 3 * (int64_t{1} << 32), trials = 600;
  std::set<int64_t> places;
  for (int64_t index = 0; index < trials; ++index) places.insert(permute({5}, 0, index, size));
  CHECK(std::ssize(places) == trials);
  CHECK(*places.rbegin() < size);
  check_frequency(static_cast<double>(std::distance(places.lower_bound(size / 3), places.end())), trials, 2.0 / 3);
}

TEST_CASE("The balancer places each item once, within capacity, and opens bins only when they are needed") {
  std::mt19937_64 generator(GENERATE(range(0, 50)));
  std::vector<double> costs(generator() % 40);
  for (double& cost : costs) cost = static_cast<double>(1 + generator() % 100);
  const auto bins = static_cast<int64_t>(1 + generator() % 7);
  const double capacity = GENERATE(100.0, 250.0, std::numeric_limits<double>::infinity());

  Balancer balancer;
  balancer.deal(std::vector<double>(50, 1), 9);  // nothing of an earlier call may remain
  const auto placed = balancer.deal(costs, bins, capacity);
  CHECK(std::ranges::is_sorted(placed, {},
                               [&](const Balancer::Placed& one) { return std::pair(one.bin, -costs[one.item]); }));

  std::vector<int64_t> items;
  std::vector<double> loads(std::isinf(capacity) || placed.empty() ? bins : std::max(bins, placed.back().bin + 1));
  for (const auto& [bin, item] : placed) {
    items.push_back(item);
    loads.at(bin) += costs[item];
  }
  std::ranges::sort(items);
  CHECK(items == counting(std::ssize(costs)));
  const auto [lightest, heaviest] = std::ranges::minmax(loads);
  CHECK(heaviest <= capacity);
  if (std::ssize(loads) == bins) {  // the heaviest bin was the lightest before its last item
    CHECK(heaviest - lightest <= (costs.empty() ? 0 : std::ranges::max(costs)));
  } else {  // the newest bin's first item fitted nowhere else
    const auto opener = std::ranges::find(placed, placed.back().bin, &Balancer::Placed::bin);
    CHECK(*std::min_element(loads.begin(), loads.end() - 1) + costs[opener->item] > capacity);
  }
}

using Ids = std::vector<int32_t>;

class MemoryCorpus final : public Corpus {
 public:
  /// Bare documents are given an order that puts repeats side by side, as a converted corpus's does.
  MemoryCorpus(const std::vector<Ids>& documents, CorpusFormat origin) : order_(counting(std::ssize(documents))) {
    for (const Ids& document : documents) {
      ranges_.push_back({std::ssize(ids_), std::ssize(document)});
      ids_.insert(ids_.end(), document.begin(), document.end());
    }
    facts_ = {.origin = origin, .documents = std::ssize(documents), .tokens = std::ssize(ids_)};
    facts_.has_hash_order = facts_.is_bare();
    if (facts_.has_hash_order) std::ranges::stable_sort(order_, {}, [&](int64_t index) { return documents[index]; });
  }

  Range document(int64_t index) const override { return ranges_.at(index); }
  void read(int64_t first, std::span<int32_t> ids) const override {
    for (int32_t& id : ids) id = ids_.at(first++);
  }
  int64_t in_hash_order(int64_t place) const override { return order_.at(place); }
  std::string where(int64_t index) const override { return "document " + std::to_string(index); }

 private:
  std::vector<int64_t> order_;
  std::vector<Range> ranges_;
  Ids ids_;
};

std::multiset<Ids> contents(const DocumentSet& set) {
  std::multiset<Ids> documents;
  for (int64_t index = 0; index < set.size(); ++index) {
    const Range range = set.corpus->document(set.document(index));
    Ids ids(range.count);
    set.corpus->read(range.first, ids);
    documents.insert(ids);
  }
  return documents;
}

TEST_CASE("A held-out range keeps repeats together") {
  std::vector<Ids> documents(40);
  for (size_t i = 0; i < documents.size(); ++i) documents[i].assign(1 + i % 13, static_cast<int32_t>(4 + i % 13));
  const MemoryCorpus corpus(documents, CorpusFormat::fasta);
  std::ranges::sort(documents);

  for (int64_t count = 0; count <= corpus.size(); ++count) {
    CAPTURE(count);
    DocumentSet rest = DocumentSet::whole(corpus);
    std::multiset<Ids> held = contents(rest.hold_out(count)), kept = contents(rest);
    CHECK(std::ssize(held) >= count);
    CHECK(std::ssize(held) < count + 4);  // no document occurs more than four times
    CHECK(std::ranges::none_of(held, [&](const Ids& document) { return kept.contains(document); }));
    kept.merge(held);
    CHECK(std::ranges::equal(kept, documents));
  }
}

constexpr int32_t begin_id = 0, end_id = 1, mask_id = 2, first_word = 3;

/// Documents of up to 20 tokens, some of them empty, in which no word occurs twice.
std::vector<Ids> distinct_words(std::mt19937_64& generator) {
  std::vector<Ids> documents(5 + generator() % 20);
  int32_t next = first_word;
  for (Ids& document : documents) {
    document.resize(generator() % 4 == 0 ? 0 : generator() % 21);
    for (int32_t& id : document) id = next++;
  }
  return documents;
}

std::vector<Sample> all_pieces(const Sampler& sampler) {
  std::vector<Sample> samples;
  for (int64_t index = 0; index < sampler.size(); ++index) sampler.append_pieces(index, samples);
  return samples;
}

TEST_CASE("Samples of any kind fit, are as long as they were said to be, and their splits score each word once") {
  std::mt19937_64 generator(GENERATE(range(0, 40)));
  const Objective objective = GENERATE(Objective::masked, Objective::causal);
  const Source::Kind kind = GENERATE(Source::Kind::documents, Source::Kind::windows);
  const MemoryCorpus corpus(distinct_words(generator),
                            generator() % 2 == 0 ? CorpusFormat::text : CorpusFormat::tfrecord);
  const ModelConfig model{
      .objective = objective, .vocab = 600, .special = {.begin = begin_id, .end = end_id, .mask = mask_id}};
  const SamplerConfig config{
      .seq_len = static_cast<int64_t>(3 + generator() % 12), .shuffle = generator() % 2 == 0, .mask_rate = 1};
  const Labeller labeller(model, nullptr, config);
  Source kept(kind, {corpus, {{begin_id}, {end_id}}, model.vocab, end_id});
  const Source held = kept.hold_out(kept.units() / 4);

  std::multiset<int32_t> scored;
  for (const Source& source : {kept, held}) {
    const std::vector<Sample> pieces = all_pieces(*source.sampler(labeller, config, std::nullopt));
    // A causal stream's first token is never a label.
    if (objective == Objective::causal && kind == Source::Kind::windows && !pieces.empty())
      scored.insert(pieces[0].input[0]);
    for (const Sample& piece : pieces) {
      CHECK(std::ssize(piece.input) <= config.seq_len);
      scored.insert(piece.labels.begin(), piece.labels.end());
    }
  }
  Ids words(corpus.tokens());
  std::iota(words.begin(), words.end(), first_word);
  CHECK(Ids(scored.lower_bound(first_word), scored.end()) == words);

  const auto sampler = kept.sampler(labeller, config, RandomKey{7});
  Sample sample;
  for (int64_t epoch = 0; epoch < 2; ++epoch) {
    std::multiset<int32_t> seen;
    for (int64_t number = epoch * sampler->size(); number < (epoch + 1) * sampler->size(); ++number) {
      sampler->fill(number, sample);
      CHECK(sampler->lengths(number).input == std::ssize(sample.input));
      CHECK(sample.labels.size() == sample.input.size());
      CHECK(std::reduce(sample.segments.begin(), sample.segments.end()) ==
            (kind == Source::Kind::windows ? std::ssize(sample.input) : 0));
      seen.insert(sample.labels.begin(), sample.labels.end());
    }
    CHECK(std::adjacent_find(seen.lower_bound(first_word), seen.end()) == seen.end());
  }
}

TEST_CASE("An id outside the vocabulary is named with its document, whatever the frame") {
  const int32_t bad = GENERATE(-1, 9);
  const MemoryCorpus corpus({{3, 4}, {}, {5, bad}, {6}}, CorpusFormat::text);
  const TokenStream stream(corpus, GENERATE(Frame{}, Frame{{begin_id}, {end_id}}), 9, end_id);
  Ids ids(stream.tokens());
  CHECK_THROWS_WITH(stream.read(0, ids), Catch::Matchers::StartsWith(fmt::format("document 2: id {} ", bad)));
}

TEST_CASE("A blend's weights hold over any stretch, and each source counts on without a gap") {
  std::mt19937_64 generator(GENERATE(range(0, 60)));
  std::vector<int64_t> weights(2 + generator() % 12);
  for (int64_t& weight : weights)
    weight = static_cast<int64_t>(1 + generator() % (uint64_t{1} << (1 + generator() % 12)));
  const auto total = static_cast<double>(std::reduce(weights.begin(), weights.end()));
  const Interleaving blend(weights, weights);

  const int64_t first = generator() % 2 == 0 ? 0 : 10'000'000'000;
  std::vector<int64_t> counts(weights.size()), next(weights.size(), -1);
  std::vector<double> least(weights.size()), most(weights.size());  // of each source's lead over its share
  bool has_gap = false;
  for (int64_t taken = 1; taken <= 3000; ++taken) {
    const auto [source, number] = blend.repeating(first + taken - 1);
    has_gap |= next[source] >= 0 && number != next[source];
    next[source] = number + 1;
    ++counts[source];
    for (size_t i = 0; i < weights.size(); ++i) {
      const double lead = static_cast<double>(counts[i]) - static_cast<double>(taken * weights[i]) / total;
      least[i] = std::min(least[i], lead);
      most[i] = std::max(most[i], lead);
    }
  }
  CHECK_FALSE(has_gap);
  for (size_t i = 0; i < weights.size(); ++i) CHECK(most[i] - least[i] < 2.5);
}

TEST_CASE("Sources that weigh as their sizes fill an epoch exactly, and so do any that are evaluated") {
  std::mt19937_64 generator(GENERATE(range(0, 30)));
  std::vector<int64_t> sizes(1 + generator() % 8), weights(sizes.size());
  std::set<std::pair<size_t, int64_t>> expected, trained, evaluated;
  for (size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = static_cast<int64_t>(1 + generator() % 50);
    weights[i] = static_cast<int64_t>(1 + generator() % 1000);
    for (const int64_t number : counting(sizes[i])) expected.emplace(i, number);
  }
  const Interleaving by_size(sizes, sizes), by_weight(weights, sizes);
  for (const int64_t number : counting(std::ssize(expected))) {
    trained.emplace(by_size.repeating(number).source, by_size.repeating(number).number);
    evaluated.emplace(by_weight.once_each(number).source, by_weight.once_each(number).number);
  }
  CHECK(trained == expected);
  CHECK(evaluated == expected);
}

}  // namespace
}  // namespace megatrain::test
