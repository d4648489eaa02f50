// The gradients of activations and losses that choose between pieces. They follow PyTorch's
// kernels, from which its own decompositions differ at a bound or for NaN.

#include <limits>

#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;

Value threshold_backward(const Value& gradient, const Value& x, double threshold) {
  return where(x <= threshold, 0, gradient);
}

Value hardtanh_backward(const Value& gradient, const Value& x, double low, double high) {
  return where((x > low) & (x < high), gradient, 0);
}

Value hardswish_backward(const Value& gradient, const Value& x) {
  const Value above = where(x >= 3, gradient, gradient * (x / 3 + 0.5));
  return where(x <= -3, 0, above);
}

Value logit_backward(const Context& context, const Value& gradient, const Value& x,
                     std::optional<double> eps) {
  const Value slopes = gradient / (x * (1 - x));
  if (!eps || *eps < 0) {
    return where((x >= 0) & (x <= 1), slopes, std::numeric_limits<double>::quiet_NaN());
  }
  // Unlike the other kernels, this one rounds its bounds to a half.
  const Value low = context.builder.constant(*eps, context.result().dtype);
  return where((x >= low) & (x <= 1 - low), slopes, 0);
}

/// `given` is the result of `elu` if `is_result`, and otherwise its input.
Value elu_backward(const Value& gradient, double alpha, double scale, double input_scale,
                   bool is_result, const Value& given) {
  const Value scaled = gradient * input_scale;
  const Value below = is_result ? scaled * (given + alpha * scale)
                                : scaled * (alpha * scale) * exp(given * input_scale);
  return where(given > 0, gradient * scale, below);
}

Value smooth_l1_loss_backward(const Context& context, const Value& gradient, const Value& x,
                              const Value& target, const std::string& reduction, double beta) {
  const Value difference = x - target;
  const Value scaled = reduction == "mean" ? gradient / x.type().numel() : gradient;
  const Value inner = where(difference >= beta, scaled, scaled * difference / beta);
  return cast(where(difference <= -beta, -scaled, inner), context.result().dtype);
}

// A selection fuses with the gradient of the softmax, where a scatter would need a buffer.
Value nll_loss_backward(const Value& gradient, const Value& x, const Value& target,
                        const std::optional<Value>& weight, const std::string& reduction,
                        const ir::SymInt& ignore_index, const Value& total_weight) {
  const ir::SymInt& classes = x.size(-1);
  Shape rows = x.sizes();
  rows.back() = 1;
  const Value wanted = reshape(cast(target, DType::i64), rows);
  const Value is_ignored = wanted == ignore_index;
  call("require", is_ignored | ((wanted >= 0) & (wanted < classes)),
       "nll_loss_backward: a target is out of range");

  const Value scaled = reduction == "mean" ? gradient / total_weight : gradient;
  const Value slope = -reshape(scaled, reduction == "none" && x.rank() > 1 ? rows : Shape{});
  const Value is_chosen = (x.builder().iota(classes) == wanted) & ~is_ignored;
  return where(is_chosen, weight ? slope * *weight : slope, 0);
}

}  // namespace

std::vector<Decomposition> gradient_decompositions() {
  constexpr auto promoted = Decomposition::Operands::promoted;
  return {
      {"threshold_backward", decomposition<threshold_backward>, promoted},
      {"hardtanh_backward", decomposition<hardtanh_backward>, promoted},
      {"hardswish_backward", decomposition<hardswish_backward>, promoted},
      {"logit_backward", decomposition<logit_backward>, promoted},
      {"elu_backward", decomposition<elu_backward>, promoted},
      {"smooth_l1_loss_backward", decomposition<smooth_l1_loss_backward>},
      {"nll_loss_backward", decomposition<nll_loss_backward>},
  };
}

}  // namespace frit::passes
