// Factorisations, solves and matrix norms. As in PyTorch, most matrices come out column-major.

#include "ir/ops/linalg/linalg.h"

#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/linalg/matrix_types.h"
#include "ir/ops/primitives/linalg.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"
#include "ir/ops/signatures.h"

namespace frit::ir {
namespace {

using prim::Method;
using Optional = std::optional<TensorType>;
using Types = std::vector<TensorType>;

/// What PyTorch gives for a result that was not asked for.
TensorType nothing(DType dtype) {
  return TensorType::contiguous(dtype, {0});
}

/// The first `count` results of a method.
template <Method method, std::size_t count>
Types factors(const TensorType& matrices) {
  require_matrices(matrices);
  if (method == Method::cholesky || method == Method::ldl ||
      (method >= Method::eigh && method <= Method::eigvals)) {
    require_square_shape(matrices);
  }
  Types results = prim::results_of(method, matrices);
  results.resize(count);
  for (TensorType& result : results) {
    result = result.rank() == matrices.rank() ? column_major(result.dtype, result.sizes) : result;
  }
  return results;
}

// Factorisations.

template <std::size_t count>
Types lu_factor(const TensorType& a, bool pivot) {
  if (!pivot) {
    fail(Error::Kind::unsupported, "LU without pivoting is not implemented");
  }
  return factors<Method::lu, count>(a);
}

void require_pivots(const TensorType& lu, const TensorType& pivots) {
  if (pivots.dtype != DType::i32) {
    fail(Error::Kind::dtype, "the pivots must be i32, as lu_factor gives them");
  }
  if (!std::ranges::equal(pivots.sizes, prim::results_of(Method::lu, lu)[1].sizes, guard_equal)) {
    fail(Error::Kind::shape, "each M x N matrix must have min(M, N) pivots");
  }
}

Types unpacked(const TensorType& lu) {
  const SymInt& m = lu.sizes.end()[-2];
  const SymInt& n = lu.sizes.back();
  return {for_each(lu, lu.dtype, {m, m}), for_each(lu, lu.dtype, {m, min(m, n)}),
          for_each(lu, lu.dtype, {min(m, n), n})};
}

Types lu(const TensorType& a, bool pivot) {
  return unpacked(lu_factor<1>(a, pivot).front());
}

Types lu_unpack(const TensorType& lu, const TensorType& pivots, bool unpack_data,
                bool unpack_pivots) {
  require_matrices(lu);
  Types results = unpacked(lu);
  if (unpack_pivots) {
    require_pivots(lu, pivots);
  } else {
    results[0] = nothing(lu.dtype);
  }
  if (!unpack_data) {
    results[1] = results[2] = nothing(lu.dtype);
  }
  return results;
}

Types qr(const TensorType& a, const std::string& mode) {
  require_choice("mode", mode, {"reduced", "complete", "r"});
  if (mode == "complete") {
    return factors<Method::qr_complete, 2>(a);
  }
  const Types results = factors<Method::qr, 2>(a);
  return {mode == "r" ? nothing(a.dtype) : results[0], results[1]};
}

void require_reflectors(const TensorType& input, const TensorType& tau) {
  require_matrices(input);
  require_same_dtype(input, tau);
  if (tau.rank() + 1 != input.rank() ||
      !std::ranges::equal(batch_sizes(input.sizes), std::span(tau.sizes).first(tau.rank() - 1),
                          guard_equal) ||
      guard_less(min(input.sizes.end()[-2], input.sizes.back()), tau.sizes.back())) {
    fail(Error::Kind::shape, "each M x N matrix must have at most min(M, N) factors in tau");
  }
}

TensorType householder_product(const TensorType& input, const TensorType& tau) {
  require_reflectors(input, tau);
  if (guard_less(input.sizes.end()[-2], input.sizes.back())) {
    fail(Error::Kind::shape, "the matrices must not have more columns than rows");
  }
  return column_major(input.dtype, input.sizes);
}

TensorType ormqr(const TensorType& input, const TensorType& tau, const TensorType& other,
                 bool left) {
  require_reflectors(input, tau);
  require_rank(other);
  require_same_dtype(input, other);
  if (!std::ranges::equal(batch_sizes(input.sizes), batch_sizes(other.sizes), guard_equal) ||
      !guard_equal(input.sizes.end()[-2], other.sizes.end()[left ? -2 : -1])) {
    fail(Error::Kind::shape, "Q cannot multiply the other matrices from the {}",
         left ? "left" : "right");
  }
  return column_major(input.dtype, other.sizes);
}

template <Method method, std::size_t count>
Types hermitian(const TensorType& input, const std::string& uplo) {
  require_choice("UPLO", uplo, {"L", "U", "l", "u"});
  return factors<method, count>(input);
}

Types svd(const TensorType& a, bool full_matrices) {
  return full_matrices ? factors<Method::svd_full, 3>(a) : factors<Method::svd, 3>(a);
}

Types polar(const TensorType& a) {
  require_matrices(a);
  const SymInt& n = a.sizes.back();
  if (guard_less(a.sizes.end()[-2], n)) {
    fail(Error::Kind::shape, "the matrices must not have more columns than rows");
  }
  return {TensorType::contiguous(a.dtype, a.sizes), for_each(a, a.dtype, {n, n})};
}

// Solves.

/// The sizes of X in A X = B or, from the right, in X A = B.
Shape solution_sizes(const TensorType& a, const TensorType& b, bool left) {
  require_square(a);
  require_rank(b);
  require_same_dtype(a, b);
  if (!guard_equal(a.sizes.back(), b.sizes.end()[left ? -2 : -1])) {
    fail(Error::Kind::shape, "the sizes do not fit the equation {} = B", left ? "A X" : "X A");
  }
  return joined(broadcast_shapes(batch_sizes(a.sizes), batch_sizes(b.sizes)),
                {b.sizes.end()[-2], b.sizes.back()});
}

TensorType solution(const TensorType& a, const TensorType& b, bool left) {
  const Shape sizes = solution_sizes(a, b, left);
  return left ? column_major(a.dtype, sizes) : TensorType::contiguous(a.dtype, sizes);
}

TensorType as_column(const TensorType& vectors) {
  return TensorType::contiguous(vectors.dtype, joined(vectors.sizes, {1}));
}

TensorType solve(const TensorType& a, const TensorType& b, bool left) {
  require_square(a);
  if (!is_vector_side(a.sizes, b.sizes)) {
    return solution(a, b, left);
  }
  if (!left) {
    fail(Error::Kind::shape, "with left=False, B must be matrices and not vectors");
  }
  Shape sizes = solution_sizes(a, as_column(b), left);
  sizes.pop_back();
  return column_major(a.dtype, sizes);
}

Types solve_ex(const TensorType& a, const TensorType& b, bool left) {
  return {solve(a, b, left), for_each(a, DType::i32)};
}

TensorType solve_triangular(const TensorType& a, const TensorType& b, bool /*upper*/, bool left) {
  return column_major(a.dtype, solution_sizes(a, b, left));
}

TensorType lu_solve(const TensorType& lu, const TensorType& pivots, const TensorType& b,
                    bool left) {
  TensorType result = solution(lu, b, left);
  require_pivots(lu, pivots);
  return result;
}

TensorType ldl_solve(const TensorType& ld, const TensorType& pivots, const TensorType& b) {
  TensorType result = solution(ld, b, true);
  if (!is_integer(pivots.dtype)) {
    fail(Error::Kind::dtype, "the pivots must be integers, got {}", name_of(pivots.dtype));
  }
  if (!std::ranges::equal(pivots.sizes, std::span(ld.sizes).first(ld.rank() - 1), guard_equal)) {
    fail(Error::Kind::shape, "each matrix must have a pivot for each row");
  }
  return result;
}

TensorType cholesky_solve(const TensorType& b, const TensorType& factor) {
  return solution(factor, b, true);
}

TensorType inv(const TensorType& a) {
  return solution(a, a, true);
}

Types inv_ex(const TensorType& a) {
  return solve_ex(a, a, true);
}

TensorType det(const TensorType& a) {
  require_square(a);
  return for_each(a, a.dtype);
}

Types slogdet(const TensorType& a) {
  return {det(a), for_each(a, real_dtype(a.dtype))};
}

TensorType tensorinv(const TensorType& input, std::int64_t ind) {
  if (ind <= 0 || ind > input.rank()) {
    fail(Error::Kind::argument, "ind must be from 1 to {}, got {}", input.rank(), ind);
  }
  const Shape first(input.sizes.begin(), input.sizes.begin() + ind);
  const Shape last(input.sizes.begin() + ind, input.sizes.end());
  require_square(TensorType::contiguous(input.dtype, {product(first), product(last)}));
  // It is a view of a column-major inverse.
  const std::int64_t rows = input.rank() - ind;
  return TensorType::dense(input.dtype, joined(last, first),
                           joined(axis_range(rows, input.rank()), axis_range(0, rows)));
}

TensorType tensorsolve(const TensorType& input, const TensorType& other,
                       const std::optional<Axes>& dims) {
  require_same_dtype(input, other);
  Shape sizes = sizes_along(input.sizes, with_axes_last(dims.value_or(Axes()), input.rank()));
  sizes.erase(sizes.begin(), sizes.begin() + std::min(other.rank(), input.rank()));
  require_square(TensorType::contiguous(input.dtype, {other.numel(), product(sizes)}));
  if (!guard_equal(input.numel(), other.numel() * other.numel())) {
    fail(Error::Kind::shape, "the input's first axes must have as many elements as the other");
  }
  return TensorType::contiguous(input.dtype, sizes);
}

// What comes from singular values.

/// The batch sizes, broadcast with those of the tolerances.
Shape tolerated_batch(const TensorType& input, const Optional& first, bool hermitian,
                      const Optional& second) {
  hermitian ? require_square(input) : require_matrices(input);
  Shape batch = batch_sizes(input.sizes);
  for (const Optional& tolerance : {first, second}) {
    if (tolerance && is_complex(tolerance->dtype)) {
      fail(Error::Kind::dtype, "a tolerance must be real");
    }
    batch = tolerance ? broadcast_shapes(batch, tolerance->sizes) : batch;
  }
  return batch;
}

TensorType pinv(const TensorType& input, const Optional& rtol, bool hermitian,
                const Optional& atol) {
  const Shape batch = tolerated_batch(input, rtol, hermitian, atol);
  return TensorType::contiguous(input.dtype,
                                joined(batch, {input.sizes.back(), input.sizes.end()[-2]}));
}

TensorType matrix_rank(const TensorType& input, const Optional& atol, bool hermitian,
                       const Optional& rtol) {
  return TensorType::contiguous(DType::i64, tolerated_batch(input, atol, hermitian, rtol));
}

Types lstsq(const TensorType& a, const TensorType& given, std::optional<double> /*rcond*/,
            const std::optional<std::string>& chosen) {
  const std::string driver = chosen.value_or("gelsy");
  require_choice("driver", driver, {"gels", "gelsy", "gelsd", "gelss"});
  require_matrices(a);
  require_same_dtype(a, given);
  const bool is_vector = is_vector_side(a.sizes, given.sizes);
  const TensorType b = is_vector ? as_column(given) : given;
  const SymInt& m = a.sizes.end()[-2];
  const SymInt& n = a.sizes.back();
  if (b.rank() != a.rank() || !guard_equal(m, b.sizes.end()[-2])) {
    fail(Error::Kind::shape, "the two sides must have the same number of axes, and of rows");
  }
  const Shape batch = broadcast_shapes(batch_sizes(a.sizes), batch_sizes(b.sizes));
  const DType real = real_dtype(a.dtype);
  const auto each = [&](DType dtype, const Shape& sizes) {
    return TensorType::contiguous(dtype, joined(batch, sizes));
  };
  return {
      is_vector ? each(a.dtype, {n}) : column_major(a.dtype, joined(batch, {n, b.sizes.back()})),
      driver != "gelsy" && guard_less(n, m) ? each(real, {b.sizes.back()}) : nothing(real),
      driver != "gels" ? for_each(a, DType::i64) : nothing(DType::i64),
      driver == "gelsd" || driver == "gelss" ? for_each(a, real, {min(m, n)}) : nothing(real)};
}

// Norms.

bool needs_singular_values(const Argument& ord) {
  if (const auto* name = std::get_if<std::string>(&ord)) {
    require_choice("a named order", *name, {"fro", "nuc"});
    return *name == "nuc";
  }
  const double size = std::fabs(std::get<double>(ord));
  if (size != 1 && size != 2 && !std::isinf(size)) {
    fail(Error::Kind::argument, "a matrix has no norm of order {}", std::get<double>(ord));
  }
  return size == 2;
}

TensorType vector_norm(const TensorType& input, double ord, const std::optional<Axes>& dim,
                       bool keepdim, std::optional<DType> dtype) {
  const auto call = make_call<TensorType>("vector_norm", input, ord, dim, keepdim, dtype);
  return call.op->rule(call).types.front();
}

TensorType matrix_norm(const TensorType& input, const Argument& ord, const Axes& dim, bool keepdim,
                       std::optional<DType> dtype) {
  require_rank(input);
  if (dim.size() != 2) {
    fail(Error::Kind::argument, "a matrix norm is over two axes, got {}", dim.size());
  }
  if (needs_singular_values(ord)) {
    require_matrices(TensorType::contiguous(dtype.value_or(input.dtype), input.sizes));
  }
  return vector_norm(input, 2, dim, keepdim, dtype);
}

TensorType norm(const TensorType& input, const Argument& ord, const std::optional<Axes>& dim,
                bool keepdim, std::optional<DType> dtype) {
  const std::int64_t axes = dim ? std::ssize(*dim) : input.rank();
  const bool has_order = !std::holds_alternative<None>(ord);
  if ((dim || has_order) && axes != 1 && axes != 2) {
    fail(Error::Kind::shape, "a norm is over one axis or two, got {}", axes);
  }
  if (std::holds_alternative<std::string>(ord) || (has_order && axes == 2)) {
    return matrix_norm(input, ord, dim.value_or(Axes{0, 1}), keepdim, dtype);
  }
  return vector_norm(input, has_order ? std::get<double>(ord) : 2, dim, keepdim, dtype);
}

TensorType cond(const TensorType& input, const Argument& p) {
  const bool is_spectral = std::holds_alternative<None>(p) ||
                           (needs_singular_values(p) && std::holds_alternative<double>(p));
  is_spectral ? require_matrices(input) : require_square(input);
  return for_each(input, real_dtype(input.dtype));
}

// Functions of matrices.

TensorType matrix_exp(const TensorType& input) {
  require_square_shape(input);
  require_floating_or_complex(input.dtype);
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType matrix_sqrth(const TensorType& input) {
  require_square(input);
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType matrix_power(const TensorType& input, std::int64_t n) {
  n < 0 ? require_square(input) : require_square_shape(input);
  if (input.dtype == DType::boolean && n > 1) {
    fail(Error::Kind::dtype, "bool is not accepted: cast it to a numeric dtype");
  }
  return n == -1 ? inv(input) : TensorType::contiguous(input.dtype, input.sizes);
}

}  // namespace

Shape batch_sizes(const Shape& matrices) {
  return {matrices.begin(), matrices.end() - 2};
}

bool is_vector_side(const Shape& matrices, const Shape& right) {
  return right.size() == 1 ||
         std::ranges::equal(std::span(matrices).first(matrices.size() - 1), right, guard_equal);
}

Axes with_axes_last(const Axes& dims, std::int64_t rank) {
  const Axes last = wrap_axes(dims, rank);
  Axes order = axis_range(0, rank);
  std::erase_if(order, [&](std::int64_t axis) { return std::ranges::count(last, axis) > 0; });
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

std::vector<OpRow> linalg_rows() {
  const std::string of_norm = "bool keepdim=False, *, dtype? dtype=None) -> Tensor";
  constexpr OpTraits raises{.may_raise = true};
  return {
      {"linalg_cholesky(Tensor input, *, bool upper=False) -> Tensor",
       rule<factors<Method::cholesky, 1>>, raises},
      {"linalg_cholesky_ex(Tensor input, *, bool upper=False, bool check_errors=False)"
       " -> (Tensor L, Tensor info)",
       rule<factors<Method::cholesky, 2>>, raises},
      {"linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
       rule<lu_factor<2>>, raises},
      {"linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False)"
       " -> (Tensor LU, Tensor pivots, Tensor info)",
       rule<lu_factor<3>>, raises},
      {"linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)", rule<lu>},
      {"lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, "
       "bool unpack_pivots=True) -> (Tensor P, Tensor L, Tensor U)",
       rule<lu_unpack>, raises},
      {"linalg_ldl_factor(Tensor input, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)",
       rule<factors<Method::ldl, 2>>, raises},
      {"linalg_ldl_factor_ex(Tensor input, *, bool hermitian=False, bool check_errors=False)"
       " -> (Tensor LD, Tensor pivots, Tensor info)",
       rule<factors<Method::ldl, 3>>, raises},
      {"linalg_qr(Tensor A, str mode='reduced') -> (Tensor Q, Tensor R)", rule<qr>},
      {"geqrf(Tensor input) -> (Tensor a, Tensor tau)", rule<factors<Method::geqrf, 2>>},
      {"linalg_householder_product(Tensor input, Tensor tau) -> Tensor", rule<householder_product>},
      {"ormqr(Tensor input, Tensor input2, Tensor input3, bool left=True, bool transpose=False)"
       " -> Tensor",
       rule<ormqr>},
      {"linalg_eigh(Tensor input, str UPLO='L') -> (Tensor eigenvalues, Tensor eigenvectors)",
       rule<hermitian<Method::eigh, 2>>, raises},
      {"linalg_eigvalsh(Tensor input, str UPLO='L') -> Tensor",
       rule<hermitian<Method::eigvalsh, 1>>, raises},
      {"linalg_eig(Tensor input) -> (Tensor eigenvalues, Tensor eigenvectors)",
       rule<factors<Method::eig, 2>>, raises},
      {"linalg_eigvals(Tensor input) -> Tensor", rule<factors<Method::eigvals, 1>>, raises},
      {"linalg_svd(Tensor A, bool full_matrices=True) -> (Tensor U, Tensor S, Tensor Vh)",
       rule<svd>, raises},
      {"linalg_svdvals(Tensor A) -> Tensor", rule<factors<Method::svdvals, 1>>, raises},
      {"linalg_polar(Tensor A) -> (Tensor U, Tensor H)", rule<polar>, raises},

      {"linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor", rule<solve>, raises},
      {"linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False)"
       " -> (Tensor result, Tensor info)",
       rule<solve_ex>, raises},
      {"linalg_solve_triangular(Tensor input, Tensor B, *, bool upper, bool left=True, "
       "bool unitriangular=False) -> Tensor",
       rule<solve_triangular>},
      {"linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False)"
       " -> Tensor",
       rule<lu_solve>, raises},
      {"linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor",
       rule<ldl_solve>, raises},
      {"cholesky_solve(Tensor input, Tensor input2, bool upper=False) -> Tensor",
       rule<cholesky_solve>},
      {"cholesky_inverse(Tensor input, bool upper=False) -> Tensor", rule<inv>, raises},
      {"linalg_inv(Tensor A) -> Tensor", rule<inv>, raises},
      {"linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
       rule<inv_ex>, raises},
      {"linalg_det(Tensor A) -> Tensor", rule<det>},
      {"linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)", rule<slogdet>},
      {"logdet(Tensor input) -> Tensor", rule<det>},
      {"linalg_tensorinv(Tensor input, int ind=2) -> Tensor", rule<tensorinv>, raises},
      {"linalg_tensorsolve(Tensor input, Tensor other, axis[]? dims=None) -> Tensor",
       rule<tensorsolve>, raises},

      {"linalg_pinv(Tensor input, Operand? rtol=None, bool hermitian=False, *, "
       "Operand? atol=None) -> Tensor",
       rule<pinv>, raises},
      {"linalg_matrix_rank(Tensor input, Operand? atol=None, bool hermitian=False, *, "
       "Operand? rtol=None) -> Tensor",
       rule<matrix_rank>, raises},
      {"linalg_lstsq(Tensor input, Tensor b, float? rcond=None, *, str? driver=None)"
       " -> (Tensor solution, Tensor residuals, Tensor rank, Tensor singular_values)",
       rule<lstsq>, raises},

      {"linalg_norm(Tensor input, float? ord=None, axis[]? dim=None, " + of_norm, rule<norm>},
      {"linalg_norm.named(Tensor input, str ord, axis[]? dim=None, " + of_norm, rule<norm>},
      {"linalg_matrix_norm(Tensor input, float ord, axis[] dim=[-2, -1], " + of_norm,
       rule<matrix_norm>},
      {"linalg_matrix_norm.named(Tensor input, str ord='fro', axis[] dim=[-2, -1], " + of_norm,
       rule<matrix_norm>},
      {"linalg_cond(Tensor input, float? p=None) -> Tensor", rule<cond>},
      {"linalg_cond.named(Tensor input, str p) -> Tensor", rule<cond>},

      {"linalg_matrix_exp(Tensor input) -> Tensor", rule<matrix_exp>},
      {"linalg_matrix_sqrth(Tensor input) -> Tensor", rule<matrix_sqrth>, raises},
      {"linalg_matrix_power(Tensor input, int n) -> Tensor", rule<matrix_power>, raises},
  };
}

}  // namespace frit::ir
