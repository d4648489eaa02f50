#include <frit/ops/factories.h>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"

namespace frit {
namespace {

using frontend::DefaultDevice;
using frontend::dispatch;
using frontend::dispatch_in_place;

}  // namespace

Tensor empty(const Sizes& size, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("empty", size, dtype);
}
Tensor zeros(const Sizes& size, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("zeros", size, dtype);
}
Tensor ones(const Sizes& size, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("ones", size, dtype);
}
Tensor full(const Sizes& size, const Scalar& fill_value, std::optional<DType> dtype,
            std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("full", size, fill_value, dtype);
}

Tensor empty_like(const Tensor& input, std::optional<DType> dtype) {
  return dispatch("empty_like", input, dtype);
}
Tensor zeros_like(const Tensor& input, std::optional<DType> dtype) {
  return dispatch("zeros_like", input, dtype);
}
Tensor ones_like(const Tensor& input, std::optional<DType> dtype) {
  return dispatch("ones_like", input, dtype);
}
Tensor full_like(const Tensor& input, const Scalar& fill_value, std::optional<DType> dtype) {
  return dispatch("full_like", input, fill_value, dtype);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              std::optional<DType> dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("arange", start, end, step, dtype);
}
Tensor arange(const Scalar& end, std::optional<DType> dtype, std::optional<Device> device) {
  return arange(0, end, 1, dtype, device);
}
Tensor linspace(double start, double end, const Size& steps, DType dtype,
                std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("linspace", start, end, steps, dtype);
}
Tensor eye(const Size& n, const Size& m, DType dtype, std::optional<Device> device) {
  const DefaultDevice scope(device);
  return dispatch("eye", n, m, dtype);
}
Tensor eye(const Size& n, DType dtype, std::optional<Device> device) {
  return eye(n, n, dtype, device);
}

Tensor tril(const Tensor& input, const Size& diagonal) {
  return dispatch("tril", input, diagonal);
}
Tensor triu(const Tensor& input, const Size& diagonal) {
  return dispatch("triu", input, diagonal);
}

Tensor fill_(const Tensor& input, const Operand& value) {
  return dispatch_in_place("fill", input, value);
}
Tensor zero_(const Tensor& input) {
  return fill_(input, 0);
}

}  // namespace frit
