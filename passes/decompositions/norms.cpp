// Softmax, the normalisation layers, and the losses over classes. Each is meant to fuse into one
// kernel, so whatever can be computed once a row is, and elements are multiplied, never divided.

#include <cmath>
#include <limits>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Reduction;
using Optional = std::optional<Value>;
using Single = std::numeric_limits<float>;
using Double = std::numeric_limits<double>;

Value row_max(const Value& x, const Axes& axes) {
  return reduce(Reduction::max, x, axes, keep_dims);
}

// Subtracting the row maximum keeps exp from overflowing.
Value softmax(const Context& context, const Value& input, std::int64_t dim) {
  const Value x = summand(input, context.result().dtype);
  const Axes axes = ir::reduced_axes(dim, x.rank());
  const Value weights = exp(x - row_max(x, axes));
  return weights * (1 / row_sum(weights, axes));
}

/// The log-softmax of `chosen`, which holds elements of the rows of `x`.
Value log_probabilities(const Value& chosen, const Value& x, const Axes& axes) {
  // The result does not depend on the shift, so its derivative need not.
  const Value peak = call("detach", row_max(x, axes));
  return (chosen - peak) - log(row_sum(exp(x - peak), axes));
}

Value log_softmax(const Context& context, const Value& input, std::int64_t dim) {
  const Value x = summand(input, context.result().dtype);
  return log_probabilities(x, x, ir::reduced_axes(dim, x.rank()));
}

// The mean's rounding error shows as the mean of the deviations, which is summed in the same sweep
// as their squares. Taking it out keeps rows far from zero accurate, and makes constant rows zero.
// So the first mean can be rough, and scale its terms to keep their sum from overflowing.
Value standardize(const Value& x, const Axes& axes, double eps) {
  const Value share = 1 / x.builder().constant(row_length(x, axes), x.dtype());
  const Value deviations = x - row_sum(x * share, axes);
  const Value drift = row_mean(deviations, axes);
  const Value residual = where(call("isfinite", drift), drift, 0);
  const Value mean_square = row_mean(deviations * deviations, axes);
  const double largest = x.dtype() == DType::f64 ? Double::max() : Single::max();
  const Value variance = maximum(mean_square - minimum(residual * residual, largest), 0);
  return (deviations - residual) * rsqrt(variance + eps);
}

Value affine(const Value& x, const Optional& weight, const Optional& bias) {
  if (weight && bias) {
    return emit(ir::Primitive::fma,
                {x, broadcast_to(*weight, x.sizes()), broadcast_to(*bias, x.sizes())});
  }
  if (weight) {
    return x * *weight;
  }
  return bias ? x + *bias : x;
}

Axes trailing_axes(const Value& x, const ir::Shape& sizes) {
  return ir::axis_range(x.rank() - std::ssize(sizes), x.rank());
}

Value safe_softmax(const Value& x, std::int64_t dim, std::optional<DType> dtype) {
  const Value is_masked =
      call("all", x == -std::numeric_limits<double>::infinity(), dim, keep_dims);
  return where(is_masked, 0, call("softmax", x, dim, dtype));
}

Value layer_norm(const Value& x, const ir::Shape& normalized_shape, const Optional& weight,
                 const Optional& bias, double eps) {
  return affine(standardize(x, trailing_axes(x, normalized_shape), eps), weight, bias);
}

Value rms_norm(const Value& x, const ir::Shape& normalized_shape, const Optional& weight,
               std::optional<double> eps) {
  const double epsilon = x.dtype() == DType::f64 ? Double::epsilon() : Single::epsilon();
  const Value mean_square = row_mean(x * x, trailing_axes(x, normalized_shape));
  const Value scaled = x * rsqrt(mean_square + eps.value_or(epsilon));
  return weight ? cast(scaled * *weight, x.dtype()) : scaled;
}

/// Splits axis `axis` into groups and their members.
Value grouped(const Value& x, std::int64_t axis, std::int64_t groups) {
  ir::Shape sizes = x.sizes();
  sizes[axis] = ir::floor_div(sizes[axis], groups);
  sizes.insert(sizes.begin() + axis, groups);
  return reshape(x, sizes);
}

/// Gives a vector the unit axes that make it broadcast along axis 1 of `x`.
Value per_channel(const Value& vector, const Value& x) {
  ir::Shape sizes(std::max<std::int64_t>(x.rank() - 1, 1), 1);
  sizes[0] = vector.size(0);
  return reshape(vector, sizes);
}

Value group_norm(const Value& x, std::int64_t groups, const Optional& weight, const Optional& bias,
                 double eps) {
  const auto per_member = [&](const Optional& vector) -> Optional {
    return vector ? grouped(per_channel(*vector, x), 0, groups) : vector;
  };
  const Value standard = standardize(grouped(x, 1, groups), ir::axis_range(2, x.rank() + 1), eps);
  return reshape(affine(standard, per_member(weight), per_member(bias)), x.sizes());
}

Value normalize(const Value& x, double p, const Axes& dim, double eps) {
  const Value norm = maximum(call("vector_norm", x, p, dim, keep_dims), eps);
  // The reciprocal of a subnormal norm overflows.
  return eps < std::numeric_limits<float>::min() ? x / norm : x * (1 / norm);
}

// Until the end, a loss keeps the axis of classes with size 1.

std::int64_t class_axis(const Value& input) {
  return input.rank() == 1 ? 0 : 1;
}

ir::Shape sample_sizes(const Value& input) {
  return ir::reduced_sizes(input.sizes(), {class_axis(input)}, keep_dims);
}

Value sum_all(const Value& x) {
  return reduce(Reduction::sum, x, ir::axis_range(0, x.rank()));
}

Value weighted(const Value& x, const Optional& class_weights) {
  return class_weights ? x * per_channel(*class_weights, x) : x;
}

/// The class of each sample, and how much the sample counts.
struct Targets {
  Value ignored;
  Value classes;
  Value weights;
};

Targets read_targets(std::string_view op, const Value& input, const Value& target,
                     const Optional& class_weights, const ir::SymInt& ignore_index) {
  const Value given = reshape(cast(target, DType::i64), sample_sizes(input));
  const Value ignored = given == ignore_index;
  const ir::SymInt& limit = input.size(class_axis(input));
  const Value valid = ignored | ((given >= 0) & (given < limit));
  const Value checked = emit(prim::Check{given, valid, ir::out_of_range_message(op), limit});
  const Value classes = where(ignored, 0, checked);
  const Value weights = class_weights ? emit(prim::Gather{*class_weights, std::vector{classes}})
                                      : input.builder().constant(1, input.dtype());
  return {ignored, classes, where(ignored, 0, weights)};
}

Value combine(const Context& context, const Value& losses, const Operand& total_weight,
              const std::string& reduction) {
  if (reduction == "none") {
    return reshape(losses, context.result().sizes);
  }
  return reduction == "sum" ? sum_all(losses) : sum_all(losses) / total_weight;
}

Value combine(const Context& context, const Value& losses, const Targets& targets,
              const std::string& reduction) {
  return combine(context, where(targets.ignored, 0, losses), sum_all(targets.weights), reduction);
}

Value nll_loss(const Context& context, const Value& input, const Value& target,
               const Optional& weight, const ir::SymInt& ignore_index,
               const std::string& reduction) {
  const Targets targets = read_targets("nll_loss", input, target, weight, ignore_index);
  const Value chosen = take_along(input, class_axis(input), targets.classes);
  return combine(context, -chosen * targets.weights, targets, reduction);
}

Value binary_cross_entropy(const Context& context, const Value& input, const Value& target,
                           const Optional& weight, const std::string& reduction) {
  call("require", (minimum(input, target) >= 0) & (maximum(input, target) <= 1),
       "binary_cross_entropy: a probability is outside [0, 1]");
  const Value of_false = maximum(-100, call("log1p", -input));
  const Value of_true = maximum(-100, log(input));
  Value losses = (target - 1) * of_false - target * of_true;
  losses = weight ? losses * *weight : losses;
  return cast(reduction == "none" ? losses : call(reduction, losses), context.result().dtype);
}

Value cross_entropy(const Context& context, const Value& input, const Value& target,
                    const Optional& weight, const ir::SymInt& ignore_index,
                    const std::string& reduction, double smoothing) {
  const Value x = cast(input, ir::widened(context.result().dtype));
  const Axes axes{class_axis(x)};
  const ir::SymInt& class_count = x.size(axes[0]);
  const auto uniform_share = [&] {
    return smoothing / context.builder.constant(class_count, x.dtype());
  };
  const auto surprises = [&] { return weighted(-log_probabilities(x, x, axes), weight); };

  if (ir::is_floating(target.dtype())) {
    const Value given = cast(target, x.dtype());
    const Value smoothed = smoothing > 0 ? given * (1 - smoothing) + uniform_share() : given;
    const ir::SymInt samples = ir::product(sample_sizes(x)) * ir::min(class_count, 1);
    return combine(context, row_sum(surprises() * smoothed, axes), samples, reduction);
  }

  // Choosing before normalising means that the rows of log-probabilities are never stored.
  const Targets targets = read_targets("cross_entropy", x, target, weight, ignore_index);
  const Value chosen = take_along(x, axes[0], targets.classes);
  Value losses = -log_probabilities(chosen, x, axes) * targets.weights;
  if (smoothing > 0) {
    losses = losses * (1 - smoothing) + row_sum(surprises(), axes) * uniform_share();
  }
  return combine(context, losses, targets, reduction);
}

/// Points with no coordinates are no distance apart, although the infinity norm refuses them.
Value distances(const Value& left, const Value& right, double p) {
  const bool is_empty = std::isinf(p) && ir::guard_equal(left.size(-1), 0);
  return call("vector_norm", left - right, is_empty ? 1.0 : p, -1);
}

Value cdist(const Value& left, const Value& right, double p) {
  return distances(call("unsqueeze", left, -2), call("unsqueeze", right, -3), p);
}

// Counted from the end, the pairs of the last r + 1 points are the first r * (r + 1) / 2.
Value pdist(const Context& context, const Value& x, double p) {
  const Value pair = context.builder.call("arange", context.result().sizes[0] - 1, -1, -1);
  const Value row = call("to", (sqrt(call("to", pair, DType::f64) * 8 + 1) - 1) / 2, DType::i64);
  const Value column = pair - ((row * (row + 1)) >> 1);
  const ir::SymInt last = x.size(0) - 1;
  return distances(call("index_select", x, 0, (last - 1) - row),
                   call("index_select", x, 0, last - column), p);
}

}  // namespace

std::vector<Decomposition> norm_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"softmax", decomposition<softmax>, as_given},
      {"log_softmax", decomposition<log_softmax>, as_given},
      {"layer_norm", decomposition<layer_norm>},
      {"rms_norm", decomposition<rms_norm>},
      {"group_norm", decomposition<group_norm>},
      {"normalize", decomposition<normalize>},
      {"nll_loss", decomposition<nll_loss>},
      {"cross_entropy", decomposition<cross_entropy>},
      {"binary_cross_entropy", decomposition<binary_cross_entropy>},
      {"_safe_softmax", decomposition<safe_softmax>, Decomposition::Operands::as_given},
      {"_cdist_forward", decomposition<cdist>},
      {"_pdist_forward", decomposition<pdist>},
  };
}

}  // namespace frit::passes
