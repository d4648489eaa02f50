#include <frit/ops/random.h>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"

namespace frit {
namespace {

using frontend::DefaultDevice;
using frontend::dispatch;

}  // namespace

Tensor rand(const Sizes& size, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("rand", size, dtype);
}
Tensor rand_like(const Tensor& input, std::optional<DType> dtype) {
  return dispatch("rand_like", input, dtype);
}

Tensor randn(const Sizes& size, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("randn", size, dtype);
}
Tensor randn_like(const Tensor& input, std::optional<DType> dtype) {
  return dispatch("randn_like", input, dtype);
}

Tensor randint(const Size& low, const Size& high, const Sizes& size, DType dtype,
               std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("randint", low, high, size, dtype);
}
Tensor randperm(const Size& n, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("randperm", n, dtype);
}

Tensor multinomial(const Tensor& input, const Size& num_samples, bool replacement) {
  return dispatch("multinomial", input, num_samples, replacement);
}

}  // namespace frit
