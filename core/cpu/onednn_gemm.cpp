#include "core/cpu/onednn_gemm.hpp"

#include <omp.h>

#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/backend/memory.hpp"
#include "core/backend/profile.hpp"
#include "core/cpu/pack_panels.hpp"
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

/// oneDNN packs a plain `b` again for every few hundred rows of `a`. Under a tall `a`, packing it once is faster, if
/// oneDNN wants the layout that `pack_panels` makes.
dnnl::matmul::primitive_desc choose(const dnnl::engine& engine, const GemmShape& shape) {
  using Tag = dnnl::memory::format_tag;
  if (shape.m >= 256 && shape.input == DType::bf16) {
    auto packed = describe(engine, shape, matrix(shape.input, shape.k, shape.n, Tag::any));
    if (packed.weights_desc() == panels_layout(shape)) return packed;
  }
  return describe(engine, shape, matrix(shape.input, shape.k, shape.n, shape.transpose_b));
}

/// A primitive with its arguments. The C++ interface would build a hash map of them on every call.
class Plan {
 public:
  Plan(const dnnl::engine& engine, const GemmShape& shape) {
    const auto description = choose(engine, shape);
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
    if (description.weights_desc() == panels_layout(shape)) {
      panel_bytes_ = static_cast<int64_t>(description.weights_desc().get_size());
    }
  }

  int64_t scratch_bytes() const { return panel_bytes_ + workspace_bytes_; }

  void run(const dnnl::stream& stream, const Gemm& gemm, std::byte* scratch) const {
    if (panel_bytes_ > 0) pack_panels(gemm.b, gemm.transpose_b, scratch);
    const std::array<void*, 5> data{gemm.a.data, panel_bytes_ > 0 ? scratch : gemm.b.data, gemm.c.data,
                                    scratch + panel_bytes_, gemm.bias.data};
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
  int64_t panel_bytes_ = 0;
};

}  // namespace

bool cpu_multiplies_bf16() {
  const auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);  // an ISA is the bits of all it includes
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

class OnednnGemm::Implementation {
 public:
  Implementation(Backend& memory, int threads) : threads_(threads), scratch_(memory), widened_(memory) {}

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
  void multiply(const Stream& stream, const Gemm& gemm) {
    const GemmShape shape(gemm);
    auto found = plans_.find(shape);
    if (found == plans_.end()) {
      const Profile::Scope scope(stream.profile(), "gemm_planning");
      const ThreadLimit limit(threads_);
      found = plans_.try_emplace(shape, engine_, shape).first;
    }
    const Plan& plan = found->second;
    plan.run(stream_, gemm, static_cast<std::byte*>(scratch_.reserve(plan.scratch_bytes())));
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

  int threads_;
  bool has_bf16_ = cpu_multiplies_bf16();
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<GemmShape, Plan> plans_;
  GrowingBuffer scratch_;
  GrowingBuffer widened_;
};

OnednnGemm::OnednnGemm(Backend& memory, int threads)
    : implementation_(std::make_unique<Implementation>(memory, threads)) {}
OnednnGemm::~OnednnGemm() = default;

void OnednnGemm::run(Stream& stream, const Gemm& gemm) { implementation_->run(stream, gemm); }

}  // namespace megatrain
