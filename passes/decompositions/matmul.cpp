#include "passes/decompositions/matmul.h"

#include "ir/ops/reductions.h"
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

std::vector<Decomposition> matmul_decompositions() {
  return {
      {"matmul", decomposition<matmul>}, {"mm", decomposition<matmul>},
      {"bmm", decomposition<matmul>},    {"dot", decomposition<dot>},
      {"addmm", decomposition<addmm>},   {"linear", decomposition<linear>},
      {"outer", decomposition<outer>},
  };
}

}  // namespace frit::passes
