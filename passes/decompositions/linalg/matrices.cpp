#include "passes/decompositions/linalg/matrices.h"

#include <limits>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/linalg/linalg.h"
#include "passes/decompositions/reductions.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;

/// A system whose matrices are not repeated. The batch axes along which they would be have become
/// more columns of the right side.
class Folded {
 public:
  Folded(const Value& a, const Value& b) : matrices_(a), right_(b) {
    const Shape own = ir::batch_sizes(a.sizes());
    const Shape batch = ir::broadcast_shapes(own, ir::batch_sizes(b.sizes()));
    const std::int64_t rank = std::ssize(batch);
    Axes shared;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const std::int64_t position = axis - rank + std::ssize(own);
      const bool is_shared = position < 0 || ir::canonical(own[position]) == 1 ||
                             !ir::guard_equal(own[position], batch[axis]);
      (is_shared ? shared : order_).push_back(axis);
    }
    const Shape kept = ir::sizes_along(batch, order_);
    order_.push_back(rank);
    order_.insert(order_.end(), shared.begin(), shared.end());
    order_.push_back(rank + 1);
    const Value moved = permute(with_batch(b, batch), order_);
    moved_sizes_ = moved.sizes();
    const SymInt columns = ir::product(ir::sizes_along(batch, shared)) * b.size(-1);
    matrices_ = reshape(a, ir::joined(kept, {a.size(-1), a.size(-1)}));
    right_ = reshape(moved, ir::joined(kept, {a.size(-1), columns}));
  }

  [[nodiscard]] std::vector<Value> matrices() const { return parts_of(matrices_); }
  [[nodiscard]] std::vector<Value> right() const { return parts_of(right_); }

  [[nodiscard]] Value unfolded(std::span<const Value> solution) const {
    Axes inverse(order_.size());
    for (std::int64_t axis = 0; axis < std::ssize(order_); ++axis) {
      inverse[order_[axis]] = axis;
    }
    return permute(reshape(from_parts(solution), moved_sizes_), inverse);
  }

 private:
  Value matrices_;
  Value right_;
  Axes order_;
  Shape moved_sizes_;
};

}  // namespace

std::vector<Value> parts_of(const Value& x) {
  return ir::is_complex(x.dtype()) ? std::vector{call("real", x), call("imag", x)} : std::vector{x};
}

Value from_parts(std::span<const Value> parts) {
  return parts.size() == 1 ? parts.front() : call("complex", parts.front(), parts.back());
}

std::vector<Value> whole_results(Method method, const Value& matrices,
                                 std::span<const Value> parts) {
  std::vector<Value> results;
  for (const ir::TensorType& type : prim::results_of(method, matrices.type())) {
    const std::size_t count = ir::is_complex(type.dtype) ? 2 : 1;
    results.push_back(from_parts(parts.first(count)));
    parts = parts.subspan(count);
  }
  return results;
}

std::vector<Value> apply_method(Method method, const Value& matrices) {
  const prim::Linalg<Value> primitive{parts_of(matrices), std::string(prim::name_of(method))};
  return whole_results(method, matrices, emit_many(primitive));
}

Triangle triangle_of(bool is_upper, bool has_unit_diagonal) {
  if (has_unit_diagonal) {
    return is_upper ? Triangle::unit_upper : Triangle::unit_lower;
  }
  return is_upper ? Triangle::upper : Triangle::lower;
}

Value solve_triangular(const Value& a, Triangle triangle, const Value& b) {
  const Folded system(a, b);
  return system.unfolded(emit_many(prim::Solve<Value>{
      .matrix = system.matrices(),
      .right = system.right(),
      .is_triangular = true,
      .is_upper = triangle == Triangle::upper || triangle == Triangle::unit_upper,
      .has_unit_diagonal = triangle >= Triangle::unit_lower}));
}

Solution solve_general(const Value& a, const Value& b, bool is_transposed) {
  const Folded system(a, b);
  const std::vector<Value> results = emit_many(prim::Solve<Value>{
      .matrix = system.matrices(), .right = system.right(), .is_transposed = is_transposed});
  return {system.unfolded(std::span(results).first(results.size() - 1)),
          reshape(results.back(), ir::batch_sizes(a.sizes()))};
}

std::vector<Value> row_orders(const Value& pivots, const SymInt& m) {
  const Value padded = ir::known_equal(pivots.size(-1), m)
                           ? pivots
                           : call("pad", pivots, Shape{0, m - pivots.size(-1)});
  return apply_method(Method::permutation, as_row(padded));
}

Value reordered_rows(const Value& matrices, const Value& order) {
  const Value column = as_column(order);
  const Shape sizes = ir::broadcast_shapes(matrices.sizes(), column.sizes());
  return take_along(broadcast_to(matrices, sizes), std::ssize(sizes) - 2,
                    broadcast_to(column, sizes));
}

Value determinant_factors(const Value& lu, const Value& pivots) {
  const Value diagonal = diagonal_of(lu);
  return where(pivots == lu.builder().iota(lu.size(-1)) + 1, diagonal, -diagonal);
}

double epsilon_of(DType dtype) {
  return ir::real_dtype(dtype) == DType::f32 ? std::numeric_limits<float>::epsilon()
                                             : std::numeric_limits<double>::epsilon();
}

Value conjugate(const Value& x) {
  return ir::is_complex(x.dtype()) ? call("conj", x) : x;
}

Value adjoint(const Value& matrices) {
  return conjugate(transposed(matrices));
}

Value matmul(const Value& left, const Value& right) {
  return call("matmul", left, right);
}

Value identity(const Value& like, const SymInt& rows, const SymInt& columns) {
  return like.builder().call("eye", rows, columns, like.dtype());
}

Value diagonal_of(const Value& matrices) {
  return call("diagonal", matrices, 0, -2, -1);
}

Value first_columns(const Value& matrices, const SymInt& count) {
  return call("narrow", matrices, -1, 0, count);
}

Value first_rows(const Value& matrices, const SymInt& count) {
  return call("narrow", matrices, -2, 0, count);
}

Value as_column(const Value& vectors) {
  return with_unit_axis(vectors, vectors.rank());
}

Value as_row(const Value& vectors) {
  return with_unit_axis(vectors, vectors.rank() - 1);
}

void check_info(const Value& info, std::string_view op, std::string_view problem) {
  emit(prim::Check{info, info == 0, fmt::format("{}: {}", op, problem)});
}

std::vector<Value> converged(Method method, const Value& matrices, std::string_view op) {
  std::vector<Value> results = apply_method(method, matrices);
  check_info(results.back(), op,
             "the algorithm failed to converge, because the input matrix is ill-conditioned or "
             "has non-finite values");
  results.pop_back();
  return results;
}

}  // namespace frit::passes
