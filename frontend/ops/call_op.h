#pragma once

#include <frit/ops/factories.h>
#include <frit/ops/pointwise.h>

#include <concepts>
#include <vector>

#include "frontend/dispatch/dispatch.h"
#include "ir/ops/promotion.h"

namespace frit::frontend {

/// Calls an op, and gives its results as a `Tensor`, a vector of them, or a tuple.
template <class Result, class... Given>
Result call_op(ir::Op op, const Given&... given) {
  std::vector<Tensor> results = dispatch_many(op, given...);
  if constexpr (std::same_as<Result, Tensor>) {
    return std::move(results.front());
  } else if constexpr (std::same_as<Result, std::vector<Tensor>>) {
    return results;
  } else {
    return [&]<std::size_t... index>(std::index_sequence<index...>) {
      return Result{results.at(index)...};
    }(std::make_index_sequence<std::tuple_size_v<Result>>());
  }
}

/// An op on two numbers gives a number, but the C++ functions return only tensors.
template <class Result, class... Rest>
Result call_op(ir::Op op, const Operand& left, const Operand& right, const Rest&... rest) {
  Tensor result = std::move(dispatch_many(op, left, right, rest...).front());
  if (left.is_tensor() || right.is_tensor()) {
    return result;
  }
  const DType dtype = ir::default_dtype(result.dtype());
  return to(result, dtype == ir::default_float ? get_default_dtype() : dtype);
}

}  // namespace frit::frontend
