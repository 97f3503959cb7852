#include "core/cuda/cublas_gemm.hpp"

#include "core/kernels/layer_kernels.hpp"

namespace megatrain {
namespace {

constexpr int64_t workspace_bytes = 32 << 20;  // what NVIDIA advises for an H100

cudaDataType type_of(DType dtype) {
  return dtype == DType::bf16 ? CUDA_R_16BF : dtype == DType::fp16 ? CUDA_R_16F : CUDA_R_32F;
}

}  // namespace

CublasLibrary CublasLibrary::load() {
  const SharedLibrary library("cublasLt", CUBLAS_VER_MAJOR);
  CublasLibrary table;
  CUBLAS_FUNCTIONS(LOAD_LIBRARY_FUNCTION)
  return table;
}

void CublasLibrary::check(cublasStatus_t status, const char* call) const {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory("the GPU has no room for {}", call);
  if (status != CUBLAS_STATUS_SUCCESS) throw Failure("{} failed: {}", call, cublasLtGetStatusString(status));
}

CublasGemm::CublasGemm(const CublasLibrary& library, Backend& backend, cudaStream_t stream)
    : library_(library),
      backend_(backend),
      stream_(stream),
      handle_(make_handle()),
      workspace_(backend, DType::byte, 1, workspace_bytes),
      wide_bias_(backend) {}

void CublasGemm::run(Gemm gemm, const Tensor& addend) {
  if (gemm.c.size() == 0 || (gemm.k() == 0 && gemm.accumulate)) return;
  if (gemm.bias && gemm.bias.dtype != gemm.c.dtype) {  // the epilogue reads a bias of the output's type
    const Tensor wide{wide_bias_.reserve(gemm.n() * size_of(DType::fp32)), DType::fp32, 1, gemm.n()};
    launch(backend_, Convert{gemm.bias, wide});
    gemm.bias = wide;
  }

  const ColumnMajorGemm call = to_column_major(gemm, addend);
  auto found = plans_.find(call.shape);
  if (found == plans_.end()) found = plans_.emplace(call.shape, make_plan(call)).first;
  const Plan& plan = found->second;

  if (gemm.bias) set<const void*>(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias);
  const float alpha = 1;
  const float beta = call.shape.accumulate ? 1 : 0;
  library_.check(library_.cublasLtMatmul(handle_.get(), plan.operation.get(), &alpha, call.a, plan.a.get(), call.b,
                                         plan.b.get(), &beta, call.addend, plan.c.get(), call.c, plan.c.get(),
                                         &plan.algorithm, workspace_->data, workspace_bytes, stream_),
                 "cublasLtMatmul");
}

CublasGemm::Plan CublasGemm::make_plan(const ColumnMajorGemm& gemm) const {
  const ColumnMajorShape& shape = gemm.shape;
  Plan plan{make_operation(shape), make_layout(shape.a, shape.batch), make_layout(shape.b, shape.batch),
            make_layout(shape.c, shape.batch)};
  // The heuristic takes the bias's alignment from its address.
  if (shape.bias_alignment != 0) set<const void*>(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = library_.cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), plan.operation.get(), plan.a.get(), plan.b.get(), plan.c.get(), plan.c.get(),
      make_preference(shape).get(), 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) library_.check(status, "cublasLtMatmulAlgoGetHeuristic");
  if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS) {
    throw Failure("cuBLASLt cannot multiply {} x {} by {} x {} on this GPU.{}", shape.b.cols, shape.b.rows,
                  shape.a.cols, shape.a.rows,
                  shape.a.dtype == DType::bf16 && !backend_.accelerates(DType::bf16)
                      ? " It has no bf16: set run.precision = \"fp16\"."
                      : "");
  }
  plan.algorithm = best.algo;
  return plan;
}

CublasGemm::Descriptor<cublasLtHandle_t> CublasGemm::make_handle() const {
  cublasLtHandle_t handle = nullptr;
  library_.check(library_.cublasLtCreate(&handle), "cublasLtCreate");
  return {handle, library_.cublasLtDestroy};
}

CublasGemm::Descriptor<cublasLtMatmulDesc_t> CublasGemm::make_operation(const ColumnMajorShape& shape) const {
  cublasLtMatmulDesc_t handle = nullptr;
  // This compute type keeps all the bits of fp32 operands; TF32 would have to be asked for.
  library_.check(library_.cublasLtMatmulDescCreate(&handle, CUBLAS_COMPUTE_32F, CUDA_R_32F),
                 "cublasLtMatmulDescCreate");
  Descriptor<cublasLtMatmulDesc_t> operation(handle, library_.cublasLtMatmulDescDestroy);
  set<int32_t>(handle, CUBLASLT_MATMUL_DESC_TRANSA, shape.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(handle, CUBLASLT_MATMUL_DESC_TRANSB, shape.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (shape.bias_alignment != 0) set<uint32_t>(handle, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  return operation;
}

CublasGemm::Descriptor<cublasLtMatrixLayout_t> CublasGemm::make_layout(const ColumnMajor& matrix, int64_t batch) const {
  cublasLtMatrixLayout_t handle = nullptr;
  library_.check(
      library_.cublasLtMatrixLayoutCreate(&handle, type_of(matrix.dtype), matrix.rows, matrix.cols, matrix.leading),
      "cublasLtMatrixLayoutCreate");
  Descriptor<cublasLtMatrixLayout_t> layout(handle, library_.cublasLtMatrixLayoutDestroy);
  set<int32_t>(handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
  set<int64_t>(handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.step);
  return layout;
}

CublasGemm::Descriptor<cublasLtMatmulPreference_t> CublasGemm::make_preference(const ColumnMajorShape& shape) const {
  cublasLtMatmulPreference_t handle = nullptr;
  library_.check(library_.cublasLtMatmulPreferenceCreate(&handle), "cublasLtMatmulPreferenceCreate");
  Descriptor<cublasLtMatmulPreference_t> preference(handle, library_.cublasLtMatmulPreferenceDestroy);
  set<uint64_t>(handle, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  set<uint32_t>(handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, shape.a.alignment);
  set<uint32_t>(handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, shape.b.alignment);
  set<uint32_t>(handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, shape.c.alignment);
  set<uint32_t>(handle, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, shape.c.alignment);
  if (shape.c.dtype != DType::fp32) {  // the other schemes round the partial sums of a split k to the output's type
    set<uint32_t>(handle, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  return preference;
}

template <class T>
void CublasGemm::set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value) const {
  library_.check(library_.cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value),
                 "cublasLtMatmulDescSetAttribute");
}

template <class T>
void CublasGemm::set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, T value) const {
  library_.check(library_.cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof value),
                 "cublasLtMatrixLayoutSetAttribute");
}

template <class T>
void CublasGemm::set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
                     T value) const {
  library_.check(library_.cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
                 "cublasLtMatmulPreferenceSetAttribute");
}

}  // namespace megatrain
