#include <numeric>
#include <set>

#include "io/corpus/open_corpus.hpp"
#include "io/sampling/document_set.hpp"
#include "io/sampling/permutation.hpp"
#include "parallel/balancer.hpp"
#include "tests/support/bench.hpp"
#include "tests/support/temporary_folder.hpp"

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

using Document = std::vector<uint8_t>;

std::unique_ptr<Corpus> write_corpus(const Group& world, const fs::path& path, const std::vector<Document>& documents) {
  std::string lines;
  for (const Document& document : documents) lines.append(document.begin(), document.end()) += '\n';
  replace_file(path, lines);
  return open_corpus(world, std::span(&path, 1), {read_tokenizer({"bytes"}), {DocumentUnit::line}, path.parent_path()},
                     [](double) {});
}

std::multiset<Document> contents(const DocumentSet& set) {
  std::multiset<Document> documents;
  for (int64_t index = 0; index < set.size(); ++index) {
    const Range range = set.corpus->document(set.document(index));
    std::vector<int32_t> ids(range.count);
    set.corpus->read(range.first, ids);
    documents.emplace(ids.begin(), ids.end());
  }
  return documents;
}

TEST_CASE("A held-out range keeps repeats together, however the file is ordered") {
  std::vector<Document> documents(40);
  for (size_t i = 0; i < documents.size(); ++i) documents[i].assign(1 + i % 13, static_cast<uint8_t>('a' + i % 13));
  const Group world = Group::world();
  const TemporaryFolder folder(world);
  const auto corpus = write_corpus(world, folder / "scattered.h5", documents);
  std::ranges::sort(documents);
  const auto sorted = write_corpus(world, folder / "sorted.h5", documents);

  for (int64_t count = 0; count <= corpus->size(); ++count) {
    CAPTURE(count);
    DocumentSet rest = DocumentSet::whole(*corpus);
    std::multiset<Document> held = contents(rest.hold_out(count)), kept = contents(rest);
    CHECK(std::ssize(held) >= count);
    CHECK(std::ssize(held) < count + 4);  // no document occurs more than four times
    CHECK(std::ranges::none_of(held, [&](const Document& document) { return kept.contains(document); }));
    CHECK(held == contents(DocumentSet::whole(*sorted).hold_out(count)));
    kept.merge(held);
    CHECK(std::ranges::equal(kept, documents));
  }
}

}  // namespace
}  // namespace megatrain::test
