#pragma once

#include <string_view>
#include <vector>

#include "ir/ops/primitives/linalg.h"
#include "passes/decompositions/matmul.h"

// The vocabulary of linear algebra, for decompositions and derivatives. These take real or complex
// values, and hide the parts in which the primitives take them.
namespace frit::passes {

using prim::Method;

/// One part for a real value, and two for a complex one.
std::vector<Value> parts_of(const Value& x);
Value from_parts(std::span<const Value> parts);

/// Joins the results of prim.linalg on these matrices, or values of the same types.
std::vector<Value> whole_results(Method method, const Value& matrices,
                                 std::span<const Value> parts);

/// Emits prim.linalg.
std::vector<Value> apply_method(Method method, const Value& matrices);

/// The part of a matrix that a solve reads.
enum class Triangle : std::uint8_t { lower, upper, unit_lower, unit_upper };
Triangle triangle_of(bool is_upper, bool has_unit_diagonal);

// In these two, the batch axes broadcast. The right sides that share a matrix are solved together.

/// X such that a X = b.
Value solve_triangular(const Value& a, Triangle triangle, const Value& b);

struct Solution {
  Value x;
  /// Has the batch axes of the matrices. See `Method::lu`.
  Value info;
};
Solution solve_general(const Value& a, const Value& b, bool is_transposed = false);

/// The order in which LU's pivots leave the rows of an M x N matrix, and its inverse.
std::vector<Value> row_orders(const Value& pivots, const ir::SymInt& m);
/// Row k of the result is row order[k]. The batch axes broadcast.
Value reordered_rows(const Value& matrices, const Value& order);

/// The diagonal of LU's U, with its sign changed wherever rows were swapped.
Value determinant_factors(const Value& lu, const Value& pivots);

/// The gap between 1 and the next number, for a real or complex dtype that is not a half.
double epsilon_of(DType dtype);

Value conjugate(const Value& x);
/// The conjugate transpose.
Value adjoint(const Value& matrices);
Value matmul(const Value& left, const Value& right);
/// One matrix, of the dtype of `like`.
Value identity(const Value& like, const ir::SymInt& rows, const ir::SymInt& columns);
Value diagonal_of(const Value& matrices);
Value first_columns(const Value& matrices, const ir::SymInt& count);
Value first_rows(const Value& matrices, const ir::SymInt& count);
/// Vectors as matrices of one column, and of one row.
Value as_column(const Value& vectors);
Value as_row(const Value& vectors);

/// Makes the call raise unless `info` is 0. The problem may hold "{value}".
void check_info(const Value& info, std::string_view op, std::string_view problem);

/// The results of a method that iterates, without its info, which is checked in the name of `op`.
std::vector<Value> converged(Method method, const Value& matrices, std::string_view op);

}  // namespace frit::passes
