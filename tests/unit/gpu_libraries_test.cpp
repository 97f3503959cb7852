#if MEGATRAIN_WITH_CUDA

#include <optional>

#include "core/cuda/cublas_gemm.hpp"
#include "core/cuda/cudnn_graphs.hpp"
#include "parallel/nccl/nccl_communicator.hpp"
#include "parallel/nccl/nccl_library.hpp"
#include "tests/support/bench.hpp"

// These use NVIDIA's real libraries. Those that need a GPU as well have the tag [device], and pass without one.
namespace megatrain::test {
namespace {

template <class Work>
std::string failure_of(const Work& work) {
  try {
    work();
  } catch (const Failure& error) {
    return error.what();
  }
  return {};
}

bool mentions(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

TEST_CASE("Every function that is loaded at run time is in the real library", "[libraries]") {
  CHECK(failure_of(CublasLibrary::load).empty());
  CHECK(failure_of(NcclLibrary::load).empty());
}

TEST_CASE("A missing library or function is named", "[libraries]") {
  CHECK(
      mentions(failure_of([] { SharedLibrary("megatrain_absent", 7); }), "libmegatrain_absent.so.7 cannot be loaded"));
  CHECK(mentions(failure_of([] { SharedLibrary("nccl", NCCL_MAJOR).symbol("ncclAbsent"); }), "has no ncclAbsent"));
}

TEST_CASE("An NCCL status is explained in the library's own words", "[libraries]") {
  CHECK(mentions(failure_of([] { NcclLibrary::load().check(ncclRemoteError, "A call"); }),
                 "A call failed: remote process exited"));
}

/// What a real descriptor holds for one of its attributes.
template <class T, class Descriptor, class Attribute>
T read(const char* getter, Descriptor descriptor, Attribute attribute) {
  using Getter = cublasStatus_t (*)(Descriptor, Attribute, void*, size_t, size_t*);
  const auto get = reinterpret_cast<Getter>(SharedLibrary("cublasLt", CUBLAS_VER_MAJOR).symbol(getter));
  T value{};
  size_t written = 0;
  REQUIRE(get(descriptor, attribute, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS);
  return value;
}

/// As "batch type ROWSxCOLUMNS/leading+step".
std::string describe(cublasLtMatrixLayout_t layout) {
  constexpr const char* getter = "cublasLtMatrixLayoutGetAttribute";
  const auto type = read<uint32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
  return fmt::format("{} {} {}x{}/{}+{}", read<int32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                     type == CUDA_R_16BF  ? "bf16"
                     : type == CUDA_R_32F ? "fp32"
                                          : "other",
                     read<uint64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
                     read<uint64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_COLS),
                     read<int64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_LD),
                     read<int64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET));
}

/// What reached cublasLtMatmul, whose stand-in is given this as its stream.
struct Multiplication {
  std::string matrices;
  void* bias = nullptr;
  float beta = -1;
  int plans = 0;
};

/// The real library, but for what needs a GPU. Its handle counts the plans.
CublasLibrary cublas_without_gpu() {
  CublasLibrary library = CublasLibrary::load();
  library.cublasLtCreate = [](cublasLtHandle_t* handle) {
    *handle = reinterpret_cast<cublasLtHandle_t>(new int(0));
    return CUBLAS_STATUS_SUCCESS;
  };
  library.cublasLtDestroy = [](cublasLtHandle_t handle) {
    delete reinterpret_cast<int*>(handle);
    return CUBLAS_STATUS_SUCCESS;
  };
  library.cublasLtMatmulAlgoGetHeuristic = [](cublasLtHandle_t handle, auto, auto, auto, auto, auto, auto, int, auto,
                                              int* found) {
    ++*reinterpret_cast<int*>(handle);
    *found = 1;
    return CUBLAS_STATUS_SUCCESS;
  };
  library.cublasLtMatmul = [](cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, auto, auto, auto a, auto, auto b,
                              const void* beta, auto, auto c, auto, auto, auto, auto, size_t, cudaStream_t stream) {
    constexpr const char* getter = "cublasLtMatmulDescGetAttribute";
    CHECK(read<int32_t>(getter, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F);
    const auto op = [&](auto attribute) {
      return read<int32_t>(getter, operation, attribute) == CUBLAS_OP_T ? 'T' : 'N';
    };
    const bool adds_bias = read<uint32_t>(getter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
    *reinterpret_cast<Multiplication*>(stream) = {
        fmt::format("{}{}: {}, {}, {}", op(CUBLASLT_MATMUL_DESC_TRANSA), op(CUBLASLT_MATMUL_DESC_TRANSB), describe(a),
                    describe(b), describe(c)),
        adds_bias ? read<void*>(getter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER) : nullptr,
        *static_cast<const float*>(beta), *reinterpret_cast<int*>(handle)};
    return CUBLAS_STATUS_SUCCESS;
  };
  return library;
}

TEST_CASE("cuBLASLt accepts the descriptors, and layers of one shape share a plan but not a bias", "[libraries]") {
  Bench bench(cpu, DType::bf16);
  Multiplication seen;
  CublasGemm gemm(cublas_without_gpu(), bench.backend(), reinterpret_cast<cudaStream_t>(&seen));
  const Tensor x = bench.blank(3, 7), weight = bench.blank(5, 7), y = bench.blank(3, 5);
  for (const Tensor& bias : {bench.blank(1, 5), bench.blank(1, 5)}) {
    gemm.run({.a = x, .b = weight, .c = y, .transpose_b = true, .bias = bias});
    CHECK(seen.matrices == "TN: 1 bf16 7x5/7+0, 1 bf16 7x3/7+0, 1 bf16 5x3/5+0");
    CHECK((seen.bias == bias.data && seen.beta == 0 && seen.plans == 1));
  }

  gemm.run({.a = y,
            .b = x,
            .c = bench.blank(5, 7, DType::fp32),
            .transpose_a = true,
            .accumulate = true,
            .batch = 2,
            .a_step = 16,
            .b_step = 24,
            .c_step = 40});
  CHECK(seen.matrices == "NT: 2 bf16 7x3/7+24, 2 bf16 5x3/5+16, 2 fp32 7x5/7+40");
  CHECK((seen.bias == nullptr && seen.beta == 1 && seen.plans == 2));

  const Matrix bias = bench.random(1, 5);
  gemm.run({.a = x, .b = weight, .c = bench.blank(3, 5, DType::fp32), .transpose_b = true, .bias = bench.put(bias)});
  check_equal(bench.get({seen.bias, DType::fp32, 1, 5}), bias);
}

enum class Form : uint8_t { plain, causal, local, grouped, cross };

RaggedShape shape_on(int capability, DType dtype, int64_t head_size, float dropout, Form form = Form::plain) {
  using Kind = AttentionMask::Kind;
  const bool cross = form == Form::cross;
  const int heads = 20, kv_heads = form == Form::grouped ? 4 : heads;
  const int64_t width = heads * head_size, stride = (cross ? 0 : width) + 2 * head_size * kv_heads;
  const std::array segments{Segment{{0, 300}, {0, cross ? 1500 : 300}}};
  const Attention attention{.query = {nullptr, dtype, 1024, width, cross ? width : stride},
                            .key = {nullptr, dtype, cross ? 1536 : 1024, kv_heads * head_size, stride},
                            .heads = heads,
                            .kv_heads = kv_heads,
                            .mask = {form == Form::plain || cross ? Kind::none
                                     : form == Form::local        ? Kind::local
                                                                  : Kind::causal,
                                     256},
                            .dropout = {dropout},
                            .segments = segments};
  return {attention, capability};
}

TEST_CASE("cuDNN's frontend accepts the attention graphs for an A100, an H100 and a B200", "[libraries]") {
  const int capability = GENERATE(80, 90, 100);
  const DType dtype = GENERATE(DType::bf16, DType::fp16);
  const int64_t head_size = GENERATE(16, 24, 64, 128);
  const float dropout = GENERATE(0.0F, 0.1F);
  const Direction direction = GENERATE(Direction::forward, Direction::backward);
  const Form form = GENERATE(Form::plain, Form::causal, Form::local, Form::grouped, Form::cross);
  CAPTURE(capability, dtype, head_size, dropout, direction, form);
  const std::string refusal =
      failure_of([&] { AttentionGraph::validate(shape_on(capability, dtype, head_size, dropout, form), direction); });
  CAPTURE(refusal);
  const bool old_on_ampere = capability == 80 && mentions(refusal, "Hopper");  // before cuDNN 9.18.1
  const bool old_with_window = form == Form::local && dropout > 0 && mentions(refusal, "bounds");  // before 9.10.2
  CHECK((refusal.empty() || old_on_ampere || old_with_window));
}

TEST_CASE("cuDNN declines a V100, and the backward pass of heads that are too large", "[libraries]") {
  CHECK_THROWS_AS(AttentionGraph::validate(shape_on(70, DType::fp16, 64, 0), Direction::forward), CudnnDeclines);
  CHECK_THROWS_AS(AttentionGraph::validate(shape_on(80, DType::bf16, 256, 0), Direction::backward), CudnnDeclines);
}

/// The first, if it is at least this new. Otherwise the test's output says that it checked nothing.
std::optional<Gpu> gpu_from(int capability) {
  const VisibleGpus visible = find_gpus();
  if (!visible.gpus.empty() && visible.gpus.front().capability >= capability) return visible.gpus.front();
  WARN("Skipped, as there is no GPU for it.");
  return std::nullopt;
}

TEST_CASE("From the H100 on, 16-bit attention is cuDNN's and fp32 is tiled, and each is said once", "[device]") {
  const std::optional<Gpu> gpu = gpu_from(90);
  if (!gpu) return;
  std::vector<std::string> notes;
  const auto backend = make_cuda_backend(*gpu, [&](const std::string& note) { notes.push_back(note); });
  const std::array segments{Segment{{0, 100}, {0, 100}}};
  const Buffer starts = Buffer::upload<int32_t>(*backend, DType::int32, std::array{0, 100});
  for (const DType dtype : {DType::bf16, DType::fp16, DType::fp32, DType::fp32}) {
    const Buffer packed(*backend, dtype, 112, 192), output(*backend, dtype, 112, 64),
        log_sums(*backend, DType::fp32, 112, 1);
    backend->attention({.query = packed->column_range({0, 64}),
                        .key = packed->column_range({64, 64}),
                        .value = packed->column_range({128, 64}),
                        .output = *output,
                        .log_sums = *log_sums,
                        .heads = 1,
                        .kv_heads = 1,
                        .dropout = {0.1F},
                        .segments = segments,
                        .segment_starts = *starts,
                        .key_starts = *starts,
                        .longest = 100});
    backend->synchronize();
  }
  CHECK(notes == std::vector<std::string>{"Attention is cuDNN's.",
                                          "Attention is tiled, which is slower: cuDNN has no fp32 attention"});
}

TEST_CASE("Asking a GPU for too much gives the sizes, and the GPU still works", "[device]") {
  if (!gpu_from(0)) return;
  Bench bench(cuda, DType::fp32);
  CHECK(mentions(failure_of([&] { Buffer(bench.backend(), DType::byte, 2, bench.backend().capacity()); }), "MiB free"));
  const Matrix values = bench.random(3, 5);
  check_equal(bench.get(bench.put(values)), values);
}

TEST_CASE("NCCL on one GPU sees the work before it, and the work after it sees the result", "[device]") {
  if (!gpu_from(0)) return;
  Bench bench(cuda, DType::bf16);
  Backend& backend = bench.backend();
  const Group world = Group::world();
  const Group own = world.split(world.rank());
  const auto alone = make_nccl_communicator(own, backend);
  const Matrix values = bench.random(1, 1 << 16);
  const Tensor source = bench.put(values);
  const auto blank = [&] { return bench.blank(1, values.cols); };
  const std::array steps{blank(), blank(), blank(), blank()};
  backend.copy(source.data, steps[0].data, source.bytes());
  alone->all_reduce(backend, steps[0]);
  alone->reduce_scatter(backend, steps[0], steps[1]);
  alone->all_gather(backend, steps[1], steps[2]);
  alone->wait(backend, alone->exchange(backend, std::array{Message{steps[2], 0}}, std::array{Message{steps[3], 0}}));
  check_equal(bench.get(steps[3]), values);
}

}  // namespace
}  // namespace megatrain::test

#endif
