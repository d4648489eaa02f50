// The C++ functions of the ops whose rows take flags, or are overloads, and whose sizes depend on
// data.

#include <frit/ops/indexing.h>

#include "frontend/dispatch/dispatch.h"

namespace frit {

using frontend::dispatch;
using frontend::dispatch_many;

Tensor unique(const Tensor& input, const std::optional<Dim>& dim) {
  return dispatch("unique", input, true, false, false, dim);
}

Tensor unique_consecutive(const Tensor& input, const std::optional<Dim>& dim) {
  return dispatch("unique_consecutive", input, false, false, dim);
}

Unique unique_all(const Tensor& input, const std::optional<Dim>& dim) {
  const std::vector<Tensor> results = dispatch_many("unique", input, true, true, true, dim);
  return {results[0], results[1], results[2]};
}

Unique unique_consecutive_all(const Tensor& input, const std::optional<Dim>& dim) {
  const std::vector<Tensor> results = dispatch_many("unique_consecutive", input, true, true, dim);
  return {results[0], results[1], results[2]};
}

Tensor repeat_interleave(const Tensor& input, const Operand& repeats,
                         const std::optional<Dim>& dim) {
  return dispatch(
      repeats.is_tensor() ? "repeat_interleave.self_Tensor" : "repeat_interleave.self_int", input,
      repeats, dim);
}

Tensor repeat_interleave(const Tensor& repeats) {
  return dispatch("repeat_interleave.counted", repeats);
}

Tensor bincount(const Tensor& input, const std::optional<Tensor>& weights) {
  return dispatch("bincount.counted", input, weights);
}

}  // namespace frit
