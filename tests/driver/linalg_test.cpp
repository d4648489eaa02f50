// The solvers and the Fourier transforms. Vectors whose signs are free are compared by their
// products.

#include "driver/gpus.h"
#include "driver/library_checks.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

Tensor adjoint_of(const Tensor& x) {
  return conj(transpose(x, -1, -2));
}

Tensors as_reals(Tensors tensors) {
  for (Tensor& each : tensors) {
    const bool is_complex = each.dtype() == DType::c64 || each.dtype() == DType::c128;
    each = is_complex ? stack({real(each), imag(each)}) : each;
  }
  return tensors;
}

Tensors factorisations(const Tensor& wide) {
  const Tensor positive = matmul(wide, adjoint_of(wide));
  const auto [q, r] = linalg::qr(wide);
  const auto [values, vectors] = linalg::eigh(positive);
  const auto [u, singular, vh] = linalg::svd(wide, false);
  return as_reals({linalg::cholesky(positive), linalg::solve(positive, wide), matmul(q, r), values,
                   matmul(vectors * unsqueeze(values, -2), adjoint_of(vectors)), singular,
                   matmul(u * unsqueeze(singular, -2), vh)});
}

TEST_CASE("factorisations and solves go to the vendor's solver") {
  const OnGpu real(library_gpus().back(), [](const Tensors& x) { return factorisations(x[0]); });
  // The mocks want more workspace for this order than frit has at hand.
  real.check({noise({2, 17, 30})}, 1e-4);
  const OnGpu with_parts(test_gpu(),
                         [](const Tensors& x) { return factorisations(complex(x[0], x[1])); });
  with_parts.check({noise({2, 3, 5}, DType::f64), noise({2, 3, 5}, DType::f64)}, 1e-11);
}

TEST_CASE("a factorisation that has no routine is refused") {
  const Tensor a = noise({8, 8}).to(test_gpu());
  check_error(Error::Kind::unsupported, "ldl cannot run on a GPU",
              [&] { return linalg::ldl_factor(a); });
  check_error(Error::Kind::unsupported, "cannot run on a GPU", [&] { return linalg::eigvals(a); });
}

TEST_CASE("Fourier transforms go to the vendor's library, and leave their inputs alone") {
  for (const Device gpu : library_gpus()) {
    const DType dtype = gpu.kind() == Device::Kind::cuda ? DType::f32 : DType::f64;
    const OnGpu function(gpu, [](const Tensors& x) {
      const Tensor spectrum = complex(x[0], x[1]);
      // The second row starts at an odd element.
      return as_reals({fft::rfft(select(x[0], 0, 1)), fft::irfft(spectrum), fft::fft(spectrum),
                       fft::ifft(spectrum), x[0] * 2});
    });
    check_calls(gpu, "fftExec", 4,
                [&] { function.check({noise({3, 7}, dtype), noise({3, 7}, dtype)}, 1e-5); });
  }
}

}  // namespace
}  // namespace frit::testing
