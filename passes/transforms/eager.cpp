#include "passes/transforms/eager.h"

#include <map>

#include "ir/base/dtypes.h"
#include "passes/decompositions/decompose.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/dead_code.h"
#include "passes/graph/functionalize.h"
#include "passes/transforms/addresses.h"
#include "passes/transforms/expand.h"
#include "passes/transforms/graphs.h"

namespace frit::passes {
namespace {

using ir::Primitive;
using ir::Reduction;

Value scalar_as_op(Primitive primitive, const ValueList& operands) {
  static const std::map<Primitive, std::string_view> renamed = {
      {Primitive::rem, "fmod"},
      {Primitive::min, "minimum"},
      {Primitive::max, "maximum"},
      {Primitive::bit_and, "bitwise_and"},
      {Primitive::bit_or, "bitwise_or"},
      {Primitive::bit_xor, "bitwise_xor"},
      {Primitive::bit_not, "bitwise_not"},
      {Primitive::shift_left, "bitwise_left_shift"},
      {Primitive::shift_right, "bitwise_right_shift"},
      {Primitive::select, "where"},
  };
  const Value& x = operands.front();
  const Value& y = operands.back();
  if (primitive == Primitive::fma) {
    return call("addcmul", y, x, operands[1]);
  }
  if (ir::is_integer(x.dtype()) && (primitive == Primitive::div || primitive == Primitive::rem)) {
    const Value divisor = where(y == 0, 1, y);
    return where(
        y == 0, 0,
        primitive == Primitive::div ? call("div", x, divisor, "trunc") : call("fmod", x, divisor));
  }
  const auto other = renamed.find(primitive);
  ir::Call<Value> op{
      ir::op_named(other != renamed.end() ? other->second : ir::info_of(primitive).name)};
  for (const Value& operand : operands) {
    op.push(operand);
  }
  return x.builder().emit(op).front();
}

std::string_view op_for(Reduction reduction) {
  if (reduction == Reduction::min || reduction == Reduction::max) {
    return reduction == Reduction::min ? "amin" : "amax";
  }
  return ir::name_of(reduction);
}

Value as_op(const prim::Reduce<Value>& reduce) {
  const auto& [x, reduction, axes] = reduce;
  if (ir::finds_position(reduction)) {
    return call(op_for(reduction), x, axes.front());
  }
  const bool orders = reduction == Reduction::min || reduction == Reduction::max;
  if (orders && x.dtype() == DType::boolean) {
    return call(reduction == Reduction::min ? "all" : "any", x, axes);
  }
  return call(op_for(reduction), x, axes);
}

Value as_op(const prim::Scan<Value>& scan) {
  return call(fmt::format("cum{}", ir::name_of(scan.reduction)), scan.input, scan.axis);
}

Value as_op(const prim::Slice<Value>& slice) {
  const auto& [x, axis, start, length, step] = slice;
  return step == 1 ? call("narrow", x, axis, start, length)
                   : call("index_select", x, axis, x.builder().iota(length) * step + start);
}

Value put(const Value& vector, const Value& positions, const Value& values) {
  return call("scatter", vector, 0, flattened(positions), flattened(values));
}

Value as_op(const prim::Scatter<Value>& scatter) {
  const auto& [base, values, indices, reduction] = scatter;
  if (base.type().numel() == 0) {
    return base;
  }
  Value positions = base.builder().full(values.sizes(), 0, DType::i64);
  for (std::int64_t axis = 0; axis < base.rank(); ++axis) {
    positions = positions * base.size(axis) + indices[axis];
  }
  return reshape(reduction ? call("scatter_reduce", flattened(base), 0, flattened(positions),
                                  flattened(values), op_for(*reduction))
                           : put(flattened(base), positions, values),
                 base.sizes());
}

Value as_op(const prim::Update<Value>& update) {
  const auto& [base, values, base_strides, strides, offset] = update;
  Builder& builder = base.builder();
  const auto [length, origin] = extent_of(base.sizes(), base_strides);
  const Value own = addresses(builder, base.sizes(), base_strides, origin);
  const Value before = put(builder.full({length}, 0, base.dtype()), own, base);
  const Value after =
      put(before, addresses(builder, values.sizes(), strides, origin + offset), values);
  return call("index", after, ValueList{own});
}

/// The results are then converted to the primitive's dtypes.
ValueList as_ops(const ir::Call<Value>& given) {
  const Value& x = given.operands.front();
  switch (ir::kind_of(given)) {
    case prim::Kind::scalar:
      return {scalar_as_op(given.op->traits.primitive.value(), given.operands)};
    case prim::Kind::bitcast:
      return {call("bitcast", x, ir::as<prim::Bitcast>(given).dtype)};
    case prim::Kind::real:
    case prim::Kind::contiguous:
      return {x};
    case prim::Kind::imag:
      return {call("imag", x)};
    case prim::Kind::complex:
      return {call("complex", x, given.operands.back())};
    case prim::Kind::permute:
      return {permute(x, ir::as<prim::Permute>(given).order)};
    case prim::Kind::slice:
      return {as_op(ir::as<prim::Slice>(given))};
    case prim::Kind::concat:
      return {call("cat", given.operands, ir::as<prim::Concat>(given).axis)};
    case prim::Kind::reduce:
      return {as_op(ir::as<prim::Reduce>(given))};
    case prim::Kind::scan:
      return {as_op(ir::as<prim::Scan>(given))};
    case prim::Kind::scatter:
      return {as_op(ir::as<prim::Scatter>(given))};
    case prim::Kind::update:
      return {as_op(ir::as<prim::Update>(given))};
    case prim::Kind::matmul:
      return {call("matmul", x, given.operands.back())};
    case prim::Kind::sort:
      return {call("narrow", call("argsort", x), -1, 0, ir::as<prim::Sort>(given).count)};
    default:
      if (ir::role_of(given) != prim::Role::library_call) {
        fail(Error::Kind::unsupported, "{}: the primitive does not run eagerly", given.op->name);
      }
      return emit_fallback(given);
  }
}

/// A traced graph of just this call.
ir::Graph alone(const ir::Call<ir::TensorType>& call) {
  ir::Graph graph;
  const auto add_input = [&](const ir::TensorType& type) {
    return graph.add_placeholder({}, type);
  };
  graph.add_output(graph.add_call(call.map(add_input)));
  return graph;
}

}  // namespace

ir::Graph expand_for_eager(const ir::Call<ir::TensorType>& call) {
  if (!call.op->is_primitive()) {
    return expand_once(call);
  }
  if (ir::role_of(call) == prim::Role::transform) {
    return remove_dead_code(expand_transforms(functionalize(alone(call)).graph));
  }
  return graph_of(call.operands, [&](Builder& /*builder*/, const ValueList& inputs) {
    return as_ops({call.op, inputs, call.arguments});
  });
}

}  // namespace frit::passes
