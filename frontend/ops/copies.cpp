#include <frit/ops/copies.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;

Tensor flip(const Tensor& input, const Dims& dims) {
  return dispatch("flip", input, dims);
}

Tensor roll(const Tensor& input, const Sizes& shifts, const Dims& dims) {
  return dispatch("roll", input, shifts, dims);
}

Tensor repeat(const Tensor& input, const Sizes& repeats) {
  return dispatch("repeat", input, repeats);
}

Tensor cat(const std::vector<Tensor>& tensors, const Dim& dim) {
  return dispatch("cat", tensors, dim);
}

Tensor stack(const std::vector<Tensor>& tensors, const Dim& dim) {
  return dispatch("stack", tensors, dim);
}

Tensor pad(const Tensor& input, const Sizes& pad, std::string_view mode,
           const std::optional<Operand>& value) {
  return dispatch("pad", input, pad, mode, value);
}

Tensor copy_(const Tensor& input, const Operand& src) {
  return dispatch("copy_", input, src);
}

}  // namespace frit
