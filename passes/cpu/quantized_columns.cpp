#include "passes/cpu/quantized_columns.h"

#include <algorithm>
#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/program/rewrite.h"
#include "ir/types/tensor_type.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::QuantizedColumns;
using ir::Shape;
using ir::SymInt;
using Kind = ir::ExprNode::Kind;

/// Whole numbers up to this are exact in f32 and in i32, even after the longest shift.
constexpr std::int64_t largest_value = 1 << 15;
constexpr std::int64_t longest_shift = 7;
/// An expression is evaluated as a tree, so it must be small.
constexpr std::size_t most_decoding_nodes = 16;

bool is_plain_load(Expr value) {
  return value->kind == Kind::load && value->operands.size() == 1 && is_true(value->operands[0]);
}

std::optional<std::int64_t> combine(Primitive primitive, std::int64_t left, std::int64_t right) {
  const bool is_shift = right >= 0 && right <= longest_shift;
  switch (primitive) {
    case Primitive::add:
      return left + right;
    case Primitive::sub:
      return left - right;
    case Primitive::bit_and:
      return left & right;
    case Primitive::bit_xor:
      return left ^ right;
    case Primitive::shift_left:
      return is_shift ? std::optional(left * (1 << right)) : std::nullopt;
    case Primitive::shift_right:
      return is_shift ? std::optional(left >> right) : std::nullopt;
    default:
      return std::nullopt;
  }
}

/// The value as a dtype holds it, if that is a small whole number.
std::optional<std::int64_t> held_in(DType dtype, std::optional<std::int64_t> value) {
  if (!value || std::abs(*value) >= largest_value) {
    return std::nullopt;
  }
  if (dtype == DType::u8 || dtype == DType::i8) {
    const std::int64_t low = dtype == DType::i8 ? -128 : 0;
    return ((*value - low) & 255) + low;
  }
  const bool is_exact = dtype == DType::f32 || (ir::is_integer(dtype) && ir::is_signed(dtype));
  return is_exact ? value : std::nullopt;
}

/// What the expression gives if its load reads this byte.
std::optional<std::int64_t> evaluate(Expr value, std::int64_t byte) {
  if (value->kind == Kind::load) {
    return held_in(value->dtype, byte);
  }
  if (value->kind == Kind::constant && value->dtype == DType::f32) {
    const double real = real_value(value);
    const bool is_whole = std::abs(real) < largest_value && real == std::trunc(real);
    return is_whole ? std::optional(static_cast<std::int64_t>(real)) : std::nullopt;
  }
  if (value->kind != Kind::apply) {
    return value->kind == Kind::constant ? held_in(value->dtype, value->bits) : std::nullopt;
  }
  const std::optional<std::int64_t> left = evaluate(value->operands.front(), byte);
  if (!left || value->operands.size() != 2) {
    return value->primitive == Primitive::cast ? held_in(value->dtype, left) : std::nullopt;
  }
  const std::optional<std::int64_t> right = evaluate(value->operands.back(), byte);
  return right ? held_in(value->dtype, combine(value->primitive, *left, *right)) : std::nullopt;
}

/// The only load of a small expression, if it reads a byte.
Expr byte_behind(Expr value) {
  std::vector<Expr> nodes = ir::reachable({&value, 1});
  const bool is_small = nodes.size() <= most_decoding_nodes;
  std::erase_if(nodes, [](Expr node) { return node->kind != Kind::load; });
  const bool is_byte = nodes.size() == 1 && size_of(nodes.front()->dtype) == 1;
  return is_small && is_byte && is_plain_load(nodes.front()) ? nodes.front() : Expr();
}

/// Fills in the sign and the zero point, if the parts are a byte's codes from its low bits up.
bool fit_codes(std::span<const Expr> parts, QuantizedColumns& columns) {
  const std::int64_t count = 1 << columns.bits;
  const std::optional<std::int64_t> at_zero = evaluate(parts.front(), 0);
  const auto fits = [&] {
    for (std::int64_t byte = 0; byte < 256; ++byte) {
      for (std::size_t part = 0; part < parts.size(); ++part) {
        const std::int64_t code = (byte >> (part * columns.bits)) % count;
        if (evaluate(parts[part], byte) != (code ^ columns.flipped_bits) - columns.zero) {
          return false;
        }
      }
    }
    return true;
  };
  for (const std::int64_t flipped_bits : {std::int64_t{0}, count / 2}) {
    columns.flipped_bits = flipped_bits;
    columns.zero = flipped_bits - at_zero.value_or(0);
    if (fits()) {
      return true;
    }
  }
  return false;
}

SymInt row_major_index(const Shape& axes) {
  return dot(axes, ir::TensorType::contiguous(DType::f32, extents_of(axes)).strides);
}

/// Where the load's elements start, if they are row-major along these axes and move along no other.
std::optional<QuantizedColumns::Source> source_of(Expr load, const Shape& axes,
                                                  std::span<const ir::BufferId> buffers) {
  const SymInt offset = load->index - row_major_index(axes);
  const auto position = std::ranges::find(buffers, load->slot);
  if (!offset.is_constant() || position == buffers.end()) {
    return std::nullopt;
  }
  return QuantizedColumns::Source{static_cast<std::size_t>(position - buffers.begin()),
                                  offset.constant()};
}

std::optional<QuantizedColumns> find_codes(Expr value, Shape axes,
                                           std::span<const ir::BufferId> buffers) {
  QuantizedColumns columns;
  std::vector parts{value};
  if (ir::extent_of(axes.back()) == 2) {
    const auto half = [&](std::int64_t point) {
      return ir::Rewriter(*value->pool, ir::replacing({{axes.back(), point}}))(value);
    };
    parts = {half(0), half(1)};
    columns.bits = 4;
    axes.pop_back();
  }
  const Expr byte = byte_behind(parts.front());
  const auto codes = byte && byte.is(byte_behind(parts.back())) && fit_codes(parts, columns)
                         ? source_of(byte, axes, buffers)
                         : std::nullopt;
  if (!codes) {
    return std::nullopt;
  }
  columns.codes = *codes;
  return columns;
}

bool find_scales(Expr scale, const Shape& column_axes, Shape k_axes,
                 std::span<const ir::BufferId> buffers, QuantizedColumns& columns) {
  if (!is_plain_load(scale)) {
    return false;
  }
  std::int64_t group = 1;
  for (; !k_axes.empty() && !ir::depends_on(scale->index, k_axes.back()); k_axes.pop_back()) {
    group *= ir::extent_of(k_axes.back()).constant();
  }
  const bool is_shared = scale->index.is_constant();
  columns.scales = source_of(scale, is_shared ? Shape() : joined(column_axes, k_axes), buffers);
  columns.scales_per_column = is_shared ? 0 : ir::product(extents_of(k_axes)).constant();
  return columns.scales && group % QuantizedColumns::step == 0;
}

}  // namespace

std::optional<QuantizedColumns> recognize_quantized_columns(const Stage& stage,
                                                            const Shape& column_axes,
                                                            std::span<const ir::BufferId> buffers) {
  const Expr value = stage.value;
  const Shape axes = joined(column_axes, stage.axes);
  const Shape extents = extents_of(axes);
  if (value->dtype != DType::f32 || !std::ranges::all_of(extents, &SymInt::is_constant) ||
      ir::product(extents_of(stage.axes)).constant() % QuantizedColumns::step != 0) {
    return std::nullopt;
  }
  if (value->kind != Kind::apply || value->primitive != Primitive::mul) {
    return find_codes(value, axes, buffers);
  }
  for (const int scale : {1, 0}) {
    auto columns = find_codes(value->operands[1 - scale], axes, buffers);
    if (columns &&
        find_scales(value->operands[scale], column_axes, stage.axes, buffers, *columns)) {
      return columns;
    }
  }
  return std::nullopt;
}

}  // namespace frit::passes
