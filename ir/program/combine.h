#pragma once

#include <limits>

#include "ir/base/dtypes.h"
#include "ir/program/expr.h"

// The step and the start of a reduction, as expressions. An arg-reduction has those of its values.
namespace frit::ir {

inline Expr combined(Reduction reduction, Expr left, Expr right) {
  switch (reduction) {
    case Reduction::sum:
      return apply(Primitive::add, {left, right});
    case Reduction::prod:
      return apply(Primitive::mul, {left, right});
    case Reduction::min:
    case Reduction::argmin:
      return apply(Primitive::min, {left, right});
    default:
      return apply(Primitive::max, {left, right});
  }
}

inline Expr identity_of(Reduction reduction, DType dtype, ExprPool& pool) {
  if (reduction <= Reduction::prod) {
    return cast(pool.truth(reduction == Reduction::prod), dtype);
  }
  const bool is_max = reduction == Reduction::max || reduction == Reduction::argmax;
  if (is_floating(dtype)) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return pool.real(dtype, is_max ? -infinity : infinity);
  }
  const std::int64_t lowest = is_signed(dtype) ? INT64_MIN >> (64 - (8 * size_of(dtype))) : 0;
  return pool.integer(dtype, is_max ? lowest : ~lowest);
}

}  // namespace frit::ir
