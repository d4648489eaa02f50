#include "ir/base/dtypes.h"
#include "ir/program/library_call.h"
#include "passes/cpu/library/panels.h"
#include "passes/cpu/library/rows.h"
#include "passes/graph/halves.h"
#include "passes/graph/quantized.h"

namespace frit::passes {
namespace {

using ir::ValueId;

DType result_dtype(const Candidate& call) {
  return call.node.types.front().dtype;
}

bool has_one_row(const Candidate& call) {
  return ir::known_equal(call.node.types.front().sizes.end()[-2], 1);
}

/// Whether the right operand is worth packing, which freezing then moves out of the call.
bool has_frozen_weight(const Candidate& call) {
  // With fewer columns, most of each panel would be padding.
  constexpr std::int64_t fewest_columns = 8;
  const ValueId right = call.as<prim::Matmul>().right;
  const ir::Shape& sizes = call.graph.type_of(right).sizes;
  return sizes.size() == 2 && call.is_frozen(right) && !call.is_frozen(call.result()) &&
         ir::example_of(sizes[1]) >= fewest_columns;
}

Value multiply(const Candidate& call, const Value& left, const Value& right, bool packs) {
  if (!packs) {
    return emit(prim::Matmul{left, right});
  }
  const Value matrix = ir::elements_in_word(left.dtype()) > 1 ? words_of(right) : right;
  return emit(prim::PackedMatmul{left, panels_of(matrix, call.target), right.size(1)});
}

// Both operands are bytes.

/// A zero point on the left needs the sums of the right operand. For one row, they would cost as
/// much as the matmul.
bool multiplies_bytes(const Candidate& call) {
  const auto found = byte_operands(call);
  return found &&
         (!has_one_row(call) || has_frozen_weight(call) || !found->left.has_zero_as(DType::u8));
}

std::vector<Value> by_byte_dot_products(const Candidate& call, const Values& values) {
  const ByteOperands found = byte_operands(call).value();
  const ir::Shape& sizes = call.node.types.front().sizes;
  const ir::SymInt& k = call.graph.type_of(call.as<prim::Matmul>().left).sizes.back();
  if (has_frozen_weight(call) && suits_pairs_of_i16(call, found, sizes.front()) &&
      !suits_bounded_bytes(call.target, {sizes.front(), sizes.back(), 1, k})) {
    const Affine left = found.left.emit_centred(values);
    const Affine right = found.right.emit_centred(values);
    const Value sums = multiply(call, left.bytes, right.bytes, /*packs=*/true);
    return {apply_scales(sums, left, right, result_dtype(call))};
  }
  const Affine left = found.left.emit(values, DType::u8, found.arithmetic);
  const Affine right = found.right.emit(values, DType::i8, found.arithmetic);
  const Value products = multiply(call, left.bytes, right.bytes, has_frozen_weight(call));
  return {apply_affine(matmul_sums(products, left, right), left, right, result_dtype(call))};
}

// Floats.

bool has_dequantized_weight(const Candidate& call) {
  return is_dequantized(call.graph, call.as<prim::Matmul>().right);
}

/// The weight, if it is bytes with a scale for each column, which microkernels can read in place.
std::optional<QuantizedOperand> plain_byte_weight(const Candidate& call) {
  constexpr std::int64_t fewest_columns = 128;
  const ValueId right = call.as<prim::Matmul>().right;
  const ir::Shape& sizes = call.graph.type_of(right).sizes;
  if (result_dtype(call) != DType::f32 || sizes.size() != 2 || !sizes[0].is_constant() ||
      !sizes[1].is_constant() || sizes[0].constant() % ir::QuantizedColumns::step != 0 ||
      sizes[1].constant() < fewest_columns) {
    return std::nullopt;
  }
  auto found = QuantizedOperand::find(call.graph, right, {0});
  return found && found->has_plain_rows() && found->has_byte_zero() ? found : std::nullopt;
}

/// For one row, a fused reduction keeps up with memory only with the widest vectors, because it
/// scales each weight. The microkernels scale sums.
bool has_plain_byte_weight(const Candidate& call) {
  return (!has_one_row(call) || call.target.vector_bytes < 64) && plain_byte_weight(call);
}

/// The matmul dequantises for itself. Weights that it shared, as with a tied embedding, would have
/// to be stored, and could not come from its prologue.
std::vector<Value> with_own_weight(const Candidate& call, const Values& values) {
  const Affine weight = plain_byte_weight(call).value().emit_centred(values);
  const Value codes = cast(weight.bytes, DType::f32);
  return {emit(prim::Matmul{values(call.as<prim::Matmul>().left),
                            weight.scale ? codes * *weight.scale : codes})};
}

/// One row times other dequantised weights is left to a fused reduction, which unpacks each weight
/// in a register. With more rows, the arithmetic on the weights becomes the matmul's prologue.
bool multiplies_floats(const Candidate& call) {
  return ir::is_floating(result_dtype(call)) &&
         !(has_one_row(call) && has_dequantized_weight(call));
}

/// No f32 copy is made of a half that the microkernels can read, and none of quantised weights.
std::vector<Value> with_narrow_operands(const Candidate& call, const Values& values) {
  const auto [left, right] = call.as<prim::Matmul>();
  const Value rows =
      suits_bf16_dot_products(call) ? narrowed(call.graph, left, values) : values(left);
  const bool packs = has_frozen_weight(call) && !has_dequantized_weight(call);
  return {multiply(call, rows, narrowed(call.graph, right, values), packs)};
}

bool has_narrow_or_frozen_operand(const Candidate& call) {
  return multiplies_floats(call) &&
         (has_frozen_weight(call) || half_behind(call.graph, call.as<prim::Matmul>().right));
}

std::vector<Value> with_narrow_groups(const Candidate& call, const Values& values) {
  const auto [left, right, ends] = call.as<prim::GroupedMatmul>();
  const Value rows =
      suits_bf16_dot_products(call) ? narrowed(call.graph, left, values) : values(left);
  return {emit(prim::GroupedMatmul{rows, narrowed(call.graph, right, values), values(ends)})};
}

}  // namespace

std::vector<LibraryRow> cpu_matmul_rows() {
  return {
      {prim::Kind::matmul, multiplies_bytes, by_byte_dot_products},
      {prim::Kind::matmul, has_plain_byte_weight, with_own_weight},
      {prim::Kind::matmul, has_narrow_or_frozen_operand, with_narrow_operands},
      {prim::Kind::matmul, multiplies_floats},
      {prim::Kind::grouped_matmul, nullptr, with_narrow_groups},
  };
}

}  // namespace frit::passes
