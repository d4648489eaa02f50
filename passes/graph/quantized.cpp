#include "passes/graph/quantized.h"

#include <algorithm>
#include <set>

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/ops/axes.h"
#include "ir/sizes/guards.h"
#include "ir/types/layout.h"
#include "ir/types/reshape_groups.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Primitive;
using ir::ValueId;
using prim::Role;

/// These bound the searches behind one operand.
constexpr std::size_t most_dequantizing_nodes = 96;
constexpr int longest_chain = 16;

bool is_byte(DType dtype) {
  return dtype == DType::u8 || dtype == DType::i8;
}

/// Arithmetic on bytes neither wraps nor rounds away their low bits in these.
bool is_wide(DType dtype) {
  return dtype == DType::i32 || dtype == DType::i64 || dtype == DType::f32;
}

std::int64_t elements_of(const ir::TensorType& type) {
  return ir::example_of(type.numel());
}

/// The axes of a view's input along which one moves when moving along `axes` of its result. After a
/// reshape there may be more than that.
Axes source_axes(const ir::Graph& graph, const ir::Node& view, const Axes& axes) {
  const ir::Shape& from = graph.type_of(view.call.operands.front()).sizes;
  const ir::Shape& to = view.types.front().sizes;
  const auto moves = [&](std::int64_t axis) {
    return to[axis] != 1 && std::ranges::count(axes, axis) > 0;
  };
  std::vector<bool> is_moved(from.size());
  if (const auto permute = ir::match<prim::Permute>(view.call)) {
    for (const std::int64_t axis : axes) {
      is_moved[permute->order[axis]] = true;
    }
  } else if (const auto broadcast = ir::match<prim::Broadcast>(view.call)) {
    std::transform(broadcast->axes.begin(), broadcast->axes.end(), is_moved.begin(), moves);
  } else if (ir::kind_of(view.call) == prim::Kind::reshape) {
    const std::vector<ir::ReshapeGroup> whole{{{0, from.size()}, {0, to.size()}}};
    for (const auto& [source, target] : ir::reshape_groups(from, to).value_or(whole)) {
      const Axes group = ir::axis_range(std::int64_t(target.begin), std::int64_t(target.end));
      std::fill_n(is_moved.begin() + std::int64_t(source.begin), source.end - source.begin,
                  std::ranges::any_of(group, moves));
    }
  } else {
    return axes;
  }
  Axes moved;
  for (std::int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (is_moved[axis] && from[axis] != 1) {
      moved.push_back(axis);
    }
  }
  return moved;
}

bool is_constant_along(const ir::Graph& graph, ValueId value, Axes axes) {
  for (int step = 0; step < longest_chain; ++step) {
    const ir::Node& node = graph.node_of(value);
    std::erase_if(axes, [&](std::int64_t axis) { return graph.type_of(value).sizes[axis] == 1; });
    if (ir::role_of(node.call) == Role::view) {
      axes = source_axes(graph, node, axes);
    } else if (ir::kind_of(node.call) != prim::Kind::cast) {
      break;
    }
    value = node.call.operands.front();
  }
  return axes.empty();
}

/// What is behind the views and the casts that change no value of a byte.
ValueId without_views_and_casts(const ir::Graph& graph, ValueId value) {
  const ir::Call<ValueId>* call = &graph.node_of(value).call;
  while (ir::role_of(*call) == Role::view ||
         (ir::kind_of(*call) == prim::Kind::cast && is_wide(graph.type_of(value).dtype))) {
    value = call->operands.front();
    call = &graph.node_of(value).call;
  }
  return value;
}

}  // namespace

void Affine::change_parameters(const std::function<Value(const Value&)>& change) {
  for (std::optional<Value>* parameter : {&zero, &scale}) {
    if (*parameter && (*parameter)->rank() > 0) {
      *parameter = change(**parameter);
    }
  }
}

bool is_dequantized(const ir::Graph& graph, ValueId value) {
  while (ir::role_of(graph.node_of(value).call) == Role::view) {
    value = graph.node_of(value).call.operands.front();
  }
  const std::int64_t elements = elements_of(graph.type_of(value));
  std::int64_t integer_bytes = 0;
  std::int64_t other_bytes = 0;
  std::set<ValueId> seen{value};
  for (std::vector<ValueId> pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    const ir::Node& node = graph.node_of(next);
    const Role role = ir::role_of(node.call);
    if (node.kind != ir::Node::Kind::call || role == Role::loop || role == Role::library_call) {
      const ir::TensorType& type = graph.type_of(next);
      (ir::is_integer(type.dtype) ? integer_bytes : other_bytes) +=
          elements_of(type) * static_cast<std::int64_t>(size_of(type.dtype));
      continue;
    }
    for (const ValueId operand : node.call.operands) {
      if (seen.insert(operand).second) {
        pending.push_back(operand);
      }
    }
    if (seen.size() > most_dequantizing_nodes) {
      return false;
    }
  }
  // From one bit for each element, to less than a half takes.
  return ir::is_floating(graph.type_of(value).dtype) && 8 * integer_bytes >= elements &&
         integer_bytes + other_bytes < 2 * elements;
}

std::optional<QuantizedOperand> QuantizedOperand::find(const ir::Graph& graph, ValueId value,
                                                       const Axes& summed) {
  std::optional<QuantizedOperand> found = find(graph, value, summed, longest_chain);
  if (!found || !is_wide(graph.type_of(value).dtype)) {
    return std::nullopt;
  }
  found->summed_ = summed;
  const bool is_bare = found->step_of(Step::Kind::subtract_zero) == nullptr &&
                       found->step_of(Step::Kind::scale) == nullptr;
  // The zero point and the scale are read at index 0 of the summed axes.
  const auto has_first = [&](std::int64_t axis) {
    return ir::guard_at_most(1, graph.type_of(value).sizes[axis]);
  };
  return is_bare || std::ranges::all_of(summed, has_first) ? found : std::nullopt;
}

std::optional<QuantizedOperand> QuantizedOperand::find(const ir::Graph& graph, ValueId value,
                                                       const Axes& summed, int budget) {
  const ir::Node& node = graph.node_of(value);
  const std::vector<ValueId>& operands = node.call.operands;
  const DType dtype = graph.type_of(value).dtype;
  if (is_byte(dtype)) {
    return QuantizedOperand(graph, value, summed);
  }
  if (!is_wide(dtype) || budget == 0) {
    return std::nullopt;
  }
  const auto extend = [&](ValueId source, const Axes& axes, std::optional<Step> step) {
    std::optional<QuantizedOperand> found = find(graph, source, axes, budget - 1);
    if (!found || !step) {
      return found;
    }
    // There is one zero point at most, and then one scale.
    const bool is_late = step->kind != Step::Kind::view &&
                         (found->step_of(step->kind) || found->step_of(Step::Kind::scale));
    found->steps_.push_back(*step);
    return is_late ? std::nullopt : found;
  };

  if (ir::role_of(node.call) == Role::view) {
    return extend(operands[0], source_axes(graph, node, summed), Step{Step::Kind::view, value});
  }
  if (ir::kind_of(node.call) == prim::Kind::cast) {
    const DType from = graph.type_of(operands[0]).dtype;
    const bool widens = dtype == DType::f32 || (ir::is_integer(from) && from != DType::i64);
    return widens ? extend(operands[0], summed, std::nullopt) : std::nullopt;
  }
  if (ir::made_by(graph, Primitive::sub, value) && is_constant_along(graph, operands[1], summed)) {
    return extend(operands[0], summed, Step{Step::Kind::subtract_zero, operands[1]});
  }
  if (ir::made_by(graph, Primitive::mul, value) && dtype == DType::f32) {
    for (const int scale : {1, 0}) {
      if (is_constant_along(graph, operands[scale], summed)) {
        return extend(operands[1 - scale], summed, Step{Step::Kind::scale, operands[scale]});
      }
    }
  }
  return std::nullopt;
}

const QuantizedOperand::Step* QuantizedOperand::step_of(Step::Kind kind) const {
  const auto found = std::ranges::find(steps_, kind, &Step::kind);
  return found != steps_.end() ? &*found : nullptr;
}

bool QuantizedOperand::has_zero_as(DType dtype) const {
  return step_of(Step::Kind::subtract_zero) != nullptr || graph_->type_of(bytes_).dtype != dtype;
}

bool QuantizedOperand::has_plain_rows() const {
  ValueId source = bytes_;
  while (ir::kind_of(graph_->node_of(source).call) == prim::Kind::reshape) {
    source = graph_->node_of(source).call.operands.front();
  }
  const Step* zero = step_of(Step::Kind::subtract_zero);
  return graph_->node_of(source).kind == ir::Node::Kind::placeholder &&
         ir::is_contiguous(graph_->type_of(source)) &&
         summed_in_bytes_ == Axes{graph_->type_of(bytes_).rank() - 1} &&
         (zero == nullptr ||
          ir::made_by<prim::Constant>(*graph_, without_views_and_casts(*graph_, zero->value)));
}

bool QuantizedOperand::has_byte_zero() const {
  const Step* step = step_of(Step::Kind::subtract_zero);
  if (step == nullptr) {
    return true;
  }
  const DType bytes = graph_->type_of(bytes_).dtype;
  const ValueId source = without_views_and_casts(*graph_, step->value);
  const auto constant = ir::made_by<prim::Constant>(*graph_, source);
  if (!constant) {
    return graph_->type_of(source).dtype == bytes;
  }
  const auto* real = std::get_if<double>(&constant->value);
  const auto* integer = std::get_if<ir::SymInt>(&constant->value);
  const int lowest = bytes == DType::u8 ? 0 : -128;
  return std::ranges::any_of(ir::axis_range(lowest, lowest + 256), [&](std::int64_t byte) {
    return (real != nullptr && *real == static_cast<double>(byte)) ||
           (integer != nullptr && *integer == byte);
  });
}

Affine QuantizedOperand::follow_steps(const Value& bytes, const Values& values,
                                      bool centres) const {
  Affine affine{bytes};
  Builder& builder = bytes.builder();
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::subtract_zero && centres) {
      affine.bytes = affine.bytes - cast(values(step.value), bytes.dtype());
      continue;
    }
    if (step.kind != Step::Kind::view) {
      (step.kind == Step::Kind::scale ? affine.scale : affine.zero) = values(step.value);
      continue;
    }
    const auto viewed = [&](const Value& x) {
      return builder.emit(graph_->node_of(step.value).call.map([&](ValueId) { return x; })).front();
    };
    affine.bytes = viewed(affine.bytes);
    affine.change_parameters(viewed);
  }
  for (const std::int64_t axis : summed_) {
    affine.change_parameters(
        [&](const Value& x) { return passes::emit(prim::Slice{x, axis, 0, 1}); });
  }
  return affine;
}

Affine QuantizedOperand::emit_centred(const Values& values) const {
  return follow_steps(cast(values(bytes_), DType::i16), values, /*centres=*/true);
}

Affine QuantizedOperand::emit(const Values& values, DType dtype, DType arithmetic) const {
  Value bytes = values(bytes_);
  const DType given = bytes.dtype();
  if (given != dtype) {
    // Before the views, so that it fuses with whatever makes the bytes.
    const Value bits = passes::emit(prim::Bitcast{bytes, DType::u8}) ^ 0x80;
    bytes = passes::emit(prim::Bitcast{bits, dtype});
  }
  Affine affine = follow_steps(bytes, values, /*centres=*/false);
  if (affine.zero) {
    affine.zero = cast(*affine.zero, arithmetic);
  }
  if (given != dtype) {
    const Value shift = bytes.builder().constant(dtype == DType::u8 ? 128 : -128, arithmetic);
    affine.zero = affine.zero ? *affine.zero + shift : shift;
  }
  return affine;
}

std::optional<ByteOperands> byte_operands(const QuantizedOperand& left,
                                          const QuantizedOperand& right, const ir::SymInt& terms,
                                          DType result) {
  // So many products of differences of bytes cannot overflow i32.
  constexpr std::int64_t most_terms = 32768;
  if (result != DType::i32 && !ir::provably_less(terms, most_terms + 1)) {
    return std::nullopt;
  }
  if (left.has_byte_zero() && right.has_byte_zero()) {
    return ByteOperands{left, right, DType::i32};
  }
  return ByteOperands{left, right, result == DType::f32 ? DType::f64 : result};
}

std::optional<ByteOperands> byte_operands(const Candidate& matmul) {
  const auto given = matmul.as<prim::Matmul>();
  const ir::Shape& sizes = matmul.graph.type_of(given.left).sizes;
  const std::int64_t last = std::ssize(sizes) - 1;
  const auto left = QuantizedOperand::find(matmul.graph, given.left, {last});
  const auto right = QuantizedOperand::find(matmul.graph, given.right, {last - 1});
  return left && right ? byte_operands(*left, *right, sizes.back(), matmul.node.types[0].dtype)
                       : std::nullopt;
}

ByteSums matmul_sums(const Value& products, const Affine& left, const Affine& right) {
  return {.products = products,
          .left = call("sum", left.bytes, -1, keep_dims, DType::i32),
          .right = call("sum", right.bytes, -2, keep_dims, DType::i32),
          .terms = left.bytes.size(-1)};
}

// sum((a - p) * (b - q)) = sum(a * b) - p * sum(b) - q * (sum(a) - terms * p)
Value apply_affine(const ByteSums& sums, const Affine& left, const Affine& right, DType result) {
  const auto like = [](const Value& x, const Value& zero) { return cast(x, zero.dtype()); };
  Value total = sums.products;
  if (left.zero) {
    total = like(total, *left.zero) - *left.zero * like(sums.right.value(), *left.zero);
  }
  if (right.zero) {
    Value centred = like(sums.left.value(), *right.zero);
    centred = left.zero ? centred - *left.zero * sums.terms : centred;
    total = like(total, *right.zero) - *right.zero * centred;
  }
  return apply_scales(total, left, right, result);
}

Value apply_scales(const Value& sums, const Affine& left, const Affine& right, DType result) {
  Value total = cast(sums, result);
  for (const std::optional<Value>& scale : {left.scale, right.scale}) {
    total = scale ? total * *scale : total;
  }
  return total;
}

}  // namespace frit::passes
