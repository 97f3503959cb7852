#include "parallel/probes/device_speed.hpp"

#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/backend/memory.hpp"
#include "core/cpu/threads.hpp"
#include "core/kernels/activation_kernels.hpp"
#include "core/kernels/parameter_kernels.hpp"

namespace megatrain {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// What a GPU's sizes are over a CPU's.
int64_t magnification(const Backend& backend) { return backend.device() == Device::cuda ? 8 : 1; }

/// Random numbers, as zeros would let a chip run cooler, and so faster.
Buffer random_values(Backend& backend, DType precision, int64_t count) {
  constexpr int64_t width = 1024, rows = 64;
  const Buffer block(backend, DType::fp32, rows, width);
  launch(backend, Initialize{.output = *block, .distribution = {Distribution::Kind::uniform, 1.0F}});
  Buffer values(backend, precision, round_up(ceil_div(count, width), rows), width);
  for (int64_t row = 0; row < values->rows; row += rows)
    launch(backend, Convert{*block, values->row_range({row, rows})});
  backend.synchronize();
  return values;
}

/// Hands out tensors from a long block in turn, so that like a deep model's they have left the nearer caches.
class Pool {
 public:
  Pool(Backend& backend, DType precision, int64_t bytes)
      : precision_(precision), memory_(random_values(backend, precision, bytes / size_of(precision))) {}

  Tensor take(int64_t rows, int64_t cols) { return take(precision_, rows, cols); }
  Tensor take(DType dtype, int64_t rows, int64_t cols) {
    const int64_t bytes = round_up(rows * cols * size_of(dtype), Arena::alignment);
    if (next_ + bytes > memory_->bytes()) next_ = 0;
    return {memory_->as<std::byte>() + std::exchange(next_, next_ + bytes), dtype, rows, cols};
  }

 private:
  DType precision_;
  Buffer memory_;
  int64_t next_ = 0;
};

using Probe = std::function<void(Backend&)>;

/// A few of each operation, chosen so that each kind of effort stands out in some.
class Probes : Immovable {
 public:
  Probes(Backend& backend, DType precision)
      : size_(magnification(backend)),
        inputs_(backend, precision, size_ * size_ * (32 << 20)),
        outputs_(backend, precision, size_ * size_ * (32 << 20)),
        samples_(backend, DType::int64, 1, rows()),
        positions_(backend, DType::int32, 1, rows()) {
    for (const auto& [tokens, in, out] : {std::array<int64_t, 3>{rows(), 640 * size_, 1536 * size_},
                                          {rows(), 128 * size_, 384 * size_},
                                          {rows() / 8, 512 * size_, 1024 * size_}})
      add_linear(tokens, in, out);
    for (const auto& [length, head_size, rate] :
         {std::tuple{512, 64, 0.0F}, {512, 64, 0.1F}, {512, 16, 0.0F}, {128, 32, 0.0F}, {32, 64, 0.0F}})
      add_attention(backend, length, head_size, rate);
    for (const int64_t count : {int64_t{16}, rows()}) add_kernels(count, 512 * size_);
  }

  const std::vector<Probe>& all() const { return probes_; }
  void copy_all(Backend& backend) {
    const int64_t bytes = size_ * size_ * (32 << 20);
    backend.copy(inputs_.take(DType::byte, 1, bytes).data, outputs_.take(DType::byte, 1, bytes).data, bytes);
  }
  double bytes_copied() const { return static_cast<double>(size_ * size_ * (32 << 20)); }

 private:
  int64_t rows() const { return 1024 * size_; }

  void add_linear(int64_t tokens, int64_t in, int64_t out) {
    probes_.emplace_back([=, this](Backend& backend) {
      const Tensor x = inputs_.take(tokens, in), weight = inputs_.take(out, in), d_y = inputs_.take(tokens, out);
      backend.gemm({.a = x, .b = weight, .c = outputs_.take(tokens, out), .transpose_b = true});
      backend.gemm({.a = d_y, .b = weight, .c = outputs_.take(tokens, in)});
      backend.gemm(
          {.a = d_y, .b = x, .c = outputs_.take(DType::fp32, out, in), .transpose_a = true, .accumulate = true});
    });
  }

  void add_attention(Backend& memory, int64_t length, int64_t head_size, float rate) {
    const int heads = static_cast<int>(4 * size_);
    std::vector<Segment> segments;
    std::vector<int32_t> starts{0};
    for (int64_t row = 0; row < rows(); row += length) {
      segments.push_back({{row, length}, {row, length}, row});
      starts.push_back(static_cast<int32_t>(row + length));
    }
    const Tensor uploaded = *starts_.emplace_back(Buffer::upload<int32_t>(memory, DType::int32, starts));
    probes_.emplace_back([=, this](Backend& backend) {
      const auto take = [&](Pool& pool) { return pool.take(rows(), heads * head_size); };
      const Attention attention{.query = take(inputs_),
                                .key = take(inputs_),
                                .value = take(inputs_),
                                .output = take(outputs_),
                                .log_sums = outputs_.take(DType::fp32, rows(), heads),
                                .heads = heads,
                                .kv_heads = heads,
                                .scale = 0.125F,
                                .dropout = {rate},
                                .segments = segments,
                                .segment_starts = uploaded,
                                .key_starts = uploaded,
                                .longest = length};
      backend.attention(attention);
      backend.attention_backward(attention, {take(inputs_), take(outputs_), take(outputs_), take(outputs_)});
    });
  }

  void add_kernels(int64_t count, int64_t width) {
    const RowCoordinates coordinates{samples_->elements({0, count}), positions_->elements({0, count})};
    for (const float rate : {0.0F, 0.1F}) {
      probes_.emplace_back([=, this](Backend& backend) {
        const Tensor x = inputs_.take(count, width), gain = inputs_.take(1, width), sum = outputs_.take(count, width);
        const Tensor statistics = outputs_.take(DType::fp32, count, 2);
        launch(backend, AddResidual{x, gain, inputs_.take(count, width), sum, {rate}, coordinates});
        launch(backend, LayerNorm{sum, gain, gain, outputs_.take(count, width), statistics, 1e-5F});
        launch(backend, LayerNormBackward{sum, gain, statistics, x, {}, outputs_.take(count, width)});
        launch(backend, AddColumnSums{x, outputs_.take(DType::fp32, 1, width)});
      });
    }
    probes_.emplace_back([=, this](Backend& backend) {
      const Tensor x = inputs_.take(count, 2 * width), y = outputs_.take(count, 2 * width);
      launch(backend, Activate{Activation::gelu, x, y});
      launch(backend, ActivateBackward{Activation::gelu, x, y, y});
    });
  }

  int64_t size_;
  Pool inputs_, outputs_;  ///< the inputs stay finite
  Buffer samples_, positions_;
  std::vector<Buffer> starts_;
  std::vector<Probe> probes_;
};

/// Each probe's times, from rounds that run them all in turn, so that a machine's drift meets all alike.
std::vector<std::vector<double>> time_in_turn(Backend& backend, std::span<const Probe> probes, double seconds) {
  const auto time = [&](const Probe& probe) {
    const auto start = Clock::now();
    probe(backend);
    backend.synchronize();
    return seconds_since(start);
  };
  for (const Probe& probe : probes) time(probe);  // makes its plans
  std::vector<std::vector<double>> times(probes.size());
  for (const auto start = Clock::now(); times[0].empty() || seconds_since(start) < seconds;) {
    for (size_t i = 0; i < probes.size(); ++i) times[i].push_back(time(probes[i]));
  }
  for (std::vector<double>& own : times) std::ranges::sort(own);
  return times;
}

double best_time(Backend& backend, const Probe& probe, double seconds) {
  return time_in_turn(backend, {&probe, 1}, seconds)[0].front();
}

/// Least squares on the relative errors, by coordinate descent. No kind of effort is free.
Rates fit_rates(const std::vector<Effort>& shares) {
  const size_t kinds = Effort{}.size();
  std::vector<double> costs(kinds);
  for (int round = 0; round < 2000; ++round) {
    for (size_t kind = 0; kind < kinds; ++kind) {
      double pull = 0, weight = 0;
      for (const Effort& share : shares) {
        pull += share[kind] * (1 - std::inner_product(share.begin(), share.end(), costs.begin(), 0.0));
        weight += share[kind] * share[kind];
      }
      costs[kind] = std::max(costs[kind] + pull / weight, 0.01 / std::sqrt(weight));
    }
  }
  Rates rates{};
  for (size_t kind = 0; kind < kinds; ++kind) rates[kind] = 1 / costs[kind];
  return rates;
}

}  // namespace

double measure_peak_flops(Backend& backend, DType precision, double seconds) {
  const bool on_gpu = backend.device() == Device::cuda;
  const int64_t m = on_gpu ? 8192 : std::min(512 * thread_count(), 8192), k = on_gpu ? 8192 : 512, n = k;
  const Buffer a = random_values(backend, precision, m * k), b = random_values(backend, precision, k * n);
  const Buffer c(backend, precision, m, n);
  const Gemm gemm{.a = a->reshaped(m, k), .b = b->reshaped(k, n), .c = *c};
  return 2 * static_cast<double>(m * k * n) /
         best_time(
             backend, [&](Backend&) { backend.gemm(gemm); }, seconds);
}

double measure_memory_bandwidth(Backend& backend, double seconds) {
  const Buffer x = random_values(backend, DType::fp32, 1 << 26), y = random_values(backend, DType::fp32, 1 << 26);
  const Probe add = [&](Backend&) { launch(backend, AddResidual{.branch = *x, .residual = *y, .output = *y}); };
  return 3 * static_cast<double>(x->bytes()) / best_time(backend, add, seconds);
}

Machine::Speed measure_speed(Backend& backend, DType precision, double seconds) {
  Probes probes(backend, precision);
  std::vector<Probe> all = probes.all();
  all.emplace_back([&](Backend& used) { probes.copy_all(used); });
  const auto times = time_in_turn(backend, all, seconds);

  std::vector<Effort> shares;  // of a second
  for (size_t i = 0; i < all.size(); ++i) {
    EffortCounter counter;
    if (i < probes.all().size()) all[i](counter);
    Effort& share = shares.emplace_back(counter.effort());
    if (i == probes.all().size()) share[Effort::memory_bytes] = 2 * probes.bytes_copied();
    for (double& amount : share) amount /= times[i][times[i].size() / 2];
  }
  return {measure_peak_flops(backend, precision, seconds / 10), fit_rates(shares)};
}

double measure_host_bandwidth(Backend& backend) {
  const Buffer from = random_values(backend, DType::fp32, 4 << 20);
  const Buffer to(backend, DType::byte, 1, from->bytes(), Memory::staging);
  const Probe copy = [&](Backend&) { backend.copy(from->data, to->data, to->bytes()); };
  return static_cast<double>(to->bytes()) / best_time(backend, copy, 0.01);
}

}  // namespace megatrain
