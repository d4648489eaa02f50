// Reductions, scans and sorts.

#include "passes/decompositions/reductions.h"

#include <cmath>
#include <limits>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Reduction;
using Dims = std::optional<Axes>;
using Values = std::vector<Value>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The reduction of rows that have one element. A sum starts from +0, which -0 does not survive.
Value reduce_single(Reduction reduction, const Value& x) {
  if (ir::finds_position(reduction)) {
    return x.builder().full(x.sizes(), 0, DType::i64);
  }
  return reduction == Reduction::sum ? x + x.builder().constant(0, x.dtype()) : x;
}

Value squared_magnitude(const Value& x) {
  if (ir::is_complex(x.dtype())) {
    return squared_magnitude(call("real", x)) + squared_magnitude(call("imag", x));
  }
  return x * x;
}

template <Reduction reduction>
Value total(const Context& context, const Value& x, const Dims& dim, bool keepdim) {
  const Axes axes = ir::reduced_axes(dim, x.rank());
  return reduce(reduction, summand(x, context.result().dtype), axes, keepdim);
}

// Three f32 factors may overflow on the way to a product that does not.
Value product(const Context& context, const Value& input, const Dims& dim, bool keepdim) {
  const DType dtype = context.result().dtype;
  const Axes axes = ir::reduced_axes(dim, input.rank());
  const bool widens = ir::is_floating(dtype) && row_length(input, axes).bounds().high > 2;
  const Value x = summand(input, dtype);
  const Value total = reduce(Reduction::prod, widens ? cast(x, DType::f64) : x, axes, keepdim);
  return cast(total, ir::widened(dtype));
}

Value average(const Context& context, const Value& x, const Dims& dim, bool keepdim) {
  const Value sum = total<Reduction::sum>(context, x, dim, keepdim);
  const ir::SymInt length = row_length(x, ir::reduced_axes(dim, x.rank()));
  if (ir::is_complex(sum.dtype())) {
    return call("complex", call("real", sum) / length, call("imag", sum) / length);
  }
  return sum / length;
}

template <Reduction reduction>
Value extreme(const Value& x, const Dims& dim, bool keepdim) {
  return reduce(reduction, x, ir::reduced_axes(dim, x.rank()), keepdim);
}

template <Reduction reduction>
Value overall_extreme(const Value& x) {
  return extreme<reduction>(x, std::nullopt, false);
}

template <Reduction reduction>
Value position(const Context& context, const Value& x, std::optional<std::int64_t> dim) {
  const Value ordered = x.dtype() == DType::boolean ? cast(x, DType::u8) : x;
  const Value found = dim ? reduce(reduction, ordered, ir::reduced_axes(dim, x.rank()))
                          : reduce(reduction, reshape(ordered, {x.type().numel()}), {0});
  return reshape(found, context.result().sizes);
}

template <Reduction of_values, Reduction of_positions>
std::vector<Value> extreme_and_position(const Context& context, const Value& x, std::int64_t dim,
                                        bool keepdim) {
  return {extreme<of_values>(x, Axes{dim}, keepdim), position<of_positions>(context, x, dim)};
}

template <Reduction reduction>
Value truth(const Context& context, const Value& x, const Dims& dim, bool keepdim) {
  const Axes axes = ir::listed_axes(dim, x.rank());
  return cast(reduce(reduction, cast(x, DType::boolean), axes, keepdim), context.result().dtype);
}

// An infinite maximum is not subtracted, because that would make NaN of a well-defined result.
Value logsumexp(const Context& context, const Value& input, const Dims& dim) {
  const Axes axes = ir::reduced_axes(dim, input.rank());
  const Value x = cast(input, ir::widened(context.result().dtype));
  const Value peak = reduce(Reduction::max, cast(x, ir::real_dtype(x.dtype())), axes, keep_dims);
  const Value shift = where(abs(peak) == infinity, 0, peak);
  const Value total = reduce(Reduction::sum, exp(x - shift), axes, keep_dims);
  return reshape(log(total) + shift, context.result().sizes);
}

/// No reduction is an exclusive or, but each bit of one is the parity of a sum. Those 64 sums are
/// costly, so each row is first folded in halves.
Value hash_tensor(const Context& context, const Value& input, const Dims& dim) {
  constexpr int folds = 4;
  const Axes axes = ir::reduced_axes(dim, input.rank());
  const Value bits = ir::is_floating(input.dtype())
                         ? emit(prim::Bitcast{cast(input, DType::f64), DType::i64})
                         : cast(input, DType::i64);
  Axes order = ir::other_axes(axes, input.rank());
  std::ranges::copy(axes, std::back_inserter(order));
  const ir::SymInt length = row_length(input, axes);
  const ir::SymInt folded = ir::ceil_div(length, 1 << folds);
  Value rows = reshape(permute(bits, order), {context.result().numel(), length});
  rows = call("pad", rows, ir::Shape{0, folded * (1 << folds) - length});
  for (int fold = folds - 1; fold >= 0; --fold) {
    const ir::SymInt half = folded * (1 << fold);
    rows = call("narrow", rows, 1, 0, half) ^ call("narrow", rows, 1, half, half);
  }
  const Value places = input.builder().iota(64);
  const Value parities = sum(call("unsqueeze", rows, 2) >> places, {1}) & 1;
  return reshape(cast(sum(parities << places, {1}), DType::u64), context.result().sizes);
}

template <Reduction reduction>
Value scan(const Context& context, const Value& input, std::int64_t dim) {
  const Value x = summand(input, context.result().dtype);
  if (x.rank() == 0) {
    return reduce_single(reduction, x);
  }
  return emit(prim::Scan{x, reduction, ir::wrap_axis(dim, x.rank())});
}

// With no wider dtype to sum in, dividing first avoids overflow and a second pass restores the
// bits.
Value refined_mean(const Value& x, const Axes& axes) {
  const ir::SymInt length = row_length(x, axes);
  const Value rough = reduce(Reduction::sum, x / length, axes, keep_dims);
  const Value residual = reduce(Reduction::sum, x - rough, axes, keep_dims) / length;
  return where(abs(rough) == infinity, rough, rough + residual);
}

struct Moments {
  Value variance;
  Value mean;
};

/// The first element of each row if it is finite, and otherwise 0.
Value sample_of(const Value& x, const Axes& axes) {
  const ir::Shape sizes = ir::reduced_sizes(x.sizes(), axes, true);
  std::vector<Value> positions;
  positions.reserve(sizes.size());
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    positions.push_back(x.builder().iota(sizes, axis));
  }
  const Value first = positions.empty() ? x : emit(prim::Gather{x, positions});
  return where(abs(first) < infinity, first, 0);
}

// In f64 the squared deviations of narrower values neither overflow nor underflow. Taken from one
// of the elements they sum to at most the row's length times those from the mean, and f64 has the
// bits to spare for that, so one pass is enough.
Moments moments(const Value& input, const Dims& dim, double correction) {
  const Axes axes = ir::reduced_axes(dim, input.rank());
  const auto total = [&](const Value& terms) {
    return reduce(Reduction::sum, terms, axes, keep_dims);
  };
  const Value x = cast(input, ir::promote(input.dtype(), DType::f64));
  const Value length = x.builder().constant(row_length(x, axes), DType::f64);
  const Value divisor = where(length == 0, 0, maximum(length - correction, 0));
  if (x.dtype() == input.dtype() || ir::is_complex(x.dtype())) {
    const Value mean = x.dtype() == input.dtype() ? refined_mean(x, axes) : total(x) / length;
    return {total(squared_magnitude(x - mean)) / divisor, mean};
  }
  const Value sample = sample_of(x, axes);
  const Value deviations = x - sample;
  const Value excess = total(deviations) / length;
  const Value squares = total(deviations * deviations) - excess * excess * length;
  return {maximum(squares, 0) / divisor, sample + excess};
}

Value conform(const Value& x, const ir::TensorType& result) {
  return reshape(cast(x, ir::widened(result.dtype)), result.sizes);
}

Value variance(const Context& context, const Value& x, const Dims& dim, double correction) {
  return conform(moments(x, dim, correction).variance, context.result());
}

Value deviation(const Context& context, const Value& x, const Dims& dim, double correction) {
  return conform(sqrt(moments(x, dim, correction).variance), context.result());
}

std::vector<Value> variance_and_mean(const Context& context, const Value& x, const Dims& dim,
                                     double correction) {
  const Moments both = moments(x, dim, correction);
  return {conform(both.variance, context.results[0]), conform(both.mean, context.results[1])};
}

Value norm(const Value& x, double ord, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  const Value wide = cast(x, ir::widened(dtype.value_or(x.dtype())));
  return vector_norm(wide, ord, ir::reduced_axes(dim, x.rank()), keepdim);
}

/// Integers that are ordered as the elements are, with the two zeros equal and NaN greatest.
Value keys_of(const Value& x) {
  const bool is_wide = size_of(x.dtype()) == 8;
  const DType dtype = is_wide ? DType::i64 : DType::i32;
  const std::int64_t greatest = is_wide ? INT64_MAX : INT32_MAX;
  if (x.dtype() == DType::u32 || x.dtype() == DType::u64) {
    return cast(x, dtype) ^ ~greatest;
  }
  if (!ir::is_floating(x.dtype())) {
    return cast(x, dtype);
  }
  const Value wide = cast(x, ir::widened(x.dtype()));
  const Value bits = emit(prim::Bitcast{wide, dtype});
  return where(isnan(wide), greatest, where(bits < 0, -(bits & greatest), bits));
}

Values with_values(const Value& x, std::int64_t axis, const Value& positions) {
  return {take_along(x, axis, positions), positions};
}

Values already_ordered(const Value& x) {
  return {x, x.builder().constant(0, DType::i64)};
}

Values topk(const Value& x, const ir::SymInt& k, std::int64_t dim, bool largest) {
  if (x.rank() == 0) {
    return already_ordered(x);
  }
  const std::int64_t axis = ir::wrap_axis(dim, x.rank());
  const Value keys = keys_of(call("movedim", x, axis, -1));
  const Value positions = emit(prim::Sort{largest ? ~keys : keys, k});
  return with_values(x, axis, call("movedim", positions, -1, axis));
}

Values sort(const Value& x, std::int64_t dim, bool descending) {
  return topk(x, x.rank() == 0 ? 1 : x.size(dim), dim, descending);
}

Value argsort(const Value& x, std::int64_t dim, bool descending) {
  return sort(x, dim, descending).back();
}

/// The position that holds the extreme so far is the latest that equalled it, or was NaN.
template <Reduction reduction>
Values running_extreme(const Value& x, std::int64_t dim) {
  if (x.rank() == 0) {
    return already_ordered(x);
  }
  const std::int64_t axis = ir::wrap_axis(dim, x.rank());
  const Value wide = cast(x, x.dtype() == DType::boolean ? DType::u8 : ir::widened(x.dtype()));
  const Value extremes = emit(prim::Scan{wide, reduction, axis});
  const Value marks = where((wide == extremes) | isnan(wide), x.builder().iota(x.sizes(), axis), 0);
  return {cast(extremes, x.dtype()), emit(prim::Scan{marks, Reduction::max, axis})};
}

// Order statistics. Each finds the rank of one element in every row, and then that element.

Values at_position(const Context& context, const Value& rows, const Value& position) {
  const ir::Shape& sizes = context.result().sizes;
  return {reshape(take_along(rows, rows.rank() - 1, position), sizes), reshape(position, sizes)};
}

template <class RankIn>
Values ranked(const Context& context, const Value& x, std::int64_t dim, const RankIn& rank_in) {
  const Value rows = call("movedim", at_least_1d(x), dim, -1);
  const std::int64_t last = rows.rank() - 1;
  const ir::Shape column = ir::reduced_sizes(rows.sizes(), {last}, keep_dims);
  return at_position(context, rows,
                     take_along(call("argsort", rows), last, broadcast_to(rank_in(rows), column)));
}

Value count_numbers(const Value& rows) {
  return sum(~isnan(rows), {-1}, keep_dims);
}

/// NaN is sorted last, and is the median of a row that has one.
Value middle(const Value& rows) {
  const Value count = count_numbers(rows);
  return where(count < rows.size(-1), count, ir::floor_div(rows.size(-1) - 1, 2));
}

Value middle_of_numbers(const Value& rows) {
  return maximum(0, count_numbers(rows) - 1) >> 1;
}

Value end_of_longest_run(const Value& unsorted) {
  const Value rows = call_many("sort", unsorted).front();
  const Value places = rows.builder().iota(rows.size(-1));
  const Value starts = where(rows != call("roll", rows, 1, -1), places, 0);
  return call("argmax", places - call_many("cummax", starts, -1).front(), -1, keep_dims);
}

template <Value (*rank_in)(const Value& rows)>
Values statistic(const Context& context, const Value& x, std::int64_t dim) {
  return ranked(context, x, dim, rank_in);
}

template <Value (*rank_in)(const Value& rows)>
Value overall_statistic(const Context& context, const Value& x) {
  return ranked(context, flattened(x), 0, rank_in).front();
}

Values kthvalue(const Context& context, const Value& x, const ir::SymInt& k, std::int64_t dim) {
  const Value rows = call("movedim", at_least_1d(x), dim, -1);
  const Value least = emit(prim::Sort{keys_of(rows), k});
  return at_position(context, rows, emit(prim::Slice{least, rows.rank() - 1, k - 1, 1}));
}

}  // namespace

Value reduce(Reduction reduction, const Value& x, const Axes& axes, bool keepdim) {
  if (axes.empty()) {
    return reduce_single(reduction, x);
  }
  const Value reduced = emit(prim::Reduce{x, reduction, axes});
  return keepdim ? reshape(reduced, ir::reduced_sizes(x.sizes(), axes, true)) : reduced;
}

Value identity_of(Reduction reduction, DType dtype, Builder& builder) {
  if (reduction <= Reduction::prod) {
    return builder.constant(reduction == Reduction::prod, dtype);
  }
  const bool is_max = reduction == Reduction::max;
  if (ir::is_floating(dtype)) {
    return builder.constant(is_max ? -infinity : infinity, dtype);
  }
  const std::int64_t least = ir::is_signed(dtype) ? INT64_MIN >> (64 - (8 * size_of(dtype))) : 0;
  return builder.constant(is_max ? least : ~least, dtype);
}

ir::SymInt row_length(const Value& x, const Axes& axes) {
  return ir::product(ir::sizes_along(x.sizes(), axes));
}

Value row_sum(const Value& x, const Axes& axes) {
  return reduce(Reduction::sum, x, axes, keep_dims);
}

Value row_mean(const Value& x, const Axes& axes) {
  return row_sum(x, axes) / row_length(x, axes);
}

Value summand(const Value& x, DType dtype) {
  return cast(cast(x, dtype), ir::widened(dtype));
}

Value vector_norm(const Value& x, double ord, const Axes& axes, bool keepdim) {
  const auto total = [&](const Value& terms) {
    return reduce(Reduction::sum, terms, axes, keepdim);
  };
  if (std::isinf(ord)) {
    return reduce(ord > 0 ? Reduction::max : Reduction::min, abs(x), axes, keepdim);
  }
  if (ord == 0) {
    return cast(total(cast(x != 0, DType::i64)), ir::real_dtype(x.dtype()));
  }
  if (ord == 1) {
    return total(abs(x));
  }
  if (ord == 2) {
    return sqrt(total(squared_magnitude(x)));
  }
  return call("pow", total(call("pow", abs(x), ord)), 1 / ord);
}

std::vector<Decomposition> reduction_decompositions() {
  using enum Reduction;
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"sum", decomposition<total<sum>>, as_given},
      {"prod", decomposition<product>, as_given},
      {"mean", decomposition<average>, as_given},
      {"amax", decomposition<extreme<max>>},
      {"amin", decomposition<extreme<min>>},
      {"max", decomposition<overall_extreme<max>>},
      {"min", decomposition<overall_extreme<min>>},
      {"max.dim", decomposition<extreme_and_position<max, argmax>>},
      {"min.dim", decomposition<extreme_and_position<min, argmin>>},
      {"argmax", decomposition<position<argmax>>},
      {"argmin", decomposition<position<argmin>>},
      {"any", decomposition<truth<max>>},
      {"all", decomposition<truth<min>>},
      {"logsumexp", decomposition<logsumexp>},
      {"hash_tensor", decomposition<hash_tensor>},
      {"cumsum", decomposition<scan<sum>>, as_given},
      {"cumprod", decomposition<scan<prod>>, as_given},
      {"var", decomposition<variance>},
      {"std", decomposition<deviation>},
      {"var_mean", decomposition<variance_and_mean>},
      {"vector_norm", decomposition<norm>},
      {"sort", decomposition<sort>, as_given},
      {"argsort", decomposition<argsort>, as_given},
      {"topk", decomposition<topk>, as_given},
      {"cummax", decomposition<running_extreme<max>>, as_given},
      {"cummin", decomposition<running_extreme<min>>, as_given},
      {"median", decomposition<overall_statistic<middle>>, as_given},
      {"median.dim", decomposition<statistic<middle>>, as_given},
      {"nanmedian", decomposition<overall_statistic<middle_of_numbers>>, as_given},
      {"nanmedian.dim", decomposition<statistic<middle_of_numbers>>, as_given},
      {"mode", decomposition<statistic<end_of_longest_run>>, as_given},
      {"kthvalue", decomposition<kthvalue>, as_given},
  };
}

}  // namespace frit::passes
