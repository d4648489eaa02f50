// Ops that add probabilities along a sequence.

#include "ir/base/dtypes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

TensorType logcumsumexp(const TensorType& input, std::int64_t dim) {
  require_floating_or_complex(input.dtype);
  wrap_axis(dim, input.rank());
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType ctc_loss(const TensorType& log_probs, const TensorType& targets,
                    const TensorType& input_lengths, const TensorType& target_lengths,
                    const SymInt& blank, const std::string& reduction) {
  require_floating(log_probs.dtype);
  if (!is_integer(targets.dtype) || !is_integer(input_lengths.dtype) ||
      !is_integer(target_lengths.dtype)) {
    fail(Error::Kind::dtype, "the targets and the lengths must be integers");
  }
  if (log_probs.rank() != 2 && log_probs.rank() != 3) {
    fail(Error::Kind::shape, "log_probs must be [time, batch, classes] or [time, classes]");
  }
  const Shape batch(log_probs.sizes.begin() + 1, log_probs.sizes.end() - 1);
  const SymInt count = product(batch);
  if (!guard_equal(input_lengths.numel(), count) || !guard_equal(target_lengths.numel(), count) ||
      (targets.rank() != 1 && (targets.rank() != 2 || !guard_equal(targets.sizes[0], count)))) {
    fail(Error::Kind::shape, "each sequence of the batch needs two lengths, and a target");
  }
  if (guard_less(blank, 0) || !guard_less(blank, log_probs.sizes.back())) {
    fail(Error::Kind::argument, "blank must be a class, got {}", example_of(blank));
  }
  if (reduction != "none" && reduction != "mean" && reduction != "sum") {
    fail(Error::Kind::argument, "reduction must be none, mean or sum, got '{}'", reduction);
  }
  return TensorType::contiguous(log_probs.dtype, reduction == "none" ? batch : Shape());
}

}  // namespace

std::vector<OpRow> sequence_rows() {
  return {
      {"logcumsumexp(Tensor input, axis dim) -> Tensor",
       rule<logcumsumexp>,
       {.names = leading_names}},
      {"ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, "
       "int blank=0, str reduction='mean', bool zero_infinity=False) -> Tensor",
       rule<ctc_loss>,
       {.may_raise = true}},
  };
}

}  // namespace frit::ir
