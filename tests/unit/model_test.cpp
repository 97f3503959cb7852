#include <omp.h>

#include <map>

#include "core/optimizer/optimizer.hpp"
#include "parallel/replica.hpp"
#include "tests/support/bench.hpp"
#include "tests/support/presets.hpp"

namespace megatrain::test {
namespace {

constexpr int64_t longest = 70;
constexpr int64_t most_tokens = 160;

/// A small model of a preset's family, with dropout.
ModelConfig small(std::string_view family, DType precision) {
  ModelConfig model = preset(family);
  model.layers = model.objective == Objective::seq2seq ? 2 : 3;
  model.hidden = 48;
  model.heads = 2;
  model.kv_heads = std::min<int64_t>(model.kv_heads, 1);
  model.ffn = 72;
  model.vocab = 33;
  model.special.mask = 32;
  model.window = 5;
  model.context = longest;
  model.dropout = model.embedding_dropout = model.activation_dropout = 0.1;
  model.attention_dropout = precision == DType::fp32 ? 0.1 : 0;  // in 16 bits, cuDNN would draw its own
  model.scale_scores = true;  // these tests' large weights would saturate the softmax
  model.derive();
  return model;
}

ModelConfig each_family(DType precision) {
  const std::string_view family =
      GENERATE("roberta-base", "bert-base", "esm2-8m", "gpt-neo-1.3b", "megatron-11b", "llama3-8b", "bart-base");
  return small(family, precision);
}

/// Random tokens, of which every third has a label. Only a seq2seq model reads the sources.
std::vector<Sample> make_samples(const std::vector<int64_t>& lengths, int64_t first_number = 0) {
  std::vector<Sample> samples;
  for (const int64_t length : lengths) {
    Sample& sample = samples.emplace_back(Sample{first_number + std::ssize(samples)});
    std::mt19937_64 generator(sample.number);
    for (int64_t position = 0; position < length; ++position) {
      sample.input.push_back(static_cast<int32_t>(generator() % 33));
      sample.labels.push_back(position % 3 == 1 ? static_cast<int32_t>(generator() % 33) : no_label);
      if (position % 4 == 0) sample.source.push_back(static_cast<int32_t>(generator() % 33));
    }
  }
  return samples;
}

using Tensors = std::map<std::string, Matrix>;

struct Result {
  double loss = 0;
  Tensors gradients;

  double largest() const {
    double most = 0;
    for (const auto& [name, gradient] : gradients) most = std::max(most, gradient.largest());
    return most;
  }
};

/// Some stages on one rank. Its weights are larger than initial ones and none is zero, so that every path counts.
class Model {
 public:
  Model(Bench& bench, const ModelConfig& config, const std::vector<Range>& parts)
      : bench_(bench),
        config_(config),
        positions_(bench.backend(), config, longest),
        workspace_{new_arena(), new_arena()} {
    for (const Range range : parts) stages.emplace_back(Blueprint{config_, table_, {1}}, range);
    parameters_.emplace(bench.backend(), table_, ShardedParameters::Options{bench.precision()});
    loss_ = bench.put({1, 1}, DType::fp64);

    Bench source(cpu, DType::bf16);  // numbers that every precision holds
    for (const Shard& shard : parameters_->shards()) {
      const Parameter& parameter = shard.slice->parameter;
      weights[parameter.name] = source.random(1, parameter.size(), parameter.is_matrix() ? 0.2 : 1);
    }
    load_weights();
  }
  Model(Bench& bench, const ModelConfig& config) : Model(bench, config, {all_parts(config)}) {}

  void load_weights() {
    for (const Shard& shard : parameters_->shards()) bench_.set(shard.master, weights[shard.slice->parameter.name]);
    parameters_->adopt_masters();
  }

  /// A training pass with memory of its own.
  Pass begin_pass(std::span<const Sample> samples) {
    Backend& backend = bench_.backend();
    std::vector<const Sample*> members;
    for (const Sample& sample : samples) members.push_back(&sample);
    StagedBatch& staged = batches_.emplace_back(backend, config_, most_tokens, 0, 1);
    staged.pack(members);
    Arena& arena = arenas_.emplace_back(new_arena());
    return {.backend = backend,
            .arena = &arena,
            .workspace = workspace_,
            .tensor_group = alone_,
            .parameters = *parameters_,
            .batch = staged.upload(backend, arena),
            .training = true,
            .loss_sum = loss_,
            .position_table = *positions_,
            .longest = longest,
            .recompute = recompute,
            .host = offload ? &arenas_.emplace_back(new_arena(Memory::staging)) : nullptr};
  }

  /// The sums since the last call.
  Result take_result() {
    Result result{bench_.get(loss_)(0, 0), {}};
    for (const Shard& shard : parameters_->shards())
      result.gradients[shard.slice->parameter.name] = bench_.get(shard.gradient);
    bench_.backend().zero(loss_);
    parameters_->begin_step(1);
    batches_.clear();
    arenas_.clear();
    memories_.resize(2);  // the workspace's
    return result;
  }

  /// For a model of one stage.
  Result train(const std::vector<std::vector<Sample>>& micro_batches) {
    for (const std::vector<Sample>& samples : micro_batches) {
      Pass pass = begin_pass(samples);
      Stage::Saved saved;
      stages.front().forward(pass, saved, {});
      stages.front().backward(pass, saved, {});
    }
    return take_result();
  }

  std::deque<Stage> stages;
  Tensors weights;
  Recompute recompute = Recompute::none;
  bool offload = false;

 private:
  Arena new_arena(Memory kind = Memory::device) {
    const Buffer& memory = memories_.emplace_back(bench_.backend(), DType::byte, 1, 1 << 22, kind);
    return {memory->data, memory->bytes()};
  }

  Bench& bench_;
  ModelConfig config_;
  ParameterTable table_{0, 1};
  LocalCommunicator alone_;
  std::optional<ShardedParameters> parameters_;
  Tensor loss_;
  std::deque<StagedBatch> batches_;
  std::deque<Buffer> memories_;
  std::deque<Arena> arenas_;
  PositionTable positions_;
  Workspace workspace_;
};

/// A gradient tensor is within `tolerance` of its own largest value, plus a hundredth of that of the model's.
void check_match(const Result& actual, const Result& expected, double tolerance = 1e-5) {
  CHECK(std::abs(actual.loss - expected.loss) <= std::min(tolerance, 0.01) * expected.loss);
  const double floor = expected.largest() / 100;
  REQUIRE(floor > 0);
  for (const auto& [name, gradient] : expected.gradients) {
    INFO(name);
    check_close(actual.gradients.at(name), gradient, tolerance * (gradient.largest() + floor));
  }
}

TEST_CASE("Zero logits over 33 tokens give ln 33, although the vocabulary is padded", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  Model model(bench, small("esm2-8m", bench.precision()));
  for (const char* name : {"embedding/tokens/weight", "head/output/bias"})
    std::ranges::fill(model.weights.at(name).values, 0);
  model.load_weights();
  const std::vector<Sample> samples = make_samples({30});
  CHECK_THAT(model.train({samples}).loss / static_cast<double>(samples[0].targets()),
             Catch::Matchers::WithinRel(std::log(33.0), 1e-6));
}

TEST_CASE("Every parameter's gradient matches finite differences of the loss") {
  Bench bench(cpu, DType::fp32);
  Model model(bench, each_family(DType::fp32));
  const std::vector<Sample> samples = make_samples({14, 9});
  const Result result = model.train({samples});
  for (const auto& entry : result.gradients) {
    const std::string& name = entry.first;
    const Matrix& gradient = entry.second;
    // Half along the gradient and half at random, so that it finds a part that is missing as well as one that is wrong.
    const Matrix noise = bench.random(1, gradient.cols), original = model.weights[name];
    const double scale = gradient.largest() + 1e-3;
    const Matrix direction =
        Matrix::of(1, gradient.cols, [&](int64_t, int64_t i) { return gradient.values[i] / scale + noise.values[i]; });
    const auto loss_at = [&](double step) {
      model.weights[name] = Matrix::of(
          1, original.cols, [&](int64_t, int64_t i) { return original.values[i] + step * direction.values[i]; });
      model.load_weights();
      return model.train({samples}).loss;
    };
    constexpr double step = 2e-3;
    const double measured = (loss_at(step) - loss_at(-step)) / (2 * step);
    const double predicted = sum(gradient.cols, [&](int64_t i) { return gradient.values[i] * direction.values[i]; });
    const double rounding = 4 * roundoff(DType::fp32) * result.loss / step;
    CAPTURE(name, measured, predicted);
    CHECK(std::abs(measured - predicted) <= 2e-3 * std::abs(predicted) + rounding);
    model.weights[name] = original;
  }
}

TEST_CASE("Loss and gradients on each back end and precision follow the CPU's in fp32", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const ModelConfig config = each_family(bench.precision());
  const std::vector<Sample> samples = make_samples({longest, 33, 5});
  Bench reference(cpu, DType::fp32);
  // A gradient passes through about a hundred roundings, whose errors add as a random walk.
  const double tolerance = bench.precision() == DType::fp32 ? 1e-5 : 20 * roundoff(bench.precision());
  check_match(Model(bench, config).train({samples}), Model(reference, config).train({samples}), tolerance);
}

TEST_CASE("How samples are packed changes neither loss nor gradients, and those without targets add nothing",
          "[device]") {
  Bench bench = Bench::on_each_device();
  Model model(bench, each_family(DType::fp32));
  const std::vector<Sample> samples = make_samples({longest, 33, 5});
  check_match(model.train({{samples[1]}, make_samples({1}, 3), {samples[0], samples[2]}}), model.train({samples}));
}

TEST_CASE("Changing one document leaves its neighbours' output bit-equal", "[device]") {
  Bench bench = Bench::on_each_device_and_precision();
  const ModelConfig config = each_family(bench.precision());
  Model model(bench, config, {{0, config.all_layers() - 1}});
  std::vector<Sample> samples = make_samples({50, 21, 9});
  const auto output = [&] {
    Pass pass = model.begin_pass(samples);
    Stage::Saved saved;
    return bench.get(model.stages[0].forward(pass, saved, {}).stream);
  };
  const Matrix before = output();
  samples[1].input = make_samples({21}, 100)[0].input;
  const Matrix after = output();
  check_equal(after.row_range({0, 50}), before.row_range({0, 50}));
  check_equal(after.row_range({71, 9}), before.row_range({71, 9}));
  CHECK(after.row_range({50, 21}) != before.row_range({50, 21}));
}

TEST_CASE("An isolated window matches its documents as samples of their own", "[device]") {
  Bench bench = Bench::on_each_device();
  ModelConfig config = small(GENERATE("esm2-8m", "gpt2", "llama3-8b"), DType::fp32);
  config.dropout = config.embedding_dropout = config.attention_dropout = config.activation_dropout = 0;
  const std::vector<Sample> documents = make_samples({7, 30, 2});
  Sample window;
  for (const Sample& document : documents) {
    window.input.insert(window.input.end(), document.input.begin(), document.input.end());
    window.labels.insert(window.labels.end(), document.labels.begin(), document.labels.end());
    window.segments.push_back(document.lengths().input);
  }
  Model model(bench, config);
  check_match(model.train({{window}}), model.train({documents}));
}

TEST_CASE("Stages cut anywhere match one, with two micro-batches in flight and any recompute, offload and backward",
          "[device]") {
  Bench bench = Bench::on_each_device();
  const ModelConfig config = each_family(DType::fp32);
  const std::vector<std::vector<Sample>> micro_batches{make_samples({40, 33}), make_samples({20, 11, 5}, 2)};
  const Result expected = Model(bench, config).train(micro_batches);

  std::mt19937_64 generator(static_cast<uint64_t>(config.family));
  for (int variant = 0; variant < 12; ++variant) {
    const auto [first, second] = std::minmax({static_cast<int64_t>(generator() % (config.all_layers() + 2)),
                                              static_cast<int64_t>(generator() % (config.all_layers() + 2))});
    CAPTURE(variant, first, second);
    Model model(bench, config, {{0, first}, {first, second - first}, {second, config.all_layers() + 1 - second}});
    model.recompute = static_cast<Recompute>(variant % 3);
    model.offload = variant % 2 == 1;
    const bool halves = variant >= 6;

    std::vector<Pass> passes{model.begin_pass(micro_batches[0]), model.begin_pass(micro_batches[1])};
    std::array<std::array<Stage::Saved, 2>, 3> saved;
    std::array<Boundary, 2> crossing;
    for (const int stage : {0, 1, 2}) {
      for (const int i : {0, 1}) {
        crossing[i] = model.stages[stage].forward(passes[i], saved[stage][i], crossing[i]);
        Arena shapes;
        const int64_t cut = std::array{first, second, config.all_layers() + 1}[stage];
        const Boundary promised = take_boundary(shapes, config, DType::fp32, passes[i].batch, cut);
        CHECK(crossing[i].stream.size() == promised.stream.size());
        CHECK(crossing[i].encoded.size() == promised.encoded.size());
      }
    }
    for (const int stage : {2, 1, 0}) {
      for (const int i : {0, 1}) {
        const Stage& own = model.stages[stage];
        crossing[i] = halves ? own.backward_input(passes[i], saved[stage][i], crossing[i])
                             : own.backward(passes[i], saved[stage][i], crossing[i]);
      }
    }
    for (int stage = 0; halves && stage < 3; ++stage) {
      for (const int i : {1, 0}) model.stages[stage].backward_weights(passes[i], saved[stage][i]);
    }
    check_match(model.take_result(), expected);
  }
}

/// Threads take tasks as they come free, so with several it is chance when each first needs its scratch memory.
class OneThread : Immovable {
 public:
  OneThread() { omp_set_num_threads(1); }
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

TEST_CASE("Steady steps fit the planned memory and allocate nothing", "[device]") {
  const OneThread one_thread;
  const DType precision = GENERATE(DType::fp32, DType::bf16, DType::fp16);
  const ReplicaConfig config{.model = each_family(precision),
                             .precision = precision,
                             .seed = {1},
                             .micro_tokens = most_tokens,
                             .longest = longest};
  const Group world = Group::world();
  const ProcessGrid grid(world);
  const Devices devices(grid, DeviceChoice::automatic);
  Backend& backend = devices.backend();
  Replica replica(devices, config, plan_memory(config, grid.place));
  replica.parameters().initialize(config.seed);
  replica.parameters().adopt_masters();
  const auto optimizer = make_optimizer(backend, {.betas = {0.9, 0.98}, .eps = 1e-6}, replica.parameters().shards(),
                                        {devices.world(), devices.data(), devices.data()});
  MicroBatches batches = replica.make_micro_batches();
  const Buffer loss(backend, DType::fp64, 1, 1), squared_norm(backend, DType::fp64, 1, 1);

  int64_t number = 0;
  const auto step = [&](const std::vector<int64_t>& lengths) {
    batches.pack(make_samples(lengths, 10 * number));
    replica.compute_gradients(batches, *loss, 0.01F);
    backend.zero(*squared_norm);
    optimizer->add_squared_norm({}, *squared_norm);
    optimizer->update({++number, 1e-3}, *squared_norm);
    replica.parameters().publish();
    replica.evaluate(batches, *loss);
    backend.synchronize();
  };
  step({longest, longest, longest, longest, 20, 20});
  const int64_t allocations = backend.allocations();
  step({3});
  step({61, 47, 33, 29, 28, 4});
  step({longest, 55, 9});
  CHECK(backend.allocations() == allocations);
}

}  // namespace
}  // namespace megatrain::test
