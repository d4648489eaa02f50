// The derivatives of reductions, scans, softmaxes and norms.

#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/types/layout.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/reductions.h"
#include "passes/transforms/derivative.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Reduction;
using ir::Shape;
using TypedCall = ir::Call<ir::TensorType>;

/// For prim.reduce and prim.scan.
template <Reduction reduction>
bool combines_by(const TypedCall& call) {
  return call.get<Reduction>(1) == reduction;
}

/// The axes of an op whose parameter at `position` is `axis[]? dim`.
Axes axes_of(const Point& at, std::size_t position) {
  return ir::reduced_axes(at.call.get<std::optional<Axes>>(position), at.operand().rank());
}

/// The result of a reduction, with the axes that it dropped, so that it broadcasts.
Value kept_result(const Point& at, const Axes& axes) {
  return reshape(at.result(), ir::reduced_sizes(at.operand().sizes(), axes, keep_dims));
}

Value like_result(const Point& at, const Value& tangent) {
  return reshape(tangent, at.result().sizes());
}

// Sums and products.

Tangents sum_transpose(const Point& at, const Tangents& given) {
  const auto [x, reduction, axes] = ir::as<prim::Reduce>(at.call);
  return {emit(prim::Broadcast{given[0].value(), x.sizes(), ir::other_axes(axes, x.rank())})};
}

Value scan_backward(const Value& x, Reduction reduction, std::int64_t axis) {
  return call("flip", emit(prim::Scan{call("flip", x, Axes{axis}), reduction, axis}), Axes{axis});
}

Tangents running_sum_transpose(const Point& at, const Tangents& given) {
  return {scan_backward(given[0].value(), Reduction::sum, ir::as<prim::Scan>(at.call).axis)};
}

/// Moves the elements `distance` places along the axis, and fills the places that they leave.
Value shifted(const Value& x, std::int64_t axis, std::int64_t distance, int fill) {
  Shape sizes = x.sizes();
  sizes[axis] = std::abs(distance);
  const Value border = x.builder().full(sizes, fill, x.dtype());
  const ValueList pieces = distance > 0 ? ValueList{border, x} : ValueList{x, border};
  const std::int64_t start = std::max<std::int64_t>(-distance, 0);
  return emit(prim::Slice{emit(prim::Concat{pieces, axis}), axis, start, x.size(axis)});
}

// Neither product rule divides, so zeros need no special care at any order.

Tangents product_jvp(const Point& at, const Tangents& tangents) {
  const auto product = ir::as<prim::Reduce>(at.call);
  const std::int64_t last = at.result().rank();
  const auto as_rows = [&](const Value& x) {
    Shape sizes = at.result().sizes();
    sizes.push_back(row_length(x, product.axes));
    return reshape(permute(x, joined(ir::other_axes(product.axes, x.rank()), product.axes)), sizes);
  };
  const Value rows = as_rows(product.input);
  const Value before = emit(prim::Scan{shifted(rows, last, 1, 1), Reduction::prod, last});
  const Value after = scan_backward(shifted(rows, last, -1, 1), Reduction::prod, last);
  return {reduce(Reduction::sum, as_rows(tangents[0].value()) * (before * after), {last})};
}

/// Solves d[i] = x[i] * d[i - 1] + y[i - 1] * t[i], in steps that double their reach.
Tangents running_product_jvp(const Point& at, const Tangents& tangents) {
  const std::int64_t axis = ir::as<prim::Scan>(at.call).axis;
  Value factors = at.operand();
  Value total = tangents[0].value() * shifted(at.result(), axis, 1, 1);
  for (std::int64_t reach = 1; ir::guard_less(reach, total.size(axis)); reach *= 2) {
    total = total + factors * shifted(total, axis, reach, 0);
    factors = factors * shifted(factors, axis, reach, 1);
  }
  return {total};
}

// Extremes.

Value shared_among(const Value& winners, const Value& t, const Axes& axes) {
  const Value weights = cast(winners, t.dtype());
  return reduce(Reduction::sum, t * weights, axes) / reduce(Reduction::sum, weights, axes);
}

Tangents extreme_jvp(const Point& at, const Tangents& tangents) {
  const Axes axes = ir::as<prim::Reduce>(at.call).axes;
  return {shared_among(at.operand() == kept_result(at, axes), tangents[0].value(), axes)};
}

/// For the statistics of a whole tensor, where NaN can win too.
Tangents overall_jvp(const Point& at, const Tangents& tangents) {
  const Value& x = at.operand();
  const Value winners = (x == at.result()) | (isnan(x) & isnan(at.result()));
  return {shared_among(winners, tangents[0].value(), ir::axis_range(0, x.rank()))};
}

/// For max.dim and min.dim, whose one winner is their second result.
Tangents winner_jvp(const Point& at, const Tangents& tangents) {
  const Value t = at_least_1d(tangents[0].value());
  const std::int64_t axis = ir::wrap_axis(at.call.get<std::int64_t>(1), t.rank());
  const Value winners = reshape(at.result(1), ir::reduced_sizes(t.sizes(), {axis}, keep_dims));
  return {like_result(at, take_along(t, axis, winners))};
}

/// The latest element that equalled the extreme so far holds it.
Tangents running_extreme_jvp(const Point& at, const Tangents& tangents) {
  const auto [x, reduction, axis] = ir::as<prim::Scan>(at.call);
  const Value marks = where((x == at.result()) | isnan(x), x.builder().iota(x.sizes(), axis), 0);
  return {take_along(tangents[0].value(), axis, emit(prim::Scan{marks, Reduction::max, axis}))};
}

// Softmax and its relatives.

Axes softmax_axes(const Point& at) {
  return ir::reduced_axes(at.call.get<std::int64_t>(1), at.operand().rank());
}

/// The Jacobian is symmetric, so this serves both modes.
Tangents softmax_rule(const Point& at, const Tangents& given) {
  const Value t = cast(given[0].value(), at.result().dtype());
  return {at.result() * (t - row_sum(t * at.result(), softmax_axes(at)))};
}

Tangents log_softmax_jvp(const Point& at, const Tangents& tangents) {
  const Value t = cast(tangents[0].value(), at.result().dtype());
  return {t - row_sum(t * exp(at.result()), softmax_axes(at))};
}

Tangents logsumexp_jvp(const Point& at, const Tangents& tangents) {
  const Axes axes = axes_of(at, 1);
  const Value weights = exp(at.operand() - kept_result(at, axes));
  return {like_result(at, row_sum(tangents[0].value() * weights, axes))};
}

// Spreads and norms. A square root of 0 is given a derivative of 0.

Value over_nonzero(const Value& dividend, const Value& divisor) {
  const Value is_zero = divisor == 0;
  return where(is_zero, 0, dividend / where(is_zero, 1, divisor));
}

/// For var and var_mean.
Tangents variance_jvp(const Point& at, const Tangents& tangents) {
  const Value& x = at.operand();
  const Value& t = tangents[0].value();
  const Axes axes = axes_of(at, 1);
  const Value length = x.builder().constant(row_length(x, axes), at.result().dtype());
  const Value change = row_sum(real_product(x - row_mean(x, axes), t), axes);
  return {like_result(at, change * (2 / maximum(length - at.call.get<double>(2), 0))),
          like_result(at, row_mean(t, axes))};
}

Tangents deviation_jvp(const Point& at, const Tangents& tangents) {
  return {over_nonzero(variance_jvp(at, tangents)[0].value(), 2 * at.result())};
}

bool takes_root(const TypedCall& call) {
  const auto ord = call.get<double>(1);
  return ord != 0 && ord != 1 && !std::isinf(ord);
}

Tangents norm_jvp(const Point& at, const Tangents& tangents) {
  const Value& x = at.operand();
  const auto ord = at.call.get<double>(1);
  const Axes axes = axes_of(at, 2);
  const Value norm = kept_result(at, axes);
  if (ord == 2) {
    return {
        like_result(at, over_nonzero(row_sum(real_product(x, tangents[0].value()), axes), norm))};
  }
  const Value is_flat = (x == 0) | (norm == 0);
  const Value ratio = where(is_flat, 1, abs(x)) / where(is_flat, 1, norm);
  const Value slopes = where(is_flat, 0, call("sgn", x) * call("pow", ratio, ord - 1));
  return {like_result(at, row_sum(real_product(slopes, tangents[0].value()), axes))};
}

/// For layer_norm and group_norm. The rows are `axes` of the input in the shape `grouped`, and the
/// weight and the bias broadcast against the input once they have `affine_sizes`.
Tangent standardized_jvp(const Point& at, const Tangents& tangents, const Shape& grouped,
                         const Axes& axes, const Shape& affine_sizes) {
  const Value& x = at.operand();
  const Value rows = reshape(x, grouped);
  const Value centred = rows - row_mean(rows, axes);
  const Value scale = rsqrt(row_mean(centred * centred, axes) + at.call.get<double>(4));
  const Value standard = centred * scale;

  Tangent total;
  if (tangents[0]) {
    const Value t = reshape(*tangents[0], grouped) * scale;
    total = reshape(t - row_mean(t, axes) - standard * row_mean(t * standard, axes), x.sizes());
  }
  if (const auto weight = at.call.get<std::optional<Value>>(2)) {
    total = total ? *total * reshape(*weight, affine_sizes) : total;
    if (tangents[1]) {
      total = plus(total, reshape(standard, x.sizes()) * reshape(*tangents[1], affine_sizes));
    }
  }
  if (at.call.get<std::optional<Value>>(3) && tangents.back()) {
    total = plus(total, reshape(*tangents.back(), affine_sizes));
  }
  return total;
}

Tangents layer_norm_jvp(const Point& at, const Tangents& tangents) {
  const Value& x = at.operand();
  const auto normalized = at.call.get<Shape>(1);
  const Axes axes = ir::axis_range(x.rank() - std::ssize(normalized), x.rank());
  return {standardized_jvp(at, tangents, x.sizes(), axes, normalized)};
}

Tangents group_norm_jvp(const Point& at, const Tangents& tangents) {
  const Value& x = at.operand();
  const auto groups = at.call.get<std::int64_t>(1);
  Shape grouped = x.sizes();
  grouped[1] = ir::floor_div(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  Shape per_channel(x.rank() - 1, 1);
  per_channel[0] = x.size(1);
  return {standardized_jvp(at, tangents, grouped, ir::axis_range(2, x.rank() + 1), per_channel)};
}

/// As in PyTorch, the slope is large but finite where a probability is 0 or 1.
Tangents binary_cross_entropy_jvp(const Point& at, const Tangents& tangents) {
  constexpr double least_divisor = 1e-12;
  const Value& x = at.operand();
  const Value& target = at.operand(1);
  const auto weight = at.call.get<std::optional<Value>>(2);
  Tangent total;
  if (tangents[0]) {
    total = *tangents[0] * (x - target) / call("clamp", (1 - x) * x, least_divisor);
  }
  if (tangents[1]) {
    total = plus(total, *tangents[1] * -log(x / (1 - x)));
  }
  total = total && weight ? *total * *weight : total;
  if (weight && tangents[2]) {
    total = plus(total, *tangents[2] * call(at.call.op->name, x, target, std::nullopt, "none"));
  }
  const auto reduction = at.call.get<std::string>(3);
  return {reduction == "none" ? total : call(reduction, total.value())};
}

}  // namespace

std::vector<Derivative> reduction_derivatives() {
  return {
      linear("prim.reduce", sum_transpose).when(combines_by<Reduction::sum>),
      by_jvp("prim.reduce", product_jvp).when(combines_by<Reduction::prod>),
      by_jvp("prim.reduce", extreme_jvp),
      linear("prim.scan", running_sum_transpose).when(combines_by<Reduction::sum>),
      by_jvp("prim.scan", running_product_jvp).when(combines_by<Reduction::prod>),
      by_jvp("prim.scan", running_extreme_jvp),
      by_jvp("max", overall_jvp),
      by_jvp("min", overall_jvp),
      by_jvp("median", overall_jvp),
      by_jvp("nanmedian", overall_jvp),
      by_jvp("max.dim", winner_jvp),
      by_jvp("min.dim", winner_jvp),
      by_both("softmax", softmax_rule, softmax_rule),
      by_both("_safe_softmax", softmax_rule, softmax_rule),
      by_jvp("log_softmax", log_softmax_jvp),
      by_jvp("logsumexp", logsumexp_jvp),
      by_jvp("var", variance_jvp),
      by_jvp("var_mean", variance_jvp),
      by_jvp("std", deviation_jvp),
      by_jvp("vector_norm", norm_jvp).when(takes_root),
      by_jvp("layer_norm", layer_norm_jvp),
      by_jvp("group_norm", group_norm_jvp),
      by_jvp("binary_cross_entropy", binary_cross_entropy_jvp),
  };
}

}  // namespace frit::passes
