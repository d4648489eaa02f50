// Ops that rearrange, join or pad their inputs.

#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;

Value flip(Value x, const Axes& dims) {
  if (x.rank() == 0) {
    return x;
  }
  for (const std::int64_t axis : ir::wrap_axes(dims, x.rank())) {
    x = emit(prim::Slice{x, axis, x.size(axis) - 1, x.size(axis), -1});
  }
  return x;
}

Value roll_axis(const Value& x, std::int64_t axis, const SymInt& shift) {
  const SymInt moved = ir::mod(shift, ir::max(x.size(axis), 1));
  const SymInt rest = x.size(axis) - moved;
  const Value front = emit(prim::Slice{x, axis, rest, moved});
  const Value back = emit(prim::Slice{x, axis, 0, rest});
  return emit(prim::Concat{std::vector{front, back}, axis});
}

Value roll(Value x, const Shape& shifts, const Axes& dims) {
  if (dims.empty()) {
    return reshape(roll_axis(reshape(x, {x.type().numel()}), 0, shifts.front()), x.sizes());
  }
  for (std::size_t index = 0; index < dims.size(); ++index) {
    x = roll_axis(x, ir::wrap_axis(dims[index], x.rank()), shifts[index]);
  }
  return x;
}

/// Puts a new axis before each one that repeats, and merges the two.
Value repeat(const Context& context, const Value& x, const Shape& repeats) {
  const std::int64_t added = std::ssize(repeats) - x.rank();
  Shape sizes(repeats.begin(), repeats.begin() + added);
  Axes kept;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[added + axis] != 1) {
      sizes.push_back(repeats[added + axis]);
    }
    kept.push_back(std::ssize(sizes));
    sizes.push_back(x.size(axis));
  }
  return reshape(emit(prim::Broadcast{x, sizes, kept}), context.result().sizes);
}

Value cat(const Context& context, const std::vector<Value>& tensors, std::int64_t dim) {
  const ir::TensorType& result = context.result();
  std::vector<Value> pieces;
  for (const Value& tensor : tensors) {
    if (tensor.rank() == result.rank()) {  // The others have shape [0].
      pieces.push_back(cast(tensor, result.dtype));
    }
  }
  return emit(prim::Concat{pieces, result.rank() == 1 ? 0 : ir::wrap_axis(dim, result.rank())});
}

Value stack(std::vector<Value> tensors, std::int64_t dim) {
  for (Value& tensor : tensors) {
    tensor = call("unsqueeze", tensor, dim);
  }
  return call("cat", tensors, dim);
}

/// A negative amount removes elements.
Value pad_axis(const Value& x, std::int64_t axis, const SymInt& before, const SymInt& after,
               const Value& fill) {
  const auto border = [&](const SymInt& amount) {
    Shape sizes = x.sizes();
    sizes[axis] = ir::max(amount, 0);
    return broadcast_to(fill, sizes);
  };
  const SymInt length = x.size(axis) + ir::min(before, 0) + ir::min(after, 0);
  const Value kept = emit(prim::Slice{x, axis, ir::max(-before, 0), length});
  return emit(prim::Concat{std::vector{border(before), kept, border(after)}, axis});
}

/// For each position along a padded axis, the index of the element that fills it.
Value padding_index(Builder& builder, const SymInt& size, const SymInt& before, const SymInt& after,
                    const std::string& mode) {
  const Value position = builder.iota(size + before + after) - before;
  const SymInt last = size - 1;
  if (mode == "reflect") {
    return last - abs(last - abs(position));
  }
  if (mode == "replicate") {
    return minimum(maximum(position, 0), last);
  }
  // What wraps around is what is left after negative amounts are removed.
  const SymInt begin = ir::max(-before, 0);
  const SymInt end = size + ir::min(after, 0);
  const Value from_front = where(position < begin, position + (end - begin), position);
  return where(position >= end, position - (end - begin), from_front);
}

Value pad(const Context& context, Value x, const Shape& amounts, const std::string& mode,
          const std::optional<Value>& value) {
  Builder& builder = context.builder;
  const std::int64_t pairs = std::ssize(amounts) / 2;
  if (mode == "constant") {
    const Value fill =
        value ? checked_cast(*value, x.dtype(), context.given.op) : builder.constant(0, x.dtype());
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      x = pad_axis(x, x.rank() - 1 - pair, amounts[2 * pair], amounts[2 * pair + 1], fill);
    }
    return x;
  }
  const Shape& sizes = context.result().sizes;
  std::vector<Value> indices;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const std::int64_t pair = x.rank() - 1 - axis;
    const Value index = pair < pairs ? padding_index(builder, x.size(axis), amounts[2 * pair],
                                                     amounts[2 * pair + 1], mode)
                                     : builder.iota(x.size(axis));
    indices.push_back(emit(prim::Broadcast{index, sizes, Axes{axis}}));
  }
  return emit(prim::Gather{x, indices});
}

Value bitcast(const Value& x, DType dtype) {
  return emit(prim::Bitcast{x, dtype});
}

Value require(const Value& condition, const std::string& message) {
  emit(prim::Check{cast(condition, DType::i64), condition, message});
  return condition;
}

}  // namespace

std::vector<Decomposition> copy_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"flip", decomposition<flip>, as_given},       {"roll", decomposition<roll>, as_given},
      {"repeat", decomposition<repeat>, as_given},   {"cat", decomposition<cat>, as_given},
      {"stack", decomposition<stack>, as_given},     {"pad", decomposition<pad>, as_given},
      {"bitcast", decomposition<bitcast>, as_given}, {"require", decomposition<require>, as_given},
  };
}

}  // namespace frit::passes
