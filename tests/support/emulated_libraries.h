#pragma once

// What the libraries of the emulated GPU compute, on the host. The mocks of the vendors' libraries
// use it too. The factorisations and transforms come from the CPU's eager kernels.

#include "runtime/gpu/libraries/work.h"

namespace frit::testing {

/// A column-major matrix of f32 or f64, whose complex elements are interleaved.
struct HostMatrix {
  DType dtype;
  bool is_complex;
  void* data;
  std::int64_t rows;
  std::int64_t columns = 1;
  std::int64_t leading = rows;
};

// These are LAPACK's routines. Whatever those leave unspecified, these fill with NaN.
void potrf_lower(const HostMatrix& a, void* info);
void getrf(const HostMatrix& a, void* pivots, void* info);
void geqrf(const HostMatrix& a, void* tau);
void orgqr(const HostMatrix& a, const void* tau, std::int64_t reflectors);
void syevd_lower(const HostMatrix& a, bool has_vectors, void* values, void* info);
/// `job` is 'A', 'S' or 'N'.
void gesvd(const HostMatrix& a, char job, void* values, const HostMatrix& u, const HostMatrix& vh,
           void* info);
void trsm(const HostMatrix& a, bool is_upper, bool has_unit_diagonal, const HostMatrix& b);

/// Transforms each column. A real side makes it a real transform.
void fft(const HostMatrix& from, const HostMatrix& to, std::int64_t length, bool is_inverse);

void multiply_on_host(const runtime::gpu::Gemm& gemm);
/// It declines attention and convolution, as a GPU without cuDNN does.
runtime::gpu::Answer run_on_host(const runtime::gpu::Work& work);

}  // namespace frit::testing
