#include "core/cuda/cudnn_graphs.hpp"

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB  // its copy would clash with the one that the rest of the program uses
#include <cudnn_frontend.h>
#include <nvrtc.h>

#include "core/cuda/shared_library.hpp"

/// Where the frontend looks up cuDNN's functions. It is set once.
void* cudnn_frontend::cudnn_dlhandle = nullptr;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

namespace megatrain {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

constexpr size_t oldest_cudnn = 90600;  // the first with ragged log sums

/// Names a graph's tensors when it runs. The frontend numbers its own from 1, and would take a name that one graph does
/// not use, and with it the address given for that name, so these start far above.
enum Uid : int64_t {
  query = 1 << 20,
  key,
  value,
  output,
  log_sums,
  query_lengths,
  key_lengths,
  query_offsets,
  key_offsets,
  value_offsets,
  output_offsets,
  log_sum_offsets,
  seed,
  seed_offset,
  d_output,
  d_query,
  d_key,
  d_value
};

/// The frontend reports trouble both by status and by exception.
template <class Work>
void or_decline(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    throw CudnnDeclines("{}", message.substr(0, message.find('\n')));
  }
}

void check(fe::error_t status) {
  if (status.is_bad()) throw Failure("cuDNN says: {}", status.get_message());
}

void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) throw Failure("{} failed: {}", call, fe::detail::get_error_string(status));
}

/// cuDNN compiles its attention with NVRTC, which in turn loads its built-ins. Neither looks where the build found
/// them, but both take what is already loaded. A failure here is no error, as cuDNN may know of another copy.
void preload_nvrtc() {
  void* nvrtc = dlopen(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000).c_str(), RTLD_NOW);
  if (nvrtc == nullptr) return;
  const auto get_version = reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(nvrtc, "nvrtcVersion"));
  int major = 0;
  int minor = 0;
  if (get_version == nullptr || get_version(&major, &minor) != NVRTC_SUCCESS) return;
  dlopen(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor).c_str(), RTLD_NOW);
}

void load_cudnn() {
  static const SharedLibrary library("cudnn", CUDNN_MAJOR);
  preload_nvrtc();
  fe::cudnn_dlhandle = library.handle();
  const size_t version = fe::detail::get_backend_version();
  if (version < oldest_cudnn) throw Failure("cuDNN {} is older than 9.6", fe::detail::convert_version_to_str(version));
}

/// Describes one pass to the frontend. Its tensors are [segments, heads, longest, head size], and offsets take the
/// place of the first stride.
class GraphBuilder {
 public:
  GraphBuilder(const RaggedShape& shape, Direction direction) : shape_(shape) {
    graph_->set_sm_version(shape.capability)
        .set_io_data_type(shape.dtype == DType::bf16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    direction == Direction::forward ? add_forward() : add_backward();
  }

  const std::shared_ptr<fe::graph::Graph>& graph() const { return graph_; }

 private:
  void add_forward() {
    auto attributes = options<fe::graph::SDPA_attributes>().set_generate_stats(true);
    const auto [result, statistics] = graph_->sdpa(query_, key_, value_, attributes);
    as_output(result, output, offsets(output_offsets))->set_output(true);
    as_log_sums(statistics)->set_output(true);
  }

  void add_backward() {
    auto attributes = options<fe::graph::SDPA_backward_attributes>();
    // Without these, the workspace is as large as if every segment were the longest.
    if (!shape_.pads_log_sums()) attributes.set_max_total_seq_len_q(shape_.rows).set_max_total_seq_len_kv(shape_.rows);
    const Node where = offsets(output_offsets);
    const auto [for_query, for_key, for_value] =
        graph_->sdpa_backward(query_, key_, value_, as_output(input(), output, where),
                              as_output(input(), d_output, where), as_log_sums(input()), attributes);
    as_query(for_query, d_query, query_->get_ragged_offset())->set_output(true);
    as_key(for_key, d_key, key_->get_ragged_offset())->set_output(true);
    as_key(for_value, d_value, value_->get_ragged_offset())->set_output(true);
  }

  template <class Attributes>
  Attributes options() {
    Attributes attributes;
    attributes.set_name("attention")
        .set_attn_scale(shape_.scale)
        .set_padding_mask(true)
        .set_seq_len_q(table(query_lengths, fe::DataType_t::INT32, shape_.segments))
        .set_seq_len_kv(table(key_lengths, fe::DataType_t::INT32, shape_.segments));
    if (shape_.causal)
      attributes.set_diagonal_alignment(fe::DiagonalAlignment_t::TOP_LEFT).set_diagonal_band_right_bound(0);
    if (shape_.window > 0) attributes.set_diagonal_band_left_bound(shape_.window);  // it counts the diagonal
    if (shape_.dropout > 0) {
      attributes.set_dropout(shape_.dropout, table(seed, fe::DataType_t::INT64, 1),
                             table(seed_offset, fe::DataType_t::INT64, 1));
    }
    return attributes;
  }

  Node input() { return graph_->tensor(fe::graph::Tensor_attributes()); }

  Node table(Uid uid, fe::DataType_t type, int64_t count) {
    return graph_->tensor(fe::graph::Tensor_attributes()
                              .set_uid(uid)
                              .set_data_type(type)
                              .set_dim({count, 1, 1, 1})
                              .set_stride({1, 1, 1, 1}));
  }
  Node offsets(Uid uid) { return table(uid, fe::DataType_t::INT64, shape_.segments + 1); }

  Node as_heads(Node node, Uid uid, int64_t heads, int64_t row_stride, const Node& where) const {
    node->set_uid(uid)
        .set_dim({shape_.segments, heads, shape_.longest, shape_.head_size})
        .set_stride({shape_.longest * row_stride, shape_.head_size, row_stride, 1})
        .set_ragged_offset(where);
    return node;
  }
  Node as_query(Node node, Uid uid, const Node& where) const {
    return as_heads(std::move(node), uid, shape_.heads, shape_.query_stride, where);
  }
  Node as_key(Node node, Uid uid, const Node& where) const {
    return as_heads(std::move(node), uid, shape_.kv_heads, shape_.key_stride, where);
  }
  Node as_output(Node node, Uid uid, const Node& where) const {
    return as_heads(std::move(node), uid, shape_.heads, shape_.width(), where);
  }

  Node as_log_sums(Node node) {
    node->set_uid(log_sums)
        .set_data_type(fe::DataType_t::FLOAT)
        .set_dim({shape_.segments, shape_.heads, shape_.longest, 1});
    if (shape_.pads_log_sums()) {
      node->set_stride({shape_.heads * shape_.longest, shape_.longest, 1, 1});
    } else {
      node->set_stride({shape_.heads * shape_.longest, 1, shape_.heads, 1}).set_ragged_offset(offsets(log_sum_offsets));
    }
    return node;
  }

  RaggedShape shape_;
  std::shared_ptr<fe::graph::Graph> graph_ = std::make_shared<fe::graph::Graph>();
  Node query_ = as_query(input(), query, offsets(query_offsets));
  Node key_ = as_key(input(), key, offsets(key_offsets));
  Node value_ = as_key(input(), value, offsets(value_offsets));
};

}  // namespace

CudnnHandle::CudnnHandle(cudaStream_t stream) {
  or_decline([&] {
    load_cudnn();
    // The frontend loads a shared CUDA runtime of its own. If it cannot, that must show before a pass has begun.
    int device = 0;
    if (fe::detail::cuda_get_device(&device) != cudaSuccess) throw Failure("cuDNN's CUDA runtime finds no GPU");
    cudnnHandle_t handle = nullptr;
    check(fe::detail::create_handle(&handle), "cudnnCreate");
    handle_.reset(handle);
    check(fe::detail::set_stream(handle, stream), "cudnnSetStream");
  });
}

void CudnnHandle::destroy(cudnnContext* handle) { fe::detail::destroy_handle(handle); }

AttentionGraph::AttentionGraph(const CudnnHandle& handle, const RaggedShape& shape, Direction direction) {
  or_decline([&] {
    graph_ = GraphBuilder(shape, direction).graph();
    check(graph_->build(handle.get(), {fe::HeurMode_t::A}));
    check(graph_->get_workspace_size(workspace_bytes_));
  });
}

void AttentionGraph::validate(const RaggedShape& shape, Direction direction) {
  or_decline([&] {
    load_cudnn();
    check(GraphBuilder(shape, direction).graph()->validate());
  });
}

void AttentionGraph::run(const CudnnHandle& handle, const RaggedOperands& operands) const {
  // The frontend takes from these only what the graph has.
  std::unordered_map<int64_t, void*> addresses{{query, operands.query},
                                               {key, operands.key},
                                               {value, operands.value},
                                               {output, operands.output},
                                               {log_sums, operands.log_sums},
                                               {query_lengths, operands.query_lengths},
                                               {key_lengths, operands.key_lengths},
                                               {query_offsets, operands.query_offsets},
                                               {key_offsets, operands.key_offsets},
                                               {value_offsets, operands.key_offsets},
                                               {output_offsets, operands.output_offsets},
                                               {log_sum_offsets, operands.log_sum_offsets},
                                               {seed, operands.seed},
                                               {seed_offset, operands.seed_offset},
                                               {d_output, operands.d_output},
                                               {d_query, operands.d_query},
                                               {d_key, operands.d_key},
                                               {d_value, operands.d_value}};
  check(graph_->execute(handle.get(), addresses, operands.workspace));
}

}  // namespace megatrain
