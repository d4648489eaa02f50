// Matmuls on a GPU. Halves and bytes reach BLAS as they are, and so use the tensor cores.

#include "passes/decompositions/matmul.h"

#include "ir/base/dtypes.h"
#include "ir/graph/match.h"
#include "ir/ops/primitives/vendors.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/gpu/library/rows.h"
#include "passes/graph/halves.h"
#include "passes/graph/quantized.h"

namespace frit::passes::gpu {
namespace {

DType result_dtype(const Candidate& call) {
  return call.node.types.front().dtype;
}

/// With so few rows, the time goes into reading the right operand.
bool has_few_rows(const Candidate& call) {
  constexpr std::int64_t most_rows = 4;
  return ir::provably_less(ir::canonical(call.node.types.front().sizes.end()[-2]), most_rows + 1);
}

// Both operands are bytes.

bool multiplies_bytes(const Candidate& call) {
  // cuBLAS reads whole words of four bytes along K, and writes whole groups of four sums.
  const ir::Shape& right = call.graph.type_of(call.as<prim::Matmul>().right).sizes;
  const auto is_whole = [](const ir::SymInt& size) { return ir::known_equal(ir::mod(size, 4), 0); };
  return !has_few_rows(call) && is_whole(right.end()[-2]) && is_whole(right.back()) &&
         byte_operands(call);
}

/// The tensor cores want both operands contiguous along K, as a linear layer's weights already are.
Value with_contiguous_columns(const Value& matrices) {
  const bool is_transposed =
      ir::made_by<prim::Permute>(matrices.builder().graph(), matrices.id()).has_value();
  return is_transposed ? matrices : transposed(emit(prim::Contiguous{transposed(matrices)}));
}

std::vector<Value> of_bytes(const Candidate& call, const Values& values) {
  const ByteOperands found = byte_operands(call).value();
  const Affine left = found.left.emit(values, DType::i8, found.arithmetic);
  const Affine right = found.right.emit(values, DType::i8, found.arithmetic);
  const Value products =
      emit(prim::MixedMatmul{left.bytes, with_contiguous_columns(right.bytes), DType::i32});
  return {apply_affine(matmul_sums(products, left, right), left, right, result_dtype(call))};
}

// Floats.

/// A fused reduction widens or dequantises each weight in a register, where BLAS would need a copy.
bool suits_reduction(const Candidate& call) {
  const ir::ValueId right = call.as<prim::Matmul>().right;
  return has_few_rows(call) && (is_dequantized(call.graph, right) ||
                                (half_behind(call.graph, right) && !half_of_operands(call)));
}

bool multiplies_floats(const Candidate& call) {
  return ir::is_floating(result_dtype(call)) && !suits_reduction(call);
}

bool multiplies_halves(const Candidate& call) {
  return multiplies_floats(call) && half_of_operands(call);
}

std::vector<Value> of_halves(const Candidate& call, const Values& values) {
  const auto [left, right] = call.as<prim::Matmul>();
  const DType half = half_of_operands(call).value();
  const Value result = emit(prim::MixedMatmul{narrowed(call.graph, left, values),
                                              narrowed(call.graph, right, values),
                                              is_only_rounded(call, half) ? half : DType::f32});
  return {cast(result, DType::f32)};
}

/// Weights of 8 bits, whose zero points and scales do not vary along K.
std::optional<QuantizedOperand> find_byte_weights(const Candidate& call) {
  const ir::ValueId right = call.as<prim::Matmul>().right;
  const auto found =
      QuantizedOperand::find(call.graph, right, {call.graph.type_of(right).rank() - 2});
  return found && found->has_byte_zero() ? found : std::nullopt;
}

bool multiplies_halves_by_bytes(const Candidate& call) {
  return multiplies_floats(call) && half_behind(call.graph, call.as<prim::Matmul>().left) &&
         find_byte_weights(call);
}

/// A half holds any difference of two bytes exactly, so the scales can wait for the sums.
std::vector<Value> of_halves_by_bytes(const Candidate& call, const Values& values) {
  const Value left = narrowed(call.graph, call.as<prim::Matmul>().left, values);
  const auto [bytes, zero, scale] =
      find_byte_weights(call).value().emit(values, DType::i8, DType::f32);
  const Value weights = cast(zero ? bytes - *zero : bytes, left.dtype());
  const Value sums = emit(prim::MixedMatmul{left, weights, DType::f32});
  return {scale ? sums * *scale : sums};
}

std::vector<Value> with_wide_operands(const Candidate& call, const Values& values) {
  const auto [left, right, dtype] = ir::as<prim::MixedMatmul>(call.node.call.map(values));
  if (dtype == DType::i32) {
    return {matmul_fallback({cast(left, dtype), cast(right, dtype)})};
  }
  // The copies hide the halves from the rows above.
  const auto wide = [](const Value& x) { return emit(prim::Contiguous{cast(x, DType::f32)}); };
  return {cast(emit(prim::Matmul{wide(left), wide(right)}), dtype)};
}

}  // namespace

std::vector<LibraryRow> matmul_rows() {
  return {
      {prim::Kind::matmul, multiplies_bytes, of_bytes},
      {prim::Kind::matmul, multiplies_halves, of_halves},
      {prim::Kind::matmul, multiplies_halves_by_bytes, of_halves_by_bytes},
      {prim::Kind::matmul, multiplies_floats},
      {prim::Kind::mixed_matmul, nullptr, with_wide_operands, decomposes},
  };
}

}  // namespace frit::passes::gpu
