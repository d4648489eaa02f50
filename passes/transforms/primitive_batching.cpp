// The batching rules of the primitives that hold no graph.

#include "passes/decompositions/matmul.h"
#include "passes/transforms/addresses.h"
#include "passes/transforms/batching.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;

/// A rule that gives every operand the batch axis, and then has `adjust` make room for it.
template <template <class> class Prim, void (*adjust)(Prim<Value>&, const ir::SymInt& size)>
BatchedList adjusted(const Batch& batch, const ir::Call<Batched>& call) {
  auto primitive = ir::as<Prim>(batch.spread(call));
  adjust(primitive, batch.size);
  return all_batched(emit_many(primitive));
}

Axes later(Axes axes) {
  for (std::int64_t& axis : axes) {
    ++axis;
  }
  return axes;
}

void adjust(prim::Reshape<Value>& reshape, const ir::SymInt& size) {
  reshape.sizes = joined({size}, reshape.sizes);
}

void adjust(prim::Permute<Value>& permute, const ir::SymInt& /*size*/) {
  permute.order = joined({0}, later(permute.order));
}

void adjust(prim::Broadcast<Value>& broadcast, const ir::SymInt& size) {
  broadcast.sizes = joined({size}, broadcast.sizes);
  broadcast.axes = joined({0}, later(broadcast.axes));
}

void adjust(prim::Reduce<Value>& reduce, const ir::SymInt& /*size*/) {
  reduce.axes = later(reduce.axes);
}

template <template <class> class Prim>
void move_axis(Prim<Value>& primitive, const ir::SymInt& /*size*/) {
  ++primitive.axis;
}

void adjust(prim::Scatter<Value>& scatter, const ir::SymInt& /*size*/) {
  const Value own = scatter.base.builder().iota(scatter.values.sizes(), 0);
  scatter.indices = joined({own}, scatter.indices);
}

void adjust(prim::Update<Value>& update, const ir::SymInt& /*size*/) {
  const Shape sizes = part_of(update.base.sizes(), 1);
  const ir::SymInt stride = extent_of(sizes, update.base_strides).length;
  update.base_strides = joined({stride}, update.base_strides);
  update.strides = joined({stride}, update.strides);
}

BatchedList batch_gather(const Batch& batch, const ir::Call<Batched>& call) {
  const Batched& input = call.operands.front();
  ValueList indices = part_of(batch.spread(call).operands, 1);
  if (input.is_batched) {
    indices = joined({batch.builder.iota(indices.front().sizes(), 0)}, indices);
  }
  return all_batched({emit(prim::Gather{input.value, indices})});
}

BatchedList batch_check(const Batch& batch, const ir::Call<Batched>& call) {
  auto check = ir::as<prim::Check>(batch.spread(call));
  if (batch.live) {
    check.input = where(check.valid | lined_up(*batch.live, check.valid), check.input, 0);
    check.valid = check.valid | ~lined_up(*batch.live, check.valid);
  }
  return all_batched({emit(check)});
}

/// Merges an axis with the next one.
Value merged(const Value& x, std::int64_t axis) {
  Shape sizes = x.sizes();
  sizes[axis + 1] = sizes[axis] * sizes[axis + 1];
  sizes.erase(sizes.begin() + axis);
  return reshape(x, sizes);
}

/// Moves the batch to just before `axis`, which counts without it, and merges the two.
Value folded_into(const Value& x, std::int64_t axis) {
  return merged(axis == 0 ? x : call("movedim", x, 0, axis), axis);
}

/// The reverse, for an axis that holds `length` elements for each of the batch.
Value unfolded(const Value& x, std::int64_t axis, const Batch& batch, const ir::SymInt& length) {
  Shape sizes = x.sizes();
  sizes[axis] = length;
  sizes.insert(sizes.begin() + axis, batch.size);
  return axis == 0 ? reshape(x, sizes) : call("movedim", reshape(x, sizes), axis, 0);
}

/// Against matrices that the batch shares, it is one matmul with more rows.
BatchedList batch_matmul(const Batch& batch, const ir::Call<Batched>& call) {
  const auto [left, right] = ir::as<prim::Matmul>(call);
  if (left.is_batched && right.is_batched) {
    return over_leading_axes(batch, call);
  }
  const Value own = left.is_batched ? left.value : transposed(right.value);
  const Value shared = left.is_batched ? right.value : transposed(left.value);
  const std::int64_t rows = shared.rank() - 2;
  const Value product =
      unfolded(emit(prim::Matmul{folded_into(own, rows), shared}), rows, batch, own.size(-2));
  return all_batched({left.is_batched ? product : transposed(product)});
}

/// The batch joins the images, or the groups if each of it has filters of its own.
BatchedList batch_convolution(const Batch& batch, const ir::Call<Batched>& call) {
  const auto given = ir::as<prim::Convolution>(call);
  auto convolution = ir::as<prim::Convolution>(batch.spread(call));
  const std::int64_t axis = given.filters.is_batched ? 1 : 0;
  const Value& filters = convolution.filters;
  const ir::SymInt length = axis == 0 ? convolution.input.size(1)
                                      : filters.size(1) * filters.size(given.is_transposed ? 3 : 2);
  if (axis == 1 && ir::guard_equal(batch.size, 0)) {
    const Shape sizes = joined({0, convolution.input.size(1), length}, given.result_sizes);
    return all_batched({batch.builder.full(sizes, 0, filters.dtype())});
  }
  convolution.input = folded_into(convolution.input, axis);
  convolution.filters = axis == 0 ? given.filters.value : folded_into(filters, 0);
  return all_batched({unfolded(emit(convolution), axis, batch, length)});
}

BatchedList refuse_size(const Batch& /*batch*/, const ir::Call<Batched>& /*call*/) {
  fail(Error::Kind::unsupported,
       "vmap: a size depends on the values of a mapped tensor, and so would differ across the "
       "batch; keep the shape with where, or only reduce what a mask selects");
}

}  // namespace

std::vector<BatchingRule> primitive_batching_rules() {
  return {
      {"prim.bind_size", refuse_size},
      {"prim.check", batch_check},
      {"prim.reshape", adjusted<prim::Reshape, adjust>},
      {"prim.permute", adjusted<prim::Permute, adjust>},
      {"prim.broadcast", adjusted<prim::Broadcast, adjust>},
      {"prim.slice", adjusted<prim::Slice, move_axis<prim::Slice>>},
      {"prim.concat", adjusted<prim::Concat, move_axis<prim::Concat>>},
      {"prim.gather", batch_gather},
      {"prim.reduce", adjusted<prim::Reduce, adjust>},
      {"prim.scan", adjusted<prim::Scan, move_axis<prim::Scan>>},
      {"prim.scatter", adjusted<prim::Scatter, adjust>},
      {"prim.update", adjusted<prim::Update, adjust>},
      {"prim.contiguous", over_leading_axes},
      {"prim.matmul", batch_matmul},
      {"prim.convolution", batch_convolution},
      {"prim.attention", over_leading_axes},
      {"prim.attention_backward", over_leading_axes},
      {"prim.sort", over_leading_axes},
  };
}

}  // namespace frit::passes
