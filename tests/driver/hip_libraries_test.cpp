// frit's declarations of AMD's libraries, against their headers where those are installed.

#define __HIP_PLATFORM_AMD__
// In ROCm 6, this selects the functions that are the only ones in ROCm 7.
#define HIPBLAS_V2

#include "driver/prototypes.h"
#include "runtime/gpu/libraries/blas.h"
#include "runtime/gpu/libraries/fft.h"
#include "runtime/gpu/libraries/miopen.h"
#include "runtime/gpu/libraries/solver.h"

namespace {

[[maybe_unused]] frit::runtime::gpu::Platform mocked_hip() {
  frit::testing::mock_gpus();
  return {frit::Device::Kind::hip};
}

}  // namespace

#if __has_include(<hipblas/hipblas.h>)
#include <hipblas/hipblas.h>

// ROCm 6 also exports these under their plain names, with a complex type of the same layout.
#undef hipblasCtrsm
#undef hipblasZtrsm

TEST_CASE("the declarations of hipBLAS match its header" *
          doctest::skip(frit::testing::has_real_gpu())) {
  using Api = frit::runtime::gpu::BlasApi;
  static_assert(Api::wrong_architecture == HIPBLAS_STATUS_ARCH_MISMATCH);
  static_assert(Api::type_f32 == HIP_R_32F && Api::type_f16 == HIP_R_16F &&
                Api::type_bf16 == HIP_R_16BF && Api::type_i8 == HIP_R_8I &&
                Api::type_i32 == HIP_R_32I);
  const Api api(mocked_hip());
  CHECK(api.not_supported == HIPBLAS_STATUS_NOT_SUPPORTED);
  CHECK((api.as_is == HIPBLAS_OP_N && api.transposed == HIPBLAS_OP_T));
  CHECK((api.sums_f32 == HIPBLAS_COMPUTE_32F && api.sums_i32 == HIPBLAS_COMPUTE_32I));
  CHECK((api.default_algorithm == HIPBLAS_GEMM_DEFAULT && api.left_side == HIPBLAS_SIDE_LEFT));
  CHECK((api.lower == HIPBLAS_FILL_MODE_LOWER && api.upper == HIPBLAS_FILL_MODE_UPPER));
  CHECK((api.stored_diagonal == HIPBLAS_DIAG_NON_UNIT && api.unit_diagonal == HIPBLAS_DIAG_UNIT));
  CHECK_ENTRY(api.create, hipblasCreate);
  CHECK_ENTRY(api.set_stream, hipblasSetStream);
  CHECK_ENTRY(api.single_f32, hipblasSgemm);
  CHECK_ENTRY(api.single_f64, hipblasDgemm);
  CHECK_ENTRY(api.batched_f32, hipblasSgemmStridedBatched);
  CHECK_ENTRY(api.batched_f64, hipblasDgemmStridedBatched);
  CHECK_ROUTINES(api.trsm, hipblas, trsm, trsm);
  // The mock has ROCm 6's names for these.
  frit::testing::check_entry(api.single_mixed, "hipblasGemmEx_v2",
                             static_cast<decltype(&hipblasGemmEx)>(nullptr));
  frit::testing::check_entry(api.batched_mixed, "hipblasGemmStridedBatchedEx_v2",
                             static_cast<decltype(&hipblasGemmStridedBatchedEx)>(nullptr));
}
#endif

#if __has_include(<miopen/miopen.h>)
#include <miopen/miopen.h>

TEST_CASE("the declarations of MIOpen match its header" *
          doctest::skip(frit::testing::has_real_gpu())) {
  using Api = frit::runtime::gpu::MiopenApi;
  using Theirs = miopenConvSolution_t;
  static_assert(sizeof(Api::Solution) == sizeof(Theirs) &&
                offsetof(Api::Solution, workspace) == offsetof(Theirs, workspace_size) &&
                offsetof(Api::Solution, id) == offsetof(Theirs, solution_id) &&
                offsetof(Api::Solution, algorithm) == offsetof(Theirs, algorithm));
  static_assert(Api::type_f16 == miopenHalf && Api::type_f32 == miopenFloat &&
                Api::type_bf16 == miopenBFloat16 && Api::plain_convolution == miopenConvolution);
  static_assert(Api::attribute_deterministic == MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC);
  static_assert(Api::algorithm_fft == miopenConvolutionAlgoFFT &&
                Api::algorithm_winograd == miopenConvolutionAlgoWinograd);
  mocked_hip();
  const Api api;
  CHECK_ENTRY(api.create, miopenCreate);
  CHECK_ENTRY(api.set_stream, miopenSetStream);
  CHECK_ENTRY(api.create_tensor, miopenCreateTensorDescriptor);
  CHECK_ENTRY(api.destroy_tensor, miopenDestroyTensorDescriptor);
  CHECK_ENTRY(api.set_tensor, miopenSetTensorDescriptor);
  CHECK_ENTRY(api.create_convolution, miopenCreateConvolutionDescriptor);
  CHECK_ENTRY(api.destroy_convolution, miopenDestroyConvolutionDescriptor);
  CHECK_ENTRY(api.set_windows, miopenInitConvolutionNdDescriptor);
  CHECK_ENTRY(api.set_groups, miopenSetConvolutionGroupCount);
  CHECK_ENTRY(api.set_attribute, miopenSetConvolutionAttribute);
  CHECK_ENTRY(api.solutions[0], miopenConvolutionForwardGetSolution);
  CHECK_ENTRY(api.solutions[1], miopenConvolutionBackwardDataGetSolution);
  CHECK_ENTRY(api.solutions[2], miopenConvolutionBackwardWeightsGetSolution);
  CHECK_ENTRY(api.execute[0], miopenConvolutionForwardImmediate);
  CHECK_ENTRY(api.execute[1], miopenConvolutionBackwardDataImmediate);
  CHECK_ENTRY(api.execute[2], miopenConvolutionBackwardWeightsImmediate);
}
#endif

#if __has_include(<hipsolver/hipsolver.h>)
#include <hipsolver/hipsolver.h>

TEST_CASE("the declarations of hipSOLVER match its header" *
          doctest::skip(frit::testing::has_real_gpu())) {
  const frit::runtime::gpu::SolverApi api(mocked_hip());
  CHECK(api.lower == HIPSOLVER_FILL_MODE_LOWER);
  CHECK(api.without_vectors == HIPSOLVER_EIG_MODE_NOVECTOR);
  CHECK(api.with_vectors == HIPSOLVER_EIG_MODE_VECTOR);
  CHECK_SOLVER(api, hipsolverDn);
}
#endif

#if __has_include(<hipfft/hipfft.h>)
#include <hipfft/hipfft.h>

TEST_CASE("the declarations of hipFFT match its header" *
          doctest::skip(frit::testing::has_real_gpu())) {
  static_assert(std::is_pointer_v<hipfftHandle>);
  using Api = frit::runtime::gpu::FftApi<hipfftHandle>;
  static_assert(Api::inverse == HIPFFT_BACKWARD);
  const Api api(mocked_hip());
  CHECK_FFT(api, hipfft, HIPFFT);
}
#endif
