#include <frit/ops/complex.h>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;

Tensor detail::complex_number(const Scalar& real, const Scalar& imag) {
  return dispatch("complex", frontend::number_of(real * 1.0), frontend::number_of(imag * 1.0));
}

Tensor complex(const Tensor& real, const Tensor& imag) {
  return dispatch("complex", real, imag);
}

Tensor polar(const Tensor& abs, const Tensor& angle) {
  return dispatch("polar", abs, angle);
}

Tensor conj(const Tensor& input) {
  return dispatch("conj", input);
}

Tensor angle(const Tensor& input) {
  return dispatch("angle", input);
}

Tensor sgn(const Tensor& input) {
  return dispatch("sgn", input);
}

Tensor real(const Tensor& input) {
  return dispatch("real", input);
}

Tensor imag(const Tensor& input) {
  return dispatch("imag", input);
}

Tensor view_as_real(const Tensor& input) {
  return dispatch("view_as_real", input);
}

Tensor view_as_complex(const Tensor& input) {
  return dispatch("view_as_complex", input);
}

}  // namespace frit
