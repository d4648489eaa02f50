// Matrix products and attention.

#include <limits>

#include "ir/dtypes.h"
#include "ir/ops/reductions.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;
using Optional = std::optional<Value>;

Value transposed(const Value& x) {
  if (x.rank() < 2) {
    return x;
  }
  ir::Axes order = ir::axis_range(0, x.rank());
  std::swap(order.end()[-2], order.back());
  return permute(x, order);
}

Shape batch_of(const Value& matrices) {
  return {matrices.sizes().begin(), matrices.sizes().end() - 2};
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

/// The product of two batches of matrices.
Value multiply(const Value& left, const Value& right) {
  const Shape batch = ir::broadcast_shapes(batch_of(left), batch_of(right));
  if (!ir::is_integer(left.dtype())) {
    return call("prim.matmul", with_batch(left, batch), with_batch(right, batch));
  }
  const Value terms = with_unit_axis(left, left.rank()) * with_unit_axis(right, right.rank() - 2);
  return reduce(ir::Reduction::sum, terms, {terms.rank() - 2});
}

Value matmul(const Context& context, const Value& left, const Value& right) {
  const Value columns = right.rank() == 1 ? with_unit_axis(right, 1) : right;
  // Against a single matrix, the whole batch is one tall product.
  const ir::SymInt row_count = row_length(left, ir::axis_range(0, left.rank() - 1));
  const bool folds = columns.rank() == 2 || left.rank() == 1;
  const Value rows = folds ? reshape(left, {row_count, left.size(-1)}) : left;
  return reshape(multiply(rows, columns), context.result().sizes);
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

Value attention(const Value& query, const Value& key, const Value& value, const Optional& mask,
                double /*dropout_p*/, bool is_causal, std::optional<double> scale) {
  constexpr double excluded = -std::numeric_limits<double>::infinity();
  Builder& builder = query.builder();
  const DType dtype = query.dtype();
  const Value factor = scale ? builder.constant(*scale, DType::f64)
                             : rsqrt(builder.constant(ir::max(query.size(-1), 1), DType::f64));
  Value scores = call("matmul", query, transposed(key)) * cast(factor, dtype);
  const std::int64_t key_axis = scores.rank() - 1;
  if (is_causal) {
    const Shape& sizes = scores.sizes();
    const Value is_past = builder.iota(sizes, key_axis) <= builder.iota(sizes, key_axis - 1);
    scores = where(is_past, scores, excluded);
  } else if (mask && mask->dtype() == DType::boolean) {
    scores = scores + where(*mask, 0, builder.constant(excluded, dtype));
  } else if (mask) {
    scores = scores + cast(*mask, dtype);
  }
  return call("matmul", masked_softmax(scores, {key_axis}), value);
}

}  // namespace

std::vector<Decomposition> product_decompositions() {
  return {
      {"matmul", decomposition<matmul>}, {"mm", decomposition<matmul>},
      {"bmm", decomposition<matmul>},    {"dot", decomposition<dot>},
      {"addmm", decomposition<addmm>},   {"linear", decomposition<linear>},
      {"outer", decomposition<outer>},   {"scaled_dot_product_attention", decomposition<attention>},
  };
}

}  // namespace frit::passes
