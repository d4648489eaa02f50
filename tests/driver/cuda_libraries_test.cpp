// frit's declarations of NVIDIA's libraries, against their headers where those are installed.

#include "driver/prototypes.h"
#include "runtime/gpu/libraries/blas.h"
#include "runtime/gpu/libraries/cudnn_api.h"
#include "runtime/gpu/libraries/fft.h"
#include "runtime/gpu/libraries/solver.h"

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>

TEST_CASE("the declarations of cuBLAS match its header") {
  using Api = frit::runtime::gpu::BlasApi;
  static_assert(Api::wrong_architecture == CUBLAS_STATUS_ARCH_MISMATCH);
  static_assert(Api::type_f32 == CUDA_R_32F && Api::type_f16 == CUDA_R_16F &&
                Api::type_bf16 == CUDA_R_16BF && Api::type_i8 == CUDA_R_8I &&
                Api::type_i32 == CUDA_R_32I);
  static_assert(Api::cuda_full_precision_sums == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  frit::testing::test_gpu();
  const Api api({});
  CHECK(api.not_supported == CUBLAS_STATUS_NOT_SUPPORTED);
  CHECK((api.as_is == CUBLAS_OP_N && api.transposed == CUBLAS_OP_T));
  CHECK((api.sums_f32 == CUBLAS_COMPUTE_32F && api.sums_i32 == CUBLAS_COMPUTE_32I));
  CHECK((api.default_algorithm == CUBLAS_GEMM_DEFAULT && api.left_side == CUBLAS_SIDE_LEFT));
  CHECK((api.lower == CUBLAS_FILL_MODE_LOWER && api.upper == CUBLAS_FILL_MODE_UPPER));
  CHECK((api.stored_diagonal == CUBLAS_DIAG_NON_UNIT && api.unit_diagonal == CUBLAS_DIAG_UNIT));
  CHECK_ENTRY(api.create, cublasCreate);
  CHECK_ENTRY(api.cuda_set_math_mode, cublasSetMathMode);
  CHECK_ENTRY(api.set_stream, cublasSetStream);
  CHECK_ENTRY(api.set_workspace, cublasSetWorkspace);
  CHECK_ENTRY(api.single_f32, cublasSgemm);
  CHECK_ENTRY(api.single_f64, cublasDgemm);
  CHECK_ENTRY(api.batched_f32, cublasSgemmStridedBatched);
  CHECK_ENTRY(api.batched_f64, cublasDgemmStridedBatched);
  CHECK_ROUTINES(api.trsm, cublas, trsm, trsm);

  // The header also has C++ overloads of these two, which take an older type for the sums.
  using In = const void*;
  using Form = cublasOperation_t;
  using Type = cudaDataType;
  CHECK_OVERLOAD(
      api.single_mixed, cublasGemmEx,
      cublasStatus_t(cublasHandle_t, Form, Form, int, int, int, In, In, Type, int, In, Type, int,
                     In, void*, Type, int, cublasComputeType_t, cublasGemmAlgo_t));
  CHECK_OVERLOAD(api.batched_mixed, cublasGemmStridedBatchedEx,
                 cublasStatus_t(cublasHandle_t, Form, Form, int, int, int, In, In, Type, int,
                                long long, In, Type, int, long long, In, void*, Type, int,
                                long long, int, cublasComputeType_t, cublasGemmAlgo_t));
}
#endif

#if __has_include(<cudnn_graph.h>)
#include <cudnn_graph.h>

TEST_CASE("the declarations of cuDNN match its header") {
  namespace cudnn = frit::runtime::gpu::cudnn;
#define CHECK_CONSTANT(name, value) static_assert(cudnn::name == CUDNN_##name);
  FRIT_CUDNN_CONSTANTS(CHECK_CONSTANT)
  static_assert(std::is_same_v<decltype(cudnnGetVersion), std::size_t()>);
  frit::testing::test_gpu();
  const cudnn::Api api;
  CHECK_ENTRY(api.create, cudnnCreate);
  CHECK_ENTRY(api.set_stream, cudnnSetStream);
  CHECK_ENTRY(api.create_descriptor, cudnnBackendCreateDescriptor);
  CHECK_ENTRY(api.destroy_descriptor, cudnnBackendDestroyDescriptor);
  CHECK_ENTRY(api.set_attribute, cudnnBackendSetAttribute);
  CHECK_ENTRY(api.get_attribute, cudnnBackendGetAttribute);
  CHECK_ENTRY(api.finalize, cudnnBackendFinalize);
  CHECK_ENTRY(api.execute, cudnnBackendExecute);
}
#endif

#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>

TEST_CASE("the declarations of cuSOLVER match its header") {
  frit::testing::test_gpu();
  const frit::runtime::gpu::SolverApi api({});
  CHECK(api.lower == CUBLAS_FILL_MODE_LOWER);
  CHECK(api.without_vectors == CUSOLVER_EIG_MODE_NOVECTOR);
  CHECK(api.with_vectors == CUSOLVER_EIG_MODE_VECTOR);
  CHECK_SOLVER(api, cusolverDn);
}
#endif

#if __has_include(<cufft.h>)
#include <cufft.h>

TEST_CASE("the declarations of cuFFT match its header") {
  static_assert(std::is_same_v<cufftHandle, int>);
  frit::testing::test_gpu();
  using Api = frit::runtime::gpu::FftApi<int>;
  static_assert(Api::inverse == CUFFT_INVERSE);
  const Api api({});
  CHECK_FFT(api, cufft, CUFFT);
}
#endif
