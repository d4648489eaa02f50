// The derivatives of matmul, convolution, attention and pooling. Each keeps the backward pass on
// the ops that were written for it.

#include "ir/graph/match.h"
#include "ir/ops/layers/windows.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/matmul.h"
#include "passes/decompositions/windows/convolution.h"
#include "passes/transforms/derivative.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;

/// With one term in each sum, it is an outer product, which fuses with its readers.
Value multiply(const Value& left, const Value& right) {
  return ir::known_equal(left.size(-1), 1) ? left * right : emit(prim::Matmul{left, right});
}

/// Whether the matrices are a transposed view, as the weight of `linear` is.
bool is_transposed(const Value& matrices) {
  const auto view = ir::made_by<prim::Permute>(matrices.builder().graph(), matrices.id());
  return view && view->order.back() != matrices.rank() - 1;
}

Tangents matmul_vjp(const Point& at, const Tangents& given) {
  const auto [left, right] = ir::as<prim::Matmul>(at.call);
  const Value& g = given[0].value();
  // A gradient is made in the layout of its operand, so that no copy has to transpose it.
  const auto product_like = [](const Value& operand, const Value& a, const Value& b) {
    return is_transposed(operand) ? transposed(multiply(transposed(b), transposed(a)))
                                  : multiply(a, b);
  };
  Tangents cotangents(2);
  if (at.active[0]) {
    cotangents[0] = product_like(left, g, conj(transposed(right)));
  }
  if (at.active[1]) {
    cotangents[1] = product_like(right, conj(transposed(left)), g);
  }
  return cotangents;
}

/// Adds elements to the end of an axis, or removes them.
Value resized(const Value& x, std::int64_t axis, const ir::SymInt& size) {
  Shape amounts(2 * (x.rank() - axis), 0);
  amounts.back() = size - x.size(axis);
  return ir::known_equal(size, x.size(axis)) ? x : call("pad", x, amounts);
}

Tangents convolution_vjp(const Point& at, const Tangents& given) {
  const ir::Convolution plan = plan_of(ir::types_of(at.call));
  const auto convolution = ir::as<prim::Convolution>(at.call);
  // The backward op pads both ends alike, and expects as many outputs as fit.
  Value images = plan.transposed ? given[0].value() : convolution.input;
  Value maps = plan.transposed ? convolution.input : given[0].value();
  Shape unused;
  for (std::int64_t axis = 2; const ir::Window& window : plan.windows) {
    const ir::SymInt size = window.size + window.overhang;
    const ir::SymInt room = size + 2 * window.padding - (window.taps - 1) * window.dilation - 1;
    images = resized(images, axis, size);
    maps = resized(maps, axis++, ir::floor_div(room, window.stride) + 1);
    unused.push_back(plan.transposed ? ir::mod(room, window.stride) : 0);
  }
  const Shape weight_sizes =
      ir::extended({plan.groups * plan.features, plan.channels}, plan.windows, &ir::Window::taps);
  const ValueList gradients = call_many(
      "convolution_backward", plan.transposed ? images : maps, plan.transposed ? maps : images,
      reshape(convolution.filters, weight_sizes), convolution.strides, convolution.padding_before,
      convolution.dilations, plan.transposed, unused, plan.groups);
  Value of_input = gradients[0];
  for (std::int64_t axis = 2; axis < of_input.rank(); ++axis) {
    of_input = resized(of_input, axis, convolution.input.size(axis));
  }
  return {of_input, reshape(gradients[1], convolution.filters.sizes())};
}

/// The library's backward pass gives no gradient to a bias, and takes none from the logsumexp.
/// Those, and forward mode, go through the fallback.
Derivative attention_derivative() {
  Derivative row = by_formula("prim.attention", emit_fallback);
  row.reverse = [by_fallback = row.reverse](const ir::Call<Value>& call, const Flags& active) {
    auto attention = ir::as<prim::Attention>(call);
    if (attention.bias && active[3]) {
      return by_fallback(call, active);
    }
    const std::size_t count = std::exchange(attention.gives_logsumexp, true) ? 2 : 1;
    const ValueList results = emit_many(attention);
    const auto pullback = [=](const Tangents& given) {
      if (count == 2 && given[1]) {
        return by_fallback(call, active).pullback(given);
      }
      const ValueList gradients = emit_many(prim::AttentionBackward{
          attention.query, attention.key, attention.value, attention.bias, attention.is_causal,
          attention.scale, given[0].value(), results[0], results[1]});
      return Tangents(gradients.begin(), gradients.end());
    };
    return Taped{part_of(results, 0, count), pullback};
  };
  return row;
}

/// Reads the tangent at each window's winner, whose index counts along the flattened plane.
Tangents max_pool_jvp(const Point& at, const Tangents& tangents) {
  const ir::Windows windows = ir::plan_pooling(ir::types_of(at.call)).windows;
  ir::Call<Value> with_indices = at.call;
  if (at.results.size() == 1) {
    with_indices.op = ir::op_named(at.call.op->name + "_with_indices");
  }
  const Value winners = builder_of(at.call).emit(with_indices).back();
  Shape sizes = ir::leading_sizes(winners.sizes(), windows);
  ValueList positions;
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    positions.push_back(winners.builder().iota(winners.sizes(), axis));
  }
  positions.push_back(winners);
  sizes.push_back(ir::product(ir::extended({}, windows, &ir::Window::size)));
  return {emit(prim::Gather{reshape(tangents[0].value(), sizes), positions})};
}

Tangents average_pool_transpose(const Point& at, const Tangents& given) {
  ir::Call<Value> backward{ir::op_named(at.call.op->name + "_backward")};
  backward.push(given[0].value());
  backward.push(at.operand());
  for (std::size_t index = 1; index + 1 < backward.op->parameters.size(); ++index) {
    // A stride that was left out is the kernel's size.
    const bool is_missing = index == 2 && !at.call.get<std::optional<Shape>>(index);
    backward.push(at.call.arguments[is_missing ? 1 : index]);
  }
  return {builder_of(backward).emit(backward).front()};
}

}  // namespace

std::vector<Derivative> layer_derivatives() {
  std::vector<Derivative> rows = {
      by_both("prim.matmul", bilinear_jvp, matmul_vjp),
      by_both("prim.convolution", bilinear_jvp, convolution_vjp),
      attention_derivative(),
  };
  for (const std::string_view op : ir::ops_of(ir::WindowOps::max_pool)) {
    rows.push_back(by_jvp(op, max_pool_jvp));
  }
  for (const std::string_view op : ir::ops_of(ir::WindowOps::average_pool)) {
    if (ir::find_op(std::string(op) + "_backward") != nullptr) {
      rows.push_back(linear(op, average_pool_transpose));
    }
  }
  return rows;
}

}  // namespace frit::passes
