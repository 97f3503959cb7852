#pragma once

#include <cublasLt.h>

#include <map>

#include "core/backend/memory.hpp"
#include "core/cuda/column_major.hpp"
#include "core/cuda/shared_library.hpp"

namespace megatrain {

#define CUBLAS_FUNCTIONS(EACH)               \
  EACH(cublasLtCreate)                       \
  EACH(cublasLtDestroy)                      \
  EACH(cublasLtGetStatusString)              \
  EACH(cublasLtMatmul)                       \
  EACH(cublasLtMatmulAlgoGetHeuristic)       \
  EACH(cublasLtMatmulDescCreate)             \
  EACH(cublasLtMatmulDescDestroy)            \
  EACH(cublasLtMatmulDescSetAttribute)       \
  EACH(cublasLtMatmulPreferenceCreate)       \
  EACH(cublasLtMatmulPreferenceDestroy)      \
  EACH(cublasLtMatmulPreferenceSetAttribute) \
  EACH(cublasLtMatrixLayoutCreate)           \
  EACH(cublasLtMatrixLayoutDestroy)          \
  EACH(cublasLtMatrixLayoutSetAttribute)

struct CublasLibrary {
  /// Throws a Failure if the library or one of these functions is missing.
  static CublasLibrary load();
  void check(cublasStatus_t status, const char* call) const;

  CUBLAS_FUNCTIONS(LIBRARY_FUNCTION)
};

/// GEMM by cuBLASLt, with a plan kept for each shape.
class CublasGemm : Immovable {
 public:
  CublasGemm(const CublasLibrary& library, Backend& backend, cudaStream_t stream);

  /// `addend` is that of `Backend::gemm_plus`.
  void run(Gemm gemm, const Tensor& addend = {});

 private:
  template <class Handle>
  using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  struct Plan {
    Descriptor<cublasLtMatmulDesc_t> operation;
    Descriptor<cublasLtMatrixLayout_t> a, b, c;
    cublasLtMatmulAlgo_t algorithm{};
  };

  Descriptor<cublasLtHandle_t> make_handle() const;
  Descriptor<cublasLtMatmulDesc_t> make_operation(const ColumnMajorShape& shape) const;
  Descriptor<cublasLtMatrixLayout_t> make_layout(const ColumnMajor& matrix, int64_t batch) const;
  Descriptor<cublasLtMatmulPreference_t> make_preference(const ColumnMajorShape& shape) const;
  Plan make_plan(const ColumnMajorGemm& gemm) const;

  // The library checks only an attribute's size, so each caller names the type that the header documents.
  template <class T>
  void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value) const;
  template <class T>
  void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute, T value) const;
  template <class T>
  void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, T value) const;

  CublasLibrary library_;
  Backend& backend_;
  cudaStream_t stream_;
  Descriptor<cublasLtHandle_t> handle_;
  Buffer workspace_;
  GrowingBuffer wide_bias_;
  std::map<ColumnMajorShape, Plan> plans_;
};

}  // namespace megatrain
