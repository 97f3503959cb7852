// Builds the share of every rank of a full-size job with the trainer's own code, in one process.
#include <map>
#include <numeric>
#include <random>

#include "core/backend/dry_backend.hpp"
#include "core/model/cost.hpp"
#include "io/sampling/batch_share.hpp"
#include "parallel/model_share.hpp"
#include "parallel/process_grid.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/presets.hpp"

namespace megatrain::test {
namespace {

struct FullSizeJob {
  const char* name;
  ModelConfig model;
  Layout layout;
  int ranks;
  int64_t sequences;
};

ModelConfig with_vocab(std::string_view name, int64_t vocab) {
  ModelConfig model = preset(name);
  model.vocab = vocab;
  model.derive();
  return model;
}

ModelConfig gpt_175b() {
  ModelConfig model = preset("gpt2");
  model.layers = 96;
  model.hidden = 12288;
  model.heads = 96;
  model.ffn = 4 * 12288;
  model.vocab = 50257;
  model.derive();
  return model;
}

std::vector<FullSizeJob> full_size_jobs() {
  constexpr auto interleaved = PipelineSchedule::interleaved;
  return {
      {"11B, ZeRO-1", with_vocab("megatron-11b", 64), {.tensor = 8}, 6144, 6144},
      {"175B", gpt_175b(), {.tensor = 8, .pipeline = 16, .schedule = interleaved, .chunks = 3}, 6144, 3000},
      {"BART, ZeRO-3", with_vocab("bart-base", 50265), {.tensor = 2, .zero = 3, .zero_shards = 96}, 6144, 2000},
      {"RoBERTa, a lost node", with_vocab("roberta-base", 33), {}, 6138, 100'003},
      {"GPT-2, a lost node", with_vocab("gpt2", 50257), {.tensor = 3, .pipeline = 11, .zero = 0}, 6138, 512},
  };
}

/// What MPI_Comm_split gives each rank.
std::vector<Coordinate> split(int ranks, FunctionRef<int64_t(int)> color_of) {
  std::map<int64_t, int> sizes;
  std::vector<Coordinate> members(ranks);
  for (int rank = 0; rank < ranks; ++rank) members[rank].rank = sizes[color_of(rank)]++;
  for (int rank = 0; rank < ranks; ++rank) members[rank].size = sizes[color_of(rank)];
  return members;
}

class Grid {
 public:
  Grid() {
    for (int rank = 0; rank < job.ranks; ++rank) colors.emplace_back(places.emplace_back(job.layout, rank, job.ranks));
    tensor = split(job.ranks, [&](int rank) { return colors[rank].tensor; });
    pipeline = split(job.ranks, [&](int rank) { return colors[rank].pipeline; });
    data = split(job.ranks, [&](int rank) { return colors[rank].data; });
    shards = split(job.ranks, [&](int rank) { return colors[rank].data * job.ranks + colors[rank].shards; });
    replicas = split(job.ranks, [&](int rank) { return colors[rank].data * job.ranks + colors[rank].replicas; });
  }

  const FullSizeJob job = GENERATE(from_range(full_size_jobs()));
  std::vector<Place> places;
  std::vector<GridColors> colors;
  std::vector<Coordinate> tensor, pipeline, data, shards, replicas;
};

TEST_CASE_METHOD(Grid, "Each of 6,144 ranks has a place of its own, and each group's ranks differ along one axis") {
  INFO(job.name);
  const int64_t data_ranks = job.ranks / job.layout.tensor / job.layout.pipeline;
  const int64_t sharing = job.layout.zero == 0 ? 1 : job.layout.zero_shards > 0 ? job.layout.zero_shards : data_ranks;
  const auto position_of = [&](int rank) {
    return std::array{tensor[rank].rank, pipeline[rank].rank, shards[rank].rank, replicas[rank].rank};
  };
  std::set<std::array<int, 4>> positions;
  std::map<std::array<int, 3>, std::array<int, 4>> rest_of_group;
  int64_t wrong_size = 0, misplaced = 0, mixed = 0;
  for (int rank = 0; rank < job.ranks; ++rank) {
    positions.insert(position_of(rank));
    const Place& place = places[rank];
    const GridColors& own = colors[rank];
    const auto check = [&](Coordinate member, Coordinate placed, int64_t size) {
      wrong_size += member.size != size || placed.size != size ? 1 : 0;
      misplaced += member.rank != placed.rank ? 1 : 0;
    };
    check(tensor[rank], place.tensor, job.layout.tensor);
    check(pipeline[rank], place.pipeline, job.layout.pipeline);
    check(data[rank], place.data, data_ranks);
    check(shards[rank], place.shard, sharing);
    check(replicas[rank], place.replica, data_ranks / sharing);
    for (const std::array<int, 3>& group :
         {std::array{0, 0, own.tensor}, std::array{1, 0, own.pipeline}, std::array{2, own.data, own.shards},
          std::array{3, own.data, own.replicas}}) {
      std::array rest = position_of(rank);
      rest[group[0]] = 0;
      mixed += rest_of_group.try_emplace(group, rest).first->second != rest ? 1 : 0;
    }
  }
  CHECK(std::ssize(positions) == job.ranks);
  CHECK(wrong_size == 0);
  CHECK(misplaced == 0);
  CHECK(mixed == 0);
}

/// What all ranks have of one logical tensor.
class Coverage {
 public:
  /// The ranks that keep one copy of a slice must come in the order of its elements.
  void add(const Shard& shard) {
    const Rectangle& region = shard.slice->region;
    size_t index = 0;
    while (index < slices_.size() &&
           (slices_[index].region.rows != region.rows || slices_[index].region.cols != region.cols))
      ++index;
    if (index == slices_.size()) slices_.push_back({region, std::vector<int64_t>(shard.copies)});
    OfSlice& slice = slices_[index];
    is_sound_ &= std::ssize(slice.kept) == shard.copies && slice.kept.at(shard.copy) == shard.elements.first;
    slice.kept.at(shard.copy) = shard.elements.end();
    if (const Range saved = saved_elements(shard); saved.count > 0) {
      is_sound_ &= shard.elements.overlap(saved) == saved;
      slice.saved.push_back(saved);
    }
  }

  bool is_sliced_once(const Parameter& parameter) const {
    const Rectangle whole{{0, std::max<int64_t>(parameter.rows, 1)}, {0, parameter.cols}};
    const auto shared = [](const Rectangle& a, const Rectangle& b) {
      return a.rows.overlap(b.rows).count * a.cols.overlap(b.cols).count;
    };
    int64_t inside = 0, overlaps = 0;
    for (const OfSlice& slice : slices_) {
      inside += shared(whole, slice.region);
      for (const OfSlice& other : slices_) overlaps += shared(slice.region, other.region);
    }
    return inside == whole.size() && overlaps == whole.size();  // each with itself, and no more
  }

  bool is_kept_once_a_copy() const {
    return is_sound_ && std::ranges::all_of(slices_, [](const OfSlice& slice) {
             return slice.kept == std::vector(slice.kept.size(), slice.region.size());
           });
  }

  bool is_saved_once() {
    return std::ranges::all_of(slices_, [](OfSlice& slice) {
      std::sort(slice.saved.begin(), slice.saved.end(), [](Range a, Range b) { return a.first < b.first; });
      int64_t next = 0;
      for (const Range range : slice.saved) next = range.first == next ? range.end() : -1;
      return next == slice.region.size();
    });
  }

 private:
  struct OfSlice {
    Rectangle region;
    std::vector<int64_t> kept;  ///< so far, of each copy
    std::vector<Range> saved{};
  };

  std::vector<OfSlice> slices_;
  bool is_sound_ = true;
};

TEST_CASE_METHOD(Grid, "Over 6,144 ranks each element is in one slice, in one shard a copy, and saved by one rank") {
  INFO(job.name);
  const ReplicaConfig config{.model = job.model, .layout = job.layout, .precision = DType::bf16, .longest = 1024};
  std::map<int, ModelShare> shares;  // a data group's ranks have the same
  for (int rank = 0; rank < job.ranks; ++rank) shares.try_emplace(colors[rank].data, config, places[rank]);
  const std::vector<Coordinate> tied = split(job.ranks, [&](int rank) {
    return shares.at(colors[rank].data).has_tied_table() ? colors[rank].pipeline : -1 - rank;
  });

  const std::vector<Parameter> parameters = describe_parameters(job.model);
  std::vector<Coverage> coverages(parameters.size());
  DryBackend backend;
  for (int rank = 0; rank < job.ranks; ++rank) {
    const auto link = [&](const std::vector<Coordinate>& group) {
      return LocalCommunicator(group[rank].rank, group[rank].size);
    };
    std::array links{link(tensor), link(pipeline), link(shards), link(replicas), link(tied)};
    const ShardedParameters own =
        shares.at(colors[rank].data).make_parameters(backend, {links[0], links[1], links[2], links[3], links[4]});
    const Shard* shard = own.shards().data();
    for (size_t i = 0, count = own.shards().size(); i < count; ++i) {
      if (shard[i].elements.count > 0) coverages.at(i).add(shard[i]);
    }
  }

  std::vector<std::string> badly_sliced, badly_kept, badly_saved;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!coverages[i].is_sliced_once(parameters[i])) badly_sliced.push_back(parameters[i].name);
    if (!coverages[i].is_kept_once_a_copy()) badly_kept.push_back(parameters[i].name);
    if (!coverages[i].is_saved_once()) badly_saved.push_back(parameters[i].name);
  }
  CHECK(parameters.size() > 100);
  CHECK_THAT(badly_sliced, Catch::Matchers::Equals(std::vector<std::string>{}));
  CHECK_THAT(badly_kept, Catch::Matchers::Equals(std::vector<std::string>{}));
  CHECK_THAT(badly_saved, Catch::Matchers::Equals(std::vector<std::string>{}));
}

TEST_CASE("Of 6,144 ranks that keep the same tensor, only as many write it as get 64 KiB") {
  for (const auto& [size, writers] : {std::pair{768, 1}, {768 * 3072, 144}, {1 << 30, 6144}}) {
    const Slice slice{{"weight", 0, size}, {{0, 1}, {0, size}}};
    int found = 0;
    for (int copy = 0; copy < 6144; ++copy)
      found += saved_elements({&slice, {0, size}, {}, {}, {}, copy, 6144}).count > 0 ? 1 : 0;
    CHECK(found == writers);
  }
}

TEST_CASE_METHOD(Grid, "Over 6,144 ranks each sample is looked up once and trained on once, in equal loads") {
  INFO(job.name);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::lognormal_distribution<double> protein(5.5, 0.7);
  std::vector<double> costs(job.sequences);
  for (double& cost : costs) cost = forward_flops(job.model, {std::min(1 + static_cast<int>(protein(random)), 1024)});

  const std::vector<Coordinate> seats = split(job.ranks, [&](int rank) {
    return colors[rank].data * job.ranks + BatchShare(job.sequences, data[rank]).table();
  });
  std::map<int, Balancer> balancers;
  std::map<int, std::span<const Balancer::Placed>> deals;  // a table's ranks all make the same
  const int64_t data_groups = job.ranks / data[0].size;
  std::vector<int> looked_up(data_groups * job.sequences), trained(looked_up.size());
  int64_t misseated = 0, most_sorted = 0;
  double heaviest = 0;
  for (int rank = 0; rank < job.ranks; ++rank) {
    const BatchShare share(job.sequences, data[rank]);
    const auto [first, count] = share.samples();
    misseated += share.seat().rank != seats[rank].rank || share.seat().size != seats[rank].size ? 1 : 0;
    most_sorted = std::max(most_sorted, count);
    if (!deals.contains(share.table()))
      deals[share.table()] = balancers[share.table()].deal(std::span(costs).subspan(first, count), seats[rank].size);

    const int64_t start = colors[rank].data * job.sequences + first;
    for (int64_t i = share.looked_up().first; i < share.looked_up().end(); ++i) ++looked_up.at(start + i);
    double load = 0;
    for (const Balancer::Placed& own : share.own(deals[share.table()])) {
      ++trained.at(start + own.item);
      load += costs[first + own.item];
    }
    heaviest = std::max(heaviest, load);
  }
  CHECK(misseated == 0);
  CHECK(std::ranges::count(looked_up, 1) == std::ssize(looked_up));
  CHECK(std::ranges::count(trained, 1) == std::ssize(trained));
  CHECK(most_sorted < 33'000);
  const double mean = std::reduce(costs.begin(), costs.end()) / data[0].size;
  CHECK(heaviest <= 1.03 * std::max(mean, std::ranges::max(costs)));
}

}  // namespace
}  // namespace megatrain::test
