#include "passes/decompositions/matmul.h"

#include "ir/ops/axes.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;
using Optional = std::optional<Value>;

Shape batch_of(const Value& matrices) {
  return {matrices.sizes().begin(), matrices.sizes().end() - 2};
}

Value matmul(const Context& context, const Value& left, const Value& right) {
  const Value b = right.rank() == 1 ? with_unit_axis(right, 1) : right;
  // Against a single matrix, the whole batch folds into M.
  const ir::SymInt m = row_length(left, ir::axis_range(0, left.rank() - 1));
  const Value a = b.rank() == 2 || left.rank() == 1 ? reshape(left, {m, left.size(-1)}) : left;
  const Shape batch = ir::broadcast_shapes(batch_of(a), batch_of(b));
  return reshape(emit(prim::Matmul{with_batch(a, batch), with_batch(b, batch)}),
                 context.result().sizes);
}

Value dot(const Value& left, const Value& right) {
  return reduce(ir::Reduction::sum, left * right, {0});
}

Value scaled(const Value& x, double factor) {
  return factor == 1 ? x : x * x.builder().constant(factor, x.dtype());
}

// As in BLAS, a term whose factor is 0 is not read, so NaN in it does not spread.
Value addmm(const Context& context, const Value& input, const Value& left, const Value& right,
            double beta, double alpha) {
  const Value product = alpha == 0 ? context.builder.full(context.result().sizes, 0, left.dtype())
                                   : scaled(call("mm", left, right), alpha);
  return beta == 0 ? product : product + scaled(input, beta);
}

Value linear(const Value& x, const Value& weight, const Optional& bias) {
  const Value product = call("matmul", x, transposed(weight));
  return bias ? product + *bias : product;
}

Value outer(const Value& left, const Value& right) {
  return with_unit_axis(left, 1) * right;
}

Value starts_of(const Value& ends) {
  return call("narrow", call("pad", ends, ir::Axes{1, 0}), 0, 0, ends.size(0));
}

Value grouped_mm(const Value& left, const Value& right, const std::optional<Value>& offsets) {
  if (!offsets) {
    return call("bmm", left, right);
  }
  if (left.rank() == 3) {
    return transposed(grouped_mm(transposed(right), transposed(left), offsets));
  }
  const Value ends = cast(*offsets, DType::i64);
  const ir::SymInt& divided = left.size(right.rank() == 3 ? 0 : 1);
  call("require", (starts_of(ends) <= ends) & (ends <= divided),
       "grouped_mm: offs must ascend from 0, and stay within the size that they divide");
  return emit(prim::GroupedMatmul{left, right, ends});
}

}  // namespace

Value transposed(const Value& matrices) {
  if (matrices.rank() < 2) {
    return matrices;
  }
  ir::Axes order = ir::axis_range(0, matrices.rank());
  std::swap(order.end()[-2], order.back());
  return permute(matrices, order);
}

Value with_batch(const Value& matrices, Shape batch) {
  batch.insert(batch.end(), {matrices.size(-2), matrices.size(-1)});
  return broadcast_to(matrices, batch);
}

Value with_unit_axis(const Value& x, std::int64_t axis) {
  Shape sizes = x.sizes();
  sizes.insert(sizes.begin() + axis, 1);
  return reshape(x, sizes);
}

Value matmul_fallback(const prim::Matmul<Value>& matmul) {
  const auto& [left, right] = matmul;
  const Value terms = with_unit_axis(left, left.rank()) * with_unit_axis(right, right.rank() - 2);
  return reduce(ir::Reduction::sum, terms, {terms.rank() - 2});
}

// Every group multiplies all that is divided, and so this does as many times the work as there are
// groups.
Value grouped_matmul_fallback(const prim::GroupedMatmul<Value>& grouped) {
  const auto& [left, right, ends] = grouped;
  const Value positions = left.builder().iota(left.size(right.rank() == 3 ? 0 : 1));
  const Value is_member =
      (with_unit_axis(starts_of(ends), 1) <= positions) & (positions < with_unit_axis(ends, 1));
  // Both operands are masked, since a zero would not hide an infinity in the other.
  if (right.rank() == 2) {
    return call("bmm", where(with_unit_axis(is_member, 1), left, 0),
                where(with_unit_axis(is_member, 2), right, 0));
  }
  const Value is_own = with_unit_axis(is_member, 2);
  return sum(where(is_own, call("bmm", where(is_own, left, 0), right), 0), {0});
}

std::vector<Decomposition> matmul_decompositions() {
  return {
      {"matmul", decomposition<matmul>}, {"mm", decomposition<matmul>},
      {"bmm", decomposition<matmul>},    {"dot", decomposition<dot>},
      {"addmm", decomposition<addmm>},   {"linear", decomposition<linear>},
      {"outer", decomposition<outer>},   {"grouped_mm", decomposition<grouped_mm>},
  };
}

}  // namespace frit::passes
