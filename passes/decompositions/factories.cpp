#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/promotion.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::SymInt;

template <int value>
Value constant(const Context& context) {
  return context.builder.full(context.result().sizes, value, context.result().dtype);
}

/// The value is the last operand of each op that fills.
Value full(const Context& context) {
  const ir::TensorType& result = context.result();
  const Value value = checked_cast(context.given.operands.back(), result.dtype, context.given.op);
  return broadcast_to(value, result.sizes);
}

Value arange(const Context& context, const ir::Argument& first,
             const std::optional<ir::Argument>& end, const ir::Argument& step) {
  Builder& builder = context.builder;
  const ir::Argument start = end ? first : SymInt(0);
  const DType exact = ir::promote(ir::number_dtype(start), ir::number_dtype(step));
  const Value index = cast(builder.iota(context.result().sizes[0]), exact);
  const auto number = [&](const ir::Argument& given) {
    const auto* real = std::get_if<double>(&given);
    const bool truncates = real != nullptr && ir::is_integer(context.result().dtype);
    return builder.number(truncates ? ir::Argument(std::trunc(*real)) : given);
  };
  return cast(index * number(step) + number(start), ir::widened(context.result().dtype));
}

// Each half counts from its own end, so both ends are exact.
Value evenly_spaced(const Value& first, const Value& last, const SymInt& steps) {
  const Value step = (last - first) / ir::max(steps - 1, 1);
  const Value index = first.builder().iota(steps);
  const Value near_first = index < ir::max(ir::floor_div(steps, 2), 1);
  const Value count = cast(where(near_first, index, index - (steps - 1)), first.dtype());
  return call("addcmul", where(near_first, first, last), step, count);
}

Value linspace(const Context& context, double start, double end, const SymInt& steps) {
  Builder& builder = context.builder;
  const DType result = context.result().dtype;
  const DType dtype = ir::is_integer(result) ? DType::f64 : ir::widened(ir::real_dtype(result));
  const Value first = builder.constant(ir::is_integer(result) ? std::trunc(start) : start, dtype);
  const Value last = builder.constant(ir::is_integer(result) ? std::trunc(end) : end, dtype);
  return cast(evenly_spaced(first, last, steps), result);
}

Value linspace_of_operands(const Context& context, const Value& start, const Value& end,
                           const SymInt& steps) {
  const DType result = context.result().dtype;
  const auto rounded = [&](const Value& bound) {
    const Value stored = checked_cast(bound, result, context.given.op);
    return cast(stored, ir::is_integer(result) ? DType::f64 : ir::widened(result));
  };
  const Value first = rounded(start);
  return cast(evenly_spaced(first, rounded(end), steps), result);
}

/// How far each element lies above the main diagonal.
Value diagonal_of(Builder& builder, const ir::Shape& sizes) {
  const Value column = builder.iota(sizes, -1);
  return column - builder.iota(sizes, -2);
}

Value eye(const Context& context) {
  return cast(diagonal_of(context.builder, context.result().sizes) == 0, context.result().dtype);
}

Value tril(const Value& x, const SymInt& diagonal) {
  return where(diagonal_of(x.builder(), x.sizes()) <= diagonal, x, false);
}

Value triu(const Value& x, const SymInt& diagonal) {
  return where(diagonal_of(x.builder(), x.sizes()) >= diagonal, x, false);
}

}  // namespace

std::vector<Decomposition> factory_decompositions() {
  using enum Decomposition::Operands;
  return {
      {"empty", decomposition<constant<0>>, as_given},
      {"zeros", decomposition<constant<0>>, as_given},
      {"ones", decomposition<constant<1>>, as_given},
      {"full", decomposition<full>, as_given},
      {"empty_like", decomposition<constant<0>>, as_given},
      {"zeros_like", decomposition<constant<0>>, as_given},
      {"ones_like", decomposition<constant<1>>, as_given},
      {"full_like", decomposition<full>, as_given},
      {"fill", decomposition<full>, as_given},
      {"arange", decomposition<arange>, as_given},
      {"linspace", decomposition<linspace>, as_given},
      {"linspace.Tensor", decomposition<linspace_of_operands>},
      {"eye", decomposition<eye>, as_given},
      {"tril", decomposition<tril>, as_given},
      {"triu", decomposition<triu>, as_given},
  };
}

}  // namespace frit::passes
