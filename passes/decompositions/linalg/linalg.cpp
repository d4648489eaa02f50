// Factorisations, solves and determinants.

#include "ir/ops/linalg/linalg.h"

#include "ir/base/dtypes.h"
#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Shape;
using ir::SymInt;
using Values = std::vector<Value>;

constexpr std::string_view singular =
    "the input matrix is singular: diagonal element {value} of its LU factorisation is zero";

std::string_view name_in(const Context& context) {
  return context.given.op->name;
}

/// A result that was not asked for.
Value nothing(const Value& like) {
  return like.builder().full({0}, 0, like.dtype());
}

// Factorisations.

Values cholesky_ex(const Context& context, const Value& a, bool upper, bool check_errors) {
  const Values results = apply_method(Method::cholesky, upper ? adjoint(a) : a);
  if (check_errors) {
    check_info(results[1], name_in(context),
               "the input is not positive-definite (the leading minor of order {value} is not)");
  }
  return {upper ? adjoint(results[0]) : results[0], results[1]};
}

Value cholesky(const Context& context, const Value& a, bool upper) {
  return cholesky_ex(context, a, upper, true).front();
}

Values lu_factor_ex(const Context& context, const Value& a, bool /*pivot*/, bool check_errors) {
  Values results = apply_method(Method::lu, a);
  if (check_errors) {
    check_info(results[2], name_in(context), singular);
  }
  return results;
}

Values lu_factor(const Context& context, const Value& a) {
  const Values results = lu_factor_ex(context, a, true, true);
  return {results[0], results[1]};
}

Values checked_row_orders(const Context& context, const Value& pivots, const SymInt& m) {
  call("require", (pivots >= 1) & (pivots <= m),
       fmt::format("{}: the pivots must be from 1 to the number of rows", name_in(context)));
  return row_orders(pivots, m);
}

Value permutation_matrix(const Value& order, DType dtype) {
  return cast(as_column(order.builder().iota(order.size(-1))) == as_row(order), dtype);
}

Values lower_and_upper(const Value& lu) {
  const SymInt k = ir::min(lu.size(-2), lu.size(-1));
  return {call("tril", first_columns(lu, k), -1) + identity(lu, lu.size(-2), k),
          call("triu", first_rows(lu, k))};
}

Values lu(const Value& a) {
  const Values results = apply_method(Method::lu, a);
  const Values factors = lower_and_upper(results[0]);
  return {permutation_matrix(row_orders(results[1], a.size(-2))[0], a.dtype()), factors[0],
          factors[1]};
}

Values lu_unpack(const Context& context, const Value& lu, const Value& pivots, bool unpack_data,
                 bool unpack_pivots) {
  const Values factors = unpack_data ? lower_and_upper(lu) : Values(2, nothing(lu));
  return {unpack_pivots
              ? permutation_matrix(checked_row_orders(context, pivots, lu.size(-2))[0], lu.dtype())
              : nothing(lu),
          factors[0], factors[1]};
}

Values ldl_factor_ex(const Context& context, const Value& a, bool hermitian, bool check_errors) {
  Values results = apply_method(hermitian ? Method::ldl_hermitian : Method::ldl, a);
  if (check_errors) {
    check_info(results[2], name_in(context),
               "the input matrix is singular: diagonal element {value} of D is zero");
  }
  return results;
}

Values ldl_factor(const Context& context, const Value& a, bool hermitian) {
  const Values results = ldl_factor_ex(context, a, hermitian, true);
  return {results[0], results[1]};
}

Values qr(const Value& a, const std::string& mode) {
  const Values factors = apply_method(mode == "complete" ? Method::qr_complete : Method::qr, a);
  return {mode == "r" ? nothing(a) : factors[0], factors[1]};
}

Values geqrf(const Value& a) {
  return apply_method(Method::geqrf, a);
}

/// A product of Householder reflections, as I - V W. W is T V^H, for the T of the compact WY form.
struct Reflections {
  Value v;
  Value w;
};

Reflections reflections_of(const Value& input, const Value& tau) {
  const SymInt& count = tau.size(-1);
  const Value v =
      call("tril", first_columns(input, count), -1) + identity(input, input.size(-2), count);
  const Value scaled = as_column(tau) * adjoint(v);
  return {v, solve_triangular(matmul(scaled, v), Triangle::unit_upper, scaled)};
}

Value householder_product(const Value& input, const Value& tau) {
  const auto [v, w] = reflections_of(input, tau);
  return identity(input, input.size(-2), input.size(-1)) -
         matmul(v, first_columns(w, input.size(-1)));
}

Value ormqr(const Value& input, const Value& tau, const Value& other, bool left, bool transpose) {
  const auto [v, w] = reflections_of(input, tau);
  const Value first = transpose ? adjoint(w) : v;
  const Value second = transpose ? adjoint(v) : w;
  return other -
         (left ? matmul(first, matmul(second, other)) : matmul(matmul(other, first), second));
}

template <Method method>
Values hermitian(const Context& context, const Value& a, const std::string& uplo) {
  return converged(method, uplo == "U" || uplo == "u" ? adjoint(a) : a, name_in(context));
}

template <Method method>
Values iterated(const Context& context, const Value& a) {
  return converged(method, a, name_in(context));
}

Values svd(const Context& context, const Value& a, bool full_matrices) {
  return converged(full_matrices ? Method::svd_full : Method::svd, a, name_in(context));
}

/// V diag(values) V^H, which is made exactly Hermitian.
Value with_eigenvalues(const Value& vectors, const Value& values) {
  const Value product = matmul(vectors * as_row(values), adjoint(vectors));
  return (product + adjoint(product)) * 0.5;
}

Values polar(const Context& context, const Value& a) {
  const Values factors = svd(context, a, false);
  return {matmul(factors[0], factors[2]), with_eigenvalues(adjoint(factors[2]), factors[1])};
}

// Solves. From the right, X A = B is A^T X^T = B^T.

Values solve_matrices(const Context& context, const Value& a, const Value& b, bool left,
                      bool check_errors) {
  const auto [x, info] = solve_general(a, left ? b : transposed(b), !left);
  if (check_errors) {
    check_info(info, name_in(context), singular);
  }
  return {left ? x : transposed(x), info};
}

Values solve_ex(const Context& context, const Value& a, const Value& b, bool left,
                bool check_errors) {
  const Value right = ir::is_vector_side(a.sizes(), b.sizes()) ? as_column(b) : b;
  const Values results = solve_matrices(context, a, right, left, check_errors);
  return {reshape(results[0], context.result().sizes), results[1]};
}

Value solve(const Context& context, const Value& a, const Value& b, bool left) {
  return solve_ex(context, a, b, left, true).front();
}

Values inv_ex(const Context& context, const Value& a, bool check_errors) {
  return solve_matrices(context, a, identity(a, a.size(-1), a.size(-1)), true, check_errors);
}

Value inv(const Context& context, const Value& a) {
  return inv_ex(context, a, true).front();
}

Value substitute(const Value& a, const Value& b, bool upper, bool left, bool unitriangular) {
  if (!left) {
    return transposed(substitute(transposed(a), transposed(b), !upper, true, unitriangular));
  }
  return solve_triangular(a, triangle_of(upper, unitriangular), b);
}

Value lu_solve(const Context& context, const Value& lu, const Value& pivots, const Value& b,
               bool left, bool is_adjoint) {
  if (!left) {
    return adjoint(lu_solve(context, lu, pivots, adjoint(b), true, !is_adjoint));
  }
  const Values orders = checked_row_orders(context, pivots, lu.size(-1));
  if (is_adjoint) {
    const Value half = solve_triangular(adjoint(lu), Triangle::lower, b);
    return reordered_rows(solve_triangular(adjoint(lu), Triangle::unit_upper, half), orders[1]);
  }
  const Value half = solve_triangular(lu, Triangle::unit_lower, reordered_rows(b, orders[0]));
  return solve_triangular(lu, Triangle::upper, half);
}

Value ldl_solve(const Context& context, const Value& ld, const Value& pivots, const Value& b,
                bool hermitian) {
  const Shape batch = ir::batch_sizes(context.result().sizes);
  const Values blocks{with_batch(ld, batch), with_batch(as_column(cast(pivots, ld.dtype())), batch),
                      with_batch(b, batch)};
  const Values results = apply_method(hermitian ? Method::ldl_solve_hermitian : Method::ldl_solve,
                                      call("cat", blocks, -1));
  check_info(results[1], name_in(context), "the pivots are not any that ldl_factor gives");
  return results[0];
}

Value cholesky_solve(const Value& b, const Value& factor, bool upper) {
  const Value lower = upper ? adjoint(factor) : factor;
  return solve_triangular(adjoint(lower), Triangle::upper,
                          solve_triangular(lower, Triangle::lower, b));
}

/// As a product with its own adjoint, the result is exactly Hermitian.
Value cholesky_inverse(const Value& factor, bool upper) {
  call("require", diagonal_of(factor) != 0,
       "cholesky_inverse: the input matrix is singular: its diagonal has a zero");
  const Value half = solve_triangular(upper ? adjoint(factor) : factor, Triangle::lower,
                                      identity(factor, factor.size(-1), factor.size(-1)));
  return matmul(adjoint(half), half);
}

Value tensorinv(const Context& context, const Value& input, std::int64_t ind) {
  const SymInt order = ir::product(std::span(input.sizes()).first(ind));
  return reshape(inv(context, reshape(input, {order, order})), context.result().sizes);
}

Value tensorsolve(const Context& context, const Value& input, const Value& other,
                  const std::optional<ir::Axes>& dims) {
  const SymInt order = other.type().numel();
  const Value moved = permute(input, ir::with_axes_last(dims.value_or(ir::Axes()), input.rank()));
  const Values results = solve_matrices(context, reshape(moved, {order, order}),
                                        reshape(other, {order, 1}), true, true);
  return reshape(results[0], context.result().sizes);
}

// Determinants.

Value factors_of_determinant(const Value& a) {
  const Values results = apply_method(Method::lu, a);
  return determinant_factors(results[0], results[1]);
}

/// Adding 0 keeps a singular matrix from having a determinant of -0.
Value det(const Value& a) {
  return call("prod", factors_of_determinant(a), -1) + 0;
}

Values slogdet(const Value& a) {
  const Value factors = factors_of_determinant(a);
  return {call("prod", call("sgn", factors), -1) + 0, sum(log(abs(factors)), {-1})};
}

Value logdet(const Value& a) {
  const Values results = call_many("linalg_slogdet", a);
  if (ir::is_complex(a.dtype())) {
    return call("complex", results[1], call("angle", results[0]));
  }
  return where(results[0] < 0, std::numeric_limits<double>::quiet_NaN(), results[1]);
}

// Functions of matrices.

Value matrix_exp(const Value& a) {
  return apply_method(Method::exp, a).front();
}

/// As in PyTorch, a negative eigenvalue counts as 0.
Value matrix_sqrth(const Context& context, const Value& a) {
  const Values factors = converged(Method::eigh, a, name_in(context));
  return with_eigenvalues(factors[1], sqrt(maximum(factors[0], 0)));
}

Value matrix_power(const Context& context, const Value& a, std::int64_t n) {
  Value square = n < 0 ? inv(context, a) : a;
  std::optional<Value> power;
  for (auto rest = n < 0 ? -static_cast<std::uint64_t>(n) : n; rest > 0; rest /= 2) {
    if (rest % 2 == 1) {
      power = power ? matmul(*power, square) : square;
    }
    square = rest > 1 ? matmul(square, square) : square;
  }
  return power ? *power : broadcast_to(identity(a, a.size(-1), a.size(-1)), a.sizes());
}

}  // namespace

std::vector<Decomposition> linalg_decompositions() {
  return {
      {"linalg_cholesky", decomposition<cholesky>},
      {"linalg_cholesky_ex", decomposition<cholesky_ex>},
      {"linalg_lu_factor", decomposition<lu_factor>},
      {"linalg_lu_factor_ex", decomposition<lu_factor_ex>},
      {"linalg_lu", decomposition<lu>},
      {"lu_unpack", decomposition<lu_unpack>},
      {"linalg_ldl_factor", decomposition<ldl_factor>},
      {"linalg_ldl_factor_ex", decomposition<ldl_factor_ex>},
      {"linalg_qr", decomposition<qr>},
      {"geqrf", decomposition<geqrf>},
      {"linalg_householder_product", decomposition<householder_product>},
      {"ormqr", decomposition<ormqr>},
      {"linalg_eigh", decomposition<hermitian<Method::eigh>>},
      {"linalg_eigvalsh", decomposition<hermitian<Method::eigvalsh>>},
      {"linalg_eig", decomposition<iterated<Method::eig>>},
      {"linalg_eigvals", decomposition<iterated<Method::eigvals>>},
      {"linalg_svd", decomposition<svd>},
      {"linalg_svdvals", decomposition<iterated<Method::svdvals>>},
      {"linalg_polar", decomposition<polar>},
      {"linalg_solve", decomposition<solve>},
      {"linalg_solve_ex", decomposition<solve_ex>},
      {"linalg_solve_triangular", decomposition<substitute>},
      {"linalg_lu_solve", decomposition<lu_solve>},
      {"linalg_ldl_solve", decomposition<ldl_solve>},
      {"cholesky_solve", decomposition<cholesky_solve>},
      {"cholesky_inverse", decomposition<cholesky_inverse>},
      {"linalg_inv", decomposition<inv>},
      {"linalg_inv_ex", decomposition<inv_ex>},
      {"linalg_tensorinv", decomposition<tensorinv>},
      {"linalg_tensorsolve", decomposition<tensorsolve>},
      {"linalg_det", decomposition<det>},
      {"linalg_slogdet", decomposition<slogdet>},
      {"logdet", decomposition<logdet>},
      {"linalg_matrix_exp", decomposition<matrix_exp>},
      {"linalg_matrix_sqrth", decomposition<matrix_sqrth>},
      {"linalg_matrix_power", decomposition<matrix_power>},
  };
}

}  // namespace frit::passes
