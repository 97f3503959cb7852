#include "core/cpu/onednn_matmul.hpp"

#include <omp.h>

#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/backend/memory.hpp"
#include "core/backend/profile.hpp"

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

}  // namespace

bool cpu_multiplies_bf16() {
  const auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);  // an ISA is the bits of all it includes
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

bool onednn_takes_panels() {
  if (!cpu_multiplies_bf16()) return false;
  const Tensor square{nullptr, DType::bf16, 512, 512};
  const GemmShape shape(Gemm{.a = square, .b = square, .c = square});
  const Layout any = matrix(DType::bf16, shape.k, shape.n, dnnl::memory::format_tag::any);
  return describe({dnnl::engine::kind::cpu, 0}, shape, any).weights_desc() == panels_layout(shape);
}

class OnednnMatmul::Implementation {
 public:
  Implementation(Backend& memory, int threads) : threads_(threads), workspace_(memory) {}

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
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<GemmShape, Plan> plans_;
  GrowingBuffer workspace_;
};

OnednnMatmul::OnednnMatmul(Backend& memory, int threads)
    : implementation_(std::make_unique<Implementation>(memory, threads)) {}
OnednnMatmul::~OnednnMatmul() = default;

void OnednnMatmul::run(const Gemm& gemm, void* panels, Profile* profile) {
  implementation_->run(gemm, panels, profile);
}

}  // namespace megatrain
