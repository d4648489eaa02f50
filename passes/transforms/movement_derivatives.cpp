// The derivatives of the primitives that move, choose, convert or combine elements at indices.

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/ops/axes.h"
#include "ir/types/layout.h"
#include "passes/decompositions/indexing.h"
#include "passes/transforms/accumulate.h"
#include "passes/transforms/addresses.h"
#include "passes/transforms/derivative.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Reduction;
using ir::Shape;
using TypedCall = ir::Call<ir::TensorType>;

/// A linear primitive that has one result, and a function that takes its cotangent.
template <template <class> class Prim>
Derivative transposed_by(Tangents (*transpose)(const Prim<Value>& primitive, const Value& g)) {
  return linear(ir::op_of(Prim<Value>::kind)->name, [=](const Point& at, const Tangents& given) {
    return transpose(ir::as<Prim>(at.call), given.front().value());
  });
}

Value zeros_like(const Value& x) {
  return zeros(x.builder(), x.type());
}

/// The cotangent is converted to the operand's dtype anyway.
Tangents passed_on(const Point& /*at*/, const Tangents& given) {
  return given;
}

Tangents select_transpose(const Point& at, const Tangents& given) {
  const Value& g = given.front().value();
  return {std::nullopt, where(at.operand(), g, 0), where(at.operand(), 0, g)};
}

Tangents imag_transpose(const prim::Imag<Value>& /*imag*/, const Value& g) {
  return {emit(prim::Complex{zeros_like(g), g})};
}

Tangents complex_transpose(const prim::Complex<Value>& /*complex*/, const Value& g) {
  return {emit(prim::Real{g}), emit(prim::Imag{g})};
}

Tangents reshape_transpose(const prim::Reshape<Value>& view, const Value& g) {
  return {reshape(g, view.input.sizes())};
}

Tangents permute_transpose(const prim::Permute<Value>& view, const Value& g) {
  return {emit(prim::Permute{g, ir::inverse_permutation(view.order)})};
}

Tangents broadcast_transpose(const prim::Broadcast<Value>& view, const Value& g) {
  const Axes added = ir::other_axes(view.axes, g.rank());
  const Value total = added.empty() ? g : sum(g, added);
  Axes order;
  for (const std::int64_t axis : view.axes) {
    order.push_back(std::ranges::count_if(view.axes, [&](auto other) { return other < axis; }));
  }
  return {std::ranges::is_sorted(order) ? total : emit(prim::Permute{total, order})};
}

Tangents slice_transpose(const prim::Slice<Value>& slice, const Value& g) {
  const auto& [x, axis, start, length, step] = slice;
  if (step == 1) {
    return {among_zeros(g, axis, start, x.size(axis))};
  }
  if (step == -1) {
    return {among_zeros(call("flip", g, Axes{axis}), axis, start - length + 1, x.size(axis))};
  }
  const Shape& whole = x.type().strides;
  Shape strides = whole;
  strides[axis] = strides[axis] * step;
  return {emit(prim::Update{zeros_like(x), g, whole, strides, start * whole[axis]})};
}

Tangents concat_transpose(const prim::Concat<Value>& concat, const Value& g) {
  Tangents cotangents;
  ir::SymInt start = 0;
  for (const Value& piece : concat.pieces) {
    cotangents.emplace_back(emit(prim::Slice{g, concat.axis, start, piece.size(concat.axis)}));
    start = start + piece.size(concat.axis);
  }
  return cotangents;
}

/// The axis along which the value counts from 0, if that is all that it does.
std::optional<std::int64_t> counted_axis(const ir::Graph& graph, ir::ValueId value) {
  if (ir::made_by<prim::Iota>(graph, value)) {
    return 0;
  }
  const auto broadcast = ir::made_by<prim::Broadcast>(graph, value);
  const auto axis = broadcast ? counted_axis(graph, broadcast->input) : std::nullopt;
  return axis && broadcast ? std::optional(broadcast->axes[*axis]) : std::nullopt;
}

/// If the gather takes one element of each row, as a loss over classes does, a mask of those.
std::optional<Value> one_in_each_row(const prim::Gather<Value>& gather) {
  const auto& [x, indices] = gather;
  const Shape& sizes = indices.front().sizes();
  if (x.rank() < 2 || std::ssize(sizes) != x.rank()) {
    return std::nullopt;
  }
  Axes chosen_axes;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (counted_axis(x.builder().graph(), indices[axis].id()) != axis ||
        !ir::known_equal(sizes[axis], x.size(axis))) {
      chosen_axes.push_back(axis);
    }
  }
  if (chosen_axes.size() != 1 || !ir::known_equal(sizes[chosen_axes[0]], 1)) {
    return std::nullopt;
  }
  return x.builder().iota(x.sizes(), chosen_axes[0]) == indices[chosen_axes[0]];
}

Tangents gather_transpose(const prim::Gather<Value>& gather, const Value& g) {
  // A selection fuses with its readers, where a scatter would need a buffer.
  if (const auto is_taken = one_in_each_row(gather)) {
    return {where(*is_taken, g, 0)};
  }
  const Value terms = cast(g, ir::widened(g.dtype()));
  const Value base = g.builder().full(gather.input.sizes(), 0, terms.dtype());
  return {emit(prim::Scatter{base, terms, gather.indices, Reduction::sum})};
}

/// As in PyTorch, each of the values that go to one element gets its cotangent.
Tangents scatter_transpose(const prim::Scatter<Value>& scatter, const Value& g) {
  const ValueList& indices = scatter.indices;
  const Value of_values = emit(prim::Gather{g, indices});
  return {scatter.reduction ? g : emit(prim::Scatter{g, zeros_like(of_values), indices}),
          of_values};
}

/// The memory of a tensor that has these strides, as a vector.
Value laid_out(const Value& x, const Shape& strides) {
  const ir::TensorType layout{x.dtype(), x.sizes(), strides};
  if (ir::is_dense(layout)) {
    return flattened(emit(prim::Permute{x, ir::stride_order(layout)}));
  }
  const auto [length, origin] = extent_of(x.sizes(), strides);
  return emit(prim::Update{x.builder().full({length}, 0, x.dtype()), x, {1}, strides, origin});
}

Tangents update_transpose(const prim::Update<Value>& update, const Value& g) {
  const auto& [base, values, base_strides, strides, offset] = update;
  const ir::SymInt first = offset + extent_of(base.sizes(), base_strides).origin;
  const Value written = addresses(g.builder(), values.sizes(), strides, first);
  return {emit(prim::Update{g, zeros_like(values), base_strides, strides, offset}),
          emit(prim::Gather{laid_out(g, base_strides), ValueList{written}})};
}

// Scatters that are not linear.

bool scatters_linearly(const TypedCall& call) {
  return ir::as<prim::Scatter>(call).reduction.value_or(Reduction::sum) == Reduction::sum;
}

bool scatters_product(const TypedCall& call) {
  return ir::as<prim::Scatter>(call).reduction == Reduction::prod;
}

/// Each factor is multiplied by the product of the others, which is 0 if any of those is.
Tangents scattered_product_jvp(const Point& at, const Tangents& tangents) {
  const auto scatter = ir::as<prim::Scatter>(at.call);
  const auto combined = [&](Reduction how, const auto& term) {
    return emit(prim::Scatter{term(0), term(1), scatter.indices, how});
  };
  const ValueList t = or_zeros(tangents, {scatter.base, scatter.values});
  const auto is_zero = [&](std::size_t side) { return at.operand(side) == 0; };
  const auto factor = [&](std::size_t side) { return where(is_zero(side), 1, at.operand(side)); };
  const auto count = [&](std::size_t side) { return cast(is_zero(side), DType::i64); };
  const auto ratio = [&](std::size_t side) { return t[side] / factor(side); };
  const auto at_zero = [&](std::size_t side) { return where(is_zero(side), t[side], 0); };
  const Value zero_count = combined(Reduction::sum, count);
  const Value with_zeros = where(zero_count == 1, combined(Reduction::sum, at_zero), 0);
  return {at.result() * combined(Reduction::sum, ratio) +
          combined(Reduction::prod, factor) * with_zeros};
}

/// Those that tie for the extreme share it.
Tangents scattered_extreme_jvp(const Point& at, const Tangents& tangents) {
  const auto [base, values, indices, reduction] = ir::as<prim::Scatter>(at.call);
  const ValueList t = or_zeros(tangents, {base, values});
  const Value base_wins = cast(base == at.result(), base.dtype());
  const Value wins = cast(values == emit(prim::Gather{at.result(), indices}), base.dtype());
  return {emit(prim::Scatter{base_wins * t[0], wins * t[1], indices, Reduction::sum}) /
          emit(prim::Scatter{base_wins, wins, indices, Reduction::sum})};
}

bool orders_without_self(const TypedCall& call) {
  const auto reduce = call.get<std::string>(4);
  return (reduce == "amax" || reduce == "amin") && !call.get<bool>(5);
}

/// The elements that some value reaches start from an infinity, and not from one of those values,
/// which would then tie with itself.
ValueList from_infinity(const ir::Call<Value>& given) {
  const Value& x = given.operands[0];
  const Value& index = given.operands[1];
  const auto dim = given.get<std::int64_t>(1);
  const auto reduce = given.get<std::string>(4);
  const double start = std::numeric_limits<double>::infinity() * (reduce == "amax" ? -1 : 1);
  const Value cleared =
      call(given.op->name == "index_reduce" ? "index_fill" : "scatter", x, dim, index, start);
  return {call(given.op->name, cleared, dim, index, given.operands[2], reduce)};
}

}  // namespace

std::vector<Derivative> movement_derivatives() {
  return {
      linear("prim.select", select_transpose),
      linear("prim.cast", passed_on),
      linear("prim.contiguous", passed_on),
      linear("prim.real", passed_on),
      transposed_by(imag_transpose),
      transposed_by(complex_transpose),
      transposed_by(reshape_transpose),
      transposed_by(permute_transpose),
      transposed_by(broadcast_transpose),
      transposed_by(slice_transpose),
      transposed_by(concat_transpose),
      transposed_by(gather_transpose),
      transposed_by(update_transpose),
      transposed_by(scatter_transpose).when(scatters_linearly),
      by_jvp("prim.scatter", scattered_product_jvp).when(scatters_product),
      by_jvp("prim.scatter", scattered_extreme_jvp),
      by_formula("scatter_reduce", from_infinity).when(orders_without_self),
      by_formula("index_reduce", from_infinity).when(orders_without_self),
  };
}

}  // namespace frit::passes
