#include "core/cpu/onednn_gemm.hpp"

#include <omp.h>

#include <array>
#include <deque>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "core/backend/memory.hpp"
#include "core/backend/profile.hpp"
#include "core/cpu/gemm_blocks.hpp"
#include "core/cpu/pack_panels.hpp"
#include "core/cpu/threads.hpp"
#include "core/kernels/layer_kernels.hpp"

namespace megatrain {
namespace {

using Layout = dnnl::memory::desc;

Layout matrix(DType dtype, int64_t rows, int64_t cols, dnnl::memory::format_tag order) {
  return {{rows, cols}, dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32, order};
}

Layout matrix(DType dtype, int64_t rows, int64_t cols, bool transposed = false) {
  return matrix(dtype, rows, cols, transposed ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab);
}

Layout panels_layout(const GemmShape& shape) {
  return matrix(DType::bf16, shape.k, shape.n, static_cast<dnnl::memory::format_tag>(dnnl_BA16a64b2a));
}

/// oneDNN plans for the number of threads that OpenMP offers at the time.
class ThreadLimit : Immovable {
 public:
  explicit ThreadLimit(int threads) { omp_set_num_threads(threads); }
  ~ThreadLimit() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

dnnl::matmul::primitive_desc describe(const dnnl::engine& engine, const GemmShape& shape, const Layout& b) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (shape.accumulate) {
    dnnl::post_ops sum;
    sum.append_sum(1.0F);
    attributes.set_post_ops(sum);
  }
  const Layout a = matrix(shape.input, shape.m, shape.k, shape.transpose_a);
  const Layout bias = shape.bias ? matrix(shape.input, 1, shape.n) : Layout();
  const Layout c = matrix(shape.output, shape.m, shape.n);
#if DNNL_VERSION_MAJOR >= 3
  return {engine, a, b, bias, c, attributes};
#else
  return {dnnl::matmul::desc(a, b, bias, c), attributes, engine};
#endif
}

/// A primitive with its arguments. The C++ interface would build a hash map of them on every call.
class Plan {
 public:
  Plan(const dnnl::engine& engine, const GemmShape& shape, const Layout& b) {
    const auto description = describe(engine, shape, b);
    primitive_ = dnnl::matmul(description);
    const auto add_argument = [&](int name, const Layout& layout) {
      memories_.emplace_back(layout, engine, nullptr);
      arguments_.push_back({name, memories_.back().get()});
    };
    add_argument(DNNL_ARG_SRC, description.src_desc());
    add_argument(DNNL_ARG_WEIGHTS, description.weights_desc());
    add_argument(DNNL_ARG_DST, description.dst_desc());
    add_argument(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
    if (shape.bias) add_argument(DNNL_ARG_BIAS, description.bias_desc());

    workspace_bytes_ = static_cast<int64_t>(description.scratchpad_desc().get_size());
  }

  int64_t workspace_bytes() const { return workspace_bytes_; }

  /// `b` takes the place of the GEMM's own.
  void run(const dnnl::stream& stream, const Gemm& gemm, void* b, void* workspace) const {
    const std::array<void*, 5> data{gemm.a.data, b, gemm.c.data, workspace, gemm.bias.data};
    for (size_t i = 0; i < memories_.size(); ++i) {
      if (memories_[i].get_data_handle() != data[i]) memories_[i].set_data_handle(data[i]);
    }
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream.get(), static_cast<int>(arguments_.size()), arguments_.data()),
        "oneDNN could not run a matmul");
  }

 private:
  dnnl::matmul primitive_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
  int64_t workspace_bytes_ = 0;
};

/// Products on a fixed number of threads, with a plan kept for each shape.
class Multiplier {
 public:
  Multiplier(Backend& memory, const dnnl::engine& engine, int threads)
      : threads_(threads), engine_(engine), stream_(engine), workspace_(memory) {}

  /// `panels` take the place of `b`, for all products of a shape or for none.
  void run(const Gemm& gemm, void* panels, Profile* profile) {
    const Plan& plan = plan_for(GemmShape(gemm), panels != nullptr, profile);
    plan.run(stream_, gemm, panels != nullptr ? panels : gemm.b.data, workspace_.reserve(plan.workspace_bytes()));
  }

 private:
  const Plan& plan_for(const GemmShape& shape, bool on_panels, Profile* profile) {
    if (const auto found = plans_.find(shape); found != plans_.end()) return found->second;
    const Profile::Scope scope(profile, "gemm_planning");
    const ThreadLimit limit(threads_);
    const Layout b = on_panels ? panels_layout(shape) : matrix(shape.input, shape.k, shape.n, shape.transpose_b);
    return plans_.try_emplace(shape, engine_, shape, b).first->second;
  }

  int threads_;
  dnnl::engine engine_;
  dnnl::stream stream_;
  std::map<GemmShape, Plan> plans_;
  GrowingBuffer workspace_;
};

/// c += a^T b in bf16, which is a weight's gradient. oneDNN would wait for memory at each few rows of `a` and of `c`.
/// Here a thread transposes a block of `a` into its cache, multiplies it there, and adds the result in whole rows.
class BlockedSum {
 public:
  BlockedSum(Backend& memory, const dnnl::engine& engine) {
    for (int thread = 0; thread < thread_count(); ++thread) workers_.emplace_back(memory, engine);
  }

  bool suits(const Gemm& gemm) const {
    const bool is_sum = gemm.transpose_a && gemm.accumulate && gemm.c.dtype == DType::fp32;
    return is_sum && gemm.m() >= least_rows * blocks(gemm) && gemm.k() <= most_depth;
  }

  void run(const Gemm& gemm, std::byte* panels, Profile* profile) {
    const Range granules{0, ceil_div(gemm.m(), transposed_granule)};
    parallel_tasks("blocked_sum", blocks(gemm), [&](int thread, int64_t block) {
      const Range part = granules.part(block, blocks(gemm));
      const Range rows = Range{0, gemm.m()}.overlap({part.first * transposed_granule, part.count * transposed_granule});
      add_rows(workers_[thread], gemm, rows, panels, thread == 0 ? profile : nullptr);
    });
  }

 private:
  // A block's operand and result fit in 1 MiB of cache. With few rows, reading `b` would outweigh the arithmetic.
  static constexpr int64_t least_rows = 48, most_rows = 96, most_cols = 8 * panel_width, most_depth = 4096;

  struct Worker {
    Worker(Backend& memory, const dnnl::engine& engine) : multiplier(memory, engine, 1), blocks(memory) {}
    Multiplier multiplier;
    GrowingBuffer blocks;
  };

  int64_t blocks(const Gemm& gemm) const { return round_up(ceil_div(gemm.m(), most_rows), std::ssize(workers_)); }

  static void add_rows(Worker& worker, const Gemm& gemm, Range rows, std::byte* panels, Profile* profile) {
    const int64_t bytes = most_rows * (most_depth * size_of(DType::bf16) + most_cols * size_of(DType::fp32));
    Arena arena(worker.blocks.reserve(bytes), bytes);
    const Tensor a = arena.take(DType::bf16, rows.count, gemm.k());
    transpose_block(gemm.a.column_range(rows), a);
    for (int64_t first = 0; first < gemm.n(); first += most_cols) {
      const Range cols = Range{0, gemm.n()}.overlap({first, most_cols});
      const Arena::Scope scope(arena);
      const Gemm block{.a = a, .c = arena.take(DType::fp32, rows.count, cols.count)};
      worker.multiplier.run(block, panels + panel_bytes(gemm.k(), first), profile);
      add_block(block.c, gemm.c.row_range(rows).column_range(cols));
    }
  }

  std::deque<Worker> workers_;
};

/// Whether oneDNN's large bf16 products take `b` as `pack_panels` lays it out.
bool takes_panels(const dnnl::engine& engine) {
  const Tensor square{nullptr, DType::bf16, 512, 512};
  const GemmShape shape(Gemm{.a = square, .b = square, .c = square});
  return describe(engine, shape, matrix(DType::bf16, shape.k, shape.n, dnnl::memory::format_tag::any)).weights_desc() ==
         panels_layout(shape);
}

}  // namespace

bool cpu_multiplies_bf16() {
  const auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);  // an ISA is the bits of all it includes
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

class OnednnGemm::Implementation {
 public:
  Implementation(Backend& memory, bool in_task)
      : multiplier_(memory, engine_, in_task ? 1 : thread_count()), panels_(memory), widened_(memory) {
    if (!in_task) blocked_sum_.emplace(memory, engine_);
  }

  void run(Stream& stream, const Gemm& batch) {
    const bool native = batch.a.dtype == DType::fp32 || (batch.a.dtype == DType::bf16 && has_bf16_);
    for (int64_t index = 0; index < batch.batch; ++index) {
      Gemm gemm = batch;
      gemm.a.data = batch.a.elements({index * batch.a_step, 0}).data;
      gemm.b.data = batch.b.elements({index * batch.b_step, 0}).data;
      gemm.c.data = batch.c.elements({index * batch.c_step, 0}).data;
      native ? multiply(stream, gemm) : multiply_widened(stream, gemm);
    }
  }

 private:
  /// oneDNN packs a plain `b` again for every few hundred rows of `a`. Under a tall `a`, packing it once is faster.
  void multiply(const Stream& stream, const Gemm& gemm) {
    if (!takes_panels_ || gemm.a.dtype != DType::bf16 || gemm.m() < 256)
      return multiplier_.run(gemm, nullptr, stream.profile());
    auto* panels = static_cast<std::byte*>(panels_.reserve(panel_bytes(gemm.k(), gemm.n())));
    pack_panels(gemm.b, gemm.transpose_b, panels);
    if (blocked_sum_ && blocked_sum_->suits(gemm)) return blocked_sum_->run(gemm, panels, stream.profile());
    multiplier_.run(gemm, panels, stream.profile());
  }

  void multiply_widened(Stream& stream, const Gemm& gemm) {
    const int64_t floats = gemm.a.size() + gemm.b.size() + gemm.bias.size() + gemm.c.size();
    const int64_t bytes = floats * size_of(DType::fp32) + 4 * Arena::alignment;
    Arena arena(widened_.reserve(bytes), bytes);
    const auto widen = [&](const Tensor& tensor, bool needs_values) {
      if (!tensor || tensor.dtype == DType::fp32) return tensor;
      const Tensor wide = arena.take(DType::fp32, tensor.rows, tensor.cols);
      if (needs_values) launch(stream, Convert{tensor, wide});
      return wide;
    };
    Gemm wide = gemm;
    wide.a = widen(gemm.a, true);
    wide.b = widen(gemm.b, true);
    wide.bias = widen(gemm.bias, true);
    wide.c = widen(gemm.c, gemm.accumulate);
    multiply(stream, wide);
    if (gemm.c.dtype != DType::fp32) launch(stream, Convert{wide.c, gemm.c});
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  bool has_bf16_ = cpu_multiplies_bf16();
  bool takes_panels_ = has_bf16_ && takes_panels(engine_);
  Multiplier multiplier_;
  std::optional<BlockedSum> blocked_sum_;
  GrowingBuffer panels_;
  GrowingBuffer widened_;
};

OnednnGemm::OnednnGemm(Backend& memory, bool in_task)
    : implementation_(std::make_unique<Implementation>(memory, in_task)) {}
OnednnGemm::~OnednnGemm() = default;

void OnednnGemm::run(Stream& stream, const Gemm& gemm) { implementation_->run(stream, gemm); }

}  // namespace megatrain
