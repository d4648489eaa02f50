// The parts of cuBLAS and hipBLAS that frit uses. They refuse what the vendors' manuals say that
// the real ones refuse, and whatever would lose precision.

#include <algorithm>
#include <array>
#include <complex>

#include "entry_points.h"
#include "support/emulated_libraries.h"

using namespace frit::testing::mock;

namespace {

using frit::DType;
using frit::testing::MockMachine;

struct Blas {
  void* stream = nullptr;
  void* workspace = nullptr;
  int math_mode = 0;
};

/// In column-major order.
struct Factor {
  int form;
  const void* data;
  int leading;
  long long stride = 0;
};

void create_blas(MockMachine& /*machine*/, Blas** handle) {
  *handle = new Blas;
}
void set_math_mode(MockMachine& /*machine*/, Blas* handle, int mode) {
  handle->math_mode = mode;
}
void set_stream(MockMachine& /*machine*/, Blas* handle, void* stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
}
void set_workspace(MockMachine& machine, Blas* handle, void* memory, std::size_t bytes) {
  require(is_on_device(machine, memory, bytes) &&
          reinterpret_cast<std::uintptr_t>(memory) % 256 == 0);
  handle->workspace = memory;
}

/// The extents are M, N, K and the batch.
void multiply(MockMachine& machine, Blas* handle, std::array<int, 4> extents, DType in, DType out,
              Factor a, Factor b, Factor c) {
  const auto [m, n, k, batch] = extents;
  const int as_is = is_cuda(machine) ? 0 : 111;
  require(handle->workspace != nullptr || !is_cuda(machine));
  const auto matrices = [&, batch = batch](const Factor& factor, int rows, int columns,
                                           DType dtype) {
    require(factor.form == as_is || factor.form == as_is + 1);
    if (factor.form != as_is) {
      std::swap(rows, columns);
    }
    const long long count =
        ((batch - 1) * factor.stride) + ((columns - 1LL) * factor.leading) + rows;
    require(factor.leading >= rows && factor.stride >= 0 &&
            is_on_device(machine, factor.data, count * size_of(dtype)));
    return frit::runtime::gpu::Matrices{static_cast<const std::byte*>(factor.data),
                                        factor.form != as_is, factor.leading, factor.stride};
  };
  c.form = as_is;
  require(c.leading == m && (batch == 1 || c.stride >= static_cast<long long>(m) * n));
  // Row-major matrices are the transposes, and C' = B' A'.
  const frit::runtime::gpu::Gemm gemm{.dtype = in,
                                      .result_dtype = out,
                                      .batch = batch,
                                      .rows = n,
                                      .columns = m,
                                      .depth = k,
                                      .left = matrices(b, k, n, in),
                                      .right = matrices(a, m, k, in),
                                      .result = const_cast<std::byte*>(matrices(c, m, n, out).data),
                                      .result_stride = c.stride};
  machine.enqueue(handle->stream, [gemm] { frit::testing::multiply_on_host(gemm); });
}

template <class Real>
void gemm(MockMachine& machine, Blas* handle, std::array<int, 4> extents, const Real* alpha,
          Factor a, Factor b, const Real* beta, Factor c) {
  constexpr DType dtype = sizeof(Real) == 4 ? DType::f32 : DType::f64;
  constexpr int tf32 = 3;
  require(*alpha == 1 && *beta == 0 && handle->math_mode % 16 != tf32);
  multiply(machine, handle, extents, dtype, dtype, a, b, c);
}

/// The types are those of A, B, C and the sums.
void gemm_ex(MockMachine& machine, Blas* handle, std::array<int, 4> extents, const void* alpha,
             Factor a, Factor b, const void* beta, Factor c, std::array<int, 4> types,
             int algorithm) {
  const int not_supported = is_cuda(machine) ? 15 : 7;
  const auto [of_a, of_b, of_c, of_sums] = types;
  require(algorithm == (is_cuda(machine) ? -1 : 160) && of_a == of_b);
  if (of_sums == (is_cuda(machine) ? 72 : 9)) {
    require(*static_cast<const int*>(alpha) == 1 && *static_cast<const int*>(beta) == 0);
    require(of_a == 3 && of_c == 10, not_supported);
    for (const Factor& each : {a, b}) {
      require(each.leading % 4 == 0 && reinterpret_cast<std::uintptr_t>(each.data) % 4 == 0);
    }
    return multiply(machine, handle, extents, DType::i8, DType::i32, a, b, c);
  }
  require(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0);
  require(of_sums == (is_cuda(machine) ? 68 : 2));
  require((of_a == 2 || of_a == 14) && (of_c == of_a || of_c == 0), not_supported);
  require(!is_cuda(machine) || handle->math_mode == 16);
  const DType half = of_a == 2 ? DType::f16 : DType::bf16;
  multiply(machine, handle, extents, half, of_c == 0 ? DType::f32 : half, a, b, c);
}

/// The options are the side, the triangle, the form and the diagonal.
template <class Real, bool is_complex>
void trsm(MockMachine& machine, Blas* handle, std::array<int, 4> options, int m, int n,
          const Real* alpha, void* a, int lda, void* b, int ldb) {
  const auto [side, triangle, form, diagonal] = options;
  const bool is_upper = triangle == (is_cuda(machine) ? 1 : 121);
  const bool is_unit = diagonal == (is_cuda(machine) ? 1 : 132);
  require(side == (is_cuda(machine) ? 0 : 141) && form == (is_cuda(machine) ? 0 : 111));
  require(is_upper || triangle == (is_cuda(machine) ? 0 : 122));
  require(is_unit || diagonal == (is_cuda(machine) ? 0 : 131));
  require(alpha[0] == 1 && (!is_complex || alpha[1] == 0) && lda >= m && ldb >= m);
  constexpr DType dtype = sizeof(Real) == 4 ? DType::f32 : DType::f64;
  machine.enqueue(handle->stream, [=] {
    frit::testing::trsm({dtype, is_complex, a, m, m, lda}, is_upper, is_unit,
                        {dtype, is_complex, b, m, n, ldb});
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
#define GEMMS(Real, cuda_name, hip_name, cuda_batched, hip_batched)                             \
  BOTH(in_context, cuda_name, hip_name, gemm<Real>,                                             \
       (Blas* handle, int a_form, int b_form, int m, int n, int k, const Real* alpha,           \
        const Real* a, int lda, const Real* b, int ldb, const Real* beta, Real* c, int ldc),    \
       handle, std::array{m, n, k, 1}, alpha, Factor{a_form, a, lda}, Factor{b_form, b, ldb},   \
       beta, Factor{0, c, ldc})                                                                 \
  BOTH(in_context, cuda_batched, hip_batched, gemm<Real>,                                       \
       (Blas* handle, int a_form, int b_form, int m, int n, int k, const Real* alpha,           \
        const Real* a, int lda, long long a_stride, const Real* b, int ldb, long long b_stride, \
        const Real* beta, Real* c, int ldc, long long c_stride, int batch),                     \
       handle, std::array{m, n, k, batch}, alpha, Factor{a_form, a, lda, a_stride},             \
       Factor{b_form, b, ldb, b_stride}, beta, Factor{0, c, ldc, c_stride})
#define TRSM(letter, Real, is_complex)                                                          \
  BOTH(in_context, cublas##letter##trsm_v2, hipblas##letter##trsm, (trsm<Real, is_complex>),    \
       (Blas* handle, int side, int triangle, int form, int diagonal, int m, int n,             \
        const Real* alpha, void* a, int lda, void* b, int ldb),                                 \
       handle, std::array{side, triangle, form, diagonal}, m, n, alpha, a, lda, b, ldb)

BOTH(in_context, cublasCreate_v2, hipblasCreate, create_blas, (Blas** handle), handle)
ENTRY(cuda, in_context, cublasSetMathMode, set_math_mode, (Blas* handle, int mode), handle, mode)
BOTH(in_context, cublasSetStream_v2, hipblasSetStream, set_stream,
     (Blas* handle, void* stream), handle, stream)
ENTRY(cuda, in_context, cublasSetWorkspace_v2, set_workspace,
      (Blas* handle, void* memory, std::size_t bytes), handle, memory, bytes)
GEMMS(float, cublasSgemm_v2, hipblasSgemm, cublasSgemmStridedBatched, hipblasSgemmStridedBatched)
GEMMS(double, cublasDgemm_v2, hipblasDgemm, cublasDgemmStridedBatched, hipblasDgemmStridedBatched)
BOTH(in_context, cublasGemmEx, hipblasGemmEx_v2, gemm_ex,
     (Blas* handle, int a_form, int b_form, int m, int n, int k, const void* alpha, const void* a,
      int of_a, int lda, const void* b, int of_b, int ldb, const void* beta, void* c, int of_c,
      int ldc, int of_sums, int algorithm),
     handle, std::array{m, n, k, 1}, alpha, Factor{a_form, a, lda}, Factor{b_form, b, ldb}, beta,
     Factor{0, c, ldc}, std::array{of_a, of_b, of_c, of_sums}, algorithm)
BOTH(in_context, cublasGemmStridedBatchedEx, hipblasGemmStridedBatchedEx_v2, gemm_ex,
     (Blas* handle, int a_form, int b_form, int m, int n, int k, const void* alpha, const void* a,
      int of_a, int lda, long long a_stride, const void* b, int of_b, int ldb, long long b_stride,
      const void* beta, void* c, int of_c, int ldc, long long c_stride, int batch, int of_sums,
      int algorithm),
     handle, std::array{m, n, k, batch}, alpha, Factor{a_form, a, lda, a_stride},
     Factor{b_form, b, ldb, b_stride}, beta, Factor{0, c, ldc, c_stride},
     std::array{of_a, of_b, of_c, of_sums}, algorithm)
TRSM(S, float, false)
TRSM(D, double, false)
TRSM(C, float, true)
TRSM(Z, double, true)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
