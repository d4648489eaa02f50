// The formulas are written for whole values, real or complex. Where a factorisation leaves a sign
// or a phase free, they fix it as PyTorch's do.

#include "passes/transforms/linalg_rules.h"

#include "ir/base/dtypes.h"
#include "ir/ops/linalg/linalg.h"
#include "passes/decompositions/linalg/matrices.h"

namespace frit::passes {
namespace {

using ir::Shape;
using ir::SymInt;

Value hermitian_part(const Value& a) {
  return (a + adjoint(a)) * 0.5;
}

/// i times the imaginary part of a complex value.
Value imaginary(const Value& z) {
  return (z - conj(z)) * 0.5;
}

Value real(const Value& z) {
  return parts_of(z).front();
}

Value is_diagonal(const Value& square) {
  const Value index = square.builder().iota(square.size(-1));
  return as_column(index) == index;
}

/// Divides element [i, j] by values[j] - values[i], and clears the diagonal.
Value over_gaps(const Value& square, const Value& values) {
  const Value is_own = is_diagonal(square);
  return where(is_own, 0, square / where(is_own, 1, as_row(values) - as_column(values)));
}

/// X such that X a = b, for an upper triangle.
Value divided_by_upper(const Value& b, const Value& a) {
  return transposed(solve_triangular(transposed(a), Triangle::lower, transposed(b)));
}

/// Three factors, in the cheaper order.
Value chain(const Value& first, const Value& second, const Value& third) {
  return call("einsum", "...ij,...jk,...kl->...il", ValueList{first, second, third});
}

/// With one term in each sum, it is an outer product, which fuses with its readers.
Value product(const Value& left, const Value& right) {
  return ir::known_equal(left.size(-1), 1) ? left * right : matmul(left, right);
}

/// The whole tangent of `count` values from `first` on, if any of these parts has one.
Tangent whole(const Tangents& tangents, const ValueList& values, std::size_t first,
              std::size_t count) {
  const Tangents own(tangents.begin() + first, tangents.begin() + first + count);
  if (present(own).empty()) {
    return std::nullopt;
  }
  return from_parts(or_zeros(own, part_of(values, first, count)));
}

Tangents in_parts(const ValueList& tangents) {
  Tangents parts;
  for (const Value& tangent : tangents) {
    std::ranges::copy(parts_of(tangent), std::back_inserter(parts));
  }
  return parts;
}

// Factorisations. Each of these takes the factors and the matrix's tangent, and gives the tangents
// of the factors.

ValueList cholesky_jvp(const ValueList& factors, const Value& da) {
  const Value& l = factors[0];
  const Value half = solve_triangular(l, Triangle::lower, da);
  const Value inner = adjoint(solve_triangular(l, Triangle::lower, adjoint(half)));
  return {matmul(l, where(is_diagonal(l), inner * 0.5, call("tril", hermitian_part(inner))))};
}

/// L and U are extended with ones to be square.
ValueList lu_jvp(const ValueList& factors, const Value& da) {
  const Value& lu = factors[0];
  const SymInt& m = lu.size(-2);
  const SymInt& n = lu.size(-1);
  const Value l = call("tril", call("pad", lu, Shape{0, m - n}), -1) + identity(lu, m, m);
  const Value is_added = as_column(lu.builder().iota(n)) >= m;
  const Value u =
      where(is_added, identity(lu, n, n), call("triu", call("pad", lu, Shape{0, 0, 0, n - m})));
  const Value swapped = reordered_rows(da, row_orders(factors[1], m)[0]);
  const Value inner = divided_by_upper(solve_triangular(l, Triangle::unit_lower, swapped), u);
  return {matmul(l, call("tril", inner, -1)) + matmul(call("triu", inner), u)};
}

ValueList qr_jvp(const ValueList& factors, const Value& da) {
  const Value& q = factors[0];
  const Value& r = factors[1];
  const SymInt& k = q.size(-1);
  if (ir::guard_less(r.size(-1), k)) {
    fail(Error::Kind::unsupported,
         "linalg_qr: the complete factors of a tall matrix have no derivative; use mode 'reduced'");
  }
  const Value scaled = divided_by_upper(first_columns(da, k), first_columns(r, k));
  const Value inner = matmul(adjoint(q), scaled);
  const Value below = call("tril", inner, -1);
  // Q^H dQ, which is skew-Hermitian.
  Value turn = below - adjoint(below);
  if (ir::is_complex(q.dtype())) {
    turn = where(is_diagonal(inner), imaginary(inner), turn);
  }
  return {scaled + matmul(q, turn - inner), call("triu", matmul(adjoint(q), da) - matmul(turn, r))};
}

ValueList geqrf_jvp(const ValueList& /*factors*/, const Value& /*da*/) {
  fail(Error::Kind::unsupported, "geqrf: the op has no derivative; use linalg_qr");
}

ValueList ldl_jvp(const ValueList& /*factors*/, const Value& /*da*/) {
  fail(Error::Kind::unsupported, "ldl_factor and ldl_solve have no derivative; use linalg_solve");
}

ValueList eigh_jvp(const ValueList& factors, const Value& da) {
  const Value& vectors = factors[1];
  const Value inner = matmul(adjoint(vectors), matmul(hermitian_part(da), vectors));
  return {real(diagonal_of(inner)), matmul(vectors, over_gaps(inner, factors[0]))};
}

ValueList eig_jvp(const ValueList& factors, const Value& da) {
  const Value& vectors = factors[1];
  const Value inner = solve_general(vectors, matmul(cast(da, vectors.dtype()), vectors)).x;
  const Value moved = matmul(vectors, over_gaps(inner, factors[0]));
  // Each vector keeps its length.
  return {diagonal_of(inner), moved - vectors * sum(real_product(vectors, moved), {-2}, keep_dims)};
}

/// The columns that complete U or V are not unique, and are taken for constants.
ValueList svd_jvp(const ValueList& factors, const Value& da) {
  const Value& values = factors[1];
  const SymInt& k = values.size(-1);
  const Value u = first_columns(factors[0], k);
  const Value v = adjoint(first_rows(factors[2], k));
  const auto turned = [&](const Value& own, const Value& image, const Value& full) {
    const Value inner = matmul(adjoint(own), image);
    Value turn = over_gaps(hermitian_part(inner * as_row(values)) * 2, values * values);
    if (ir::is_complex(inner.dtype())) {
      turn = where(is_diagonal(inner), imaginary(inner) / as_row(values * 2), turn);
    }
    Value tangent = matmul(own, turn);
    if (ir::guard_less(k, own.size(-2))) {
      tangent = tangent + (image - matmul(own, inner)) / as_row(values);
    }
    return call("pad", tangent, Shape{0, full.size(-1) - k});
  };
  const Value image = matmul(da, v);
  return {turned(u, image, factors[0]), sum(real_product(u, image), {-2}),
          adjoint(turned(v, matmul(adjoint(da), u), transposed(factors[2])))};
}

template <Method... methods>
bool uses(const ir::Call<ir::TensorType>& call) {
  const Method method = prim::method_named(ir::as<prim::Linalg>(call).method);
  return ((method == methods) || ...);
}

template <Method... methods>
Derivative factorisation(ValueList (*jvp)(const ValueList& factors, const Value& da)) {
  const auto rule = [jvp](const Point& at, const Tangents& tangents) {
    const auto [parts, method] = ir::as<prim::Linalg>(at.call);
    const ValueList factors =
        whole_results(prim::method_named(method), from_parts(parts), at.results);
    return in_parts(jvp(factors, whole(tangents, parts, 0, parts.size()).value()));
  };
  return by_jvp("prim.linalg", rule).when(uses<methods...>);
}

/// The derivative of eigenvalues or singular values needs their vectors.
template <Method method>
ValueList with_vectors(const ir::Call<Value>& call) {
  const ValueList factors = apply_method(method, from_parts(call.operands));
  return joined(parts_of(factors[method == Method::svd ? 1 : 0]), ValueList{factors.back()});
}

/// The top right block of exp([[A, E], [0, A]]) is the derivative of exp at A in the direction E.
Tangents exp_along(const Value& a, const Value& direction) {
  const SymInt& n = a.size(-1);
  const ValueList rows{call("cat", ValueList{a, direction}, -1), call("pad", a, Shape{n, 0})};
  const Value both = apply_method(Method::exp, call("cat", rows, -2)).front();
  return in_parts({call("narrow", first_rows(both, n), -1, n, n)});
}

Tangents exp_jvp(const Point& at, const Tangents& tangents) {
  const ValueList& parts = at.call.operands;
  return exp_along(from_parts(parts), whole(tangents, parts, 0, parts.size()).value());
}

Tangents exp_vjp(const Point& at, const Tangents& given) {
  return exp_along(adjoint(from_parts(at.call.operands)),
                   whole(given, at.results, 0, at.results.size()).value());
}

// Solves.

/// A call of prim.solve, for other right sides.
class System {
 public:
  explicit System(const prim::Solve<Value>& call) : call_(call), matrix_(from_parts(call.matrix)) {}

  [[nodiscard]] std::size_t parts() const { return call_.matrix.size(); }

  [[nodiscard]] Solution solve(const Value& b) const {
    if (!call_.is_triangular) {
      return solve_general(matrix_, b, call_.is_transposed);
    }
    return {solve_triangular(matrix_, triangle(call_.is_upper), b), b};
  }

  [[nodiscard]] Value solve_adjoint(const Value& b) const {
    if (!call_.is_triangular) {
      return conj(solve_general(matrix_, conj(b), !call_.is_transposed).x);
    }
    return solve_triangular(adjoint(matrix_), triangle(!call_.is_upper), b);
  }

  /// What the solve would read of another matrix. This map is its own transpose.
  [[nodiscard]] Value seen(const Value& a) const {
    if (!call_.is_triangular) {
      return call_.is_transposed ? transposed(a) : a;
    }
    const int skipped = call_.has_unit_diagonal ? 1 : 0;
    return call_.is_upper ? call("triu", a, skipped) : call("tril", a, -skipped);
  }

 private:
  [[nodiscard]] Triangle triangle(bool is_upper) const {
    return triangle_of(is_upper, call_.has_unit_diagonal);
  }

  prim::Solve<Value> call_;
  Value matrix_;
};

Tangents solve_jvp(const Point& at, const Tangents& tangents) {
  const System system(ir::as<prim::Solve>(at.call));
  const std::size_t parts = system.parts();
  Tangent right = whole(tangents, at.call.operands, parts, parts);
  if (const Tangent da = whole(tangents, at.call.operands, 0, parts)) {
    right = plus(right, -matmul(system.seen(*da), from_parts(part_of(at.results, 0, parts))));
  }
  return in_parts({system.solve(right.value()).x});
}

Tangents solve_vjp(const Point& at, const Tangents& given) {
  const System system(ir::as<prim::Solve>(at.call));
  const std::size_t parts = system.parts();
  const Value of_right = system.solve_adjoint(whole(given, at.results, 0, parts).value());
  const Value x = from_parts(part_of(at.results, 0, parts));
  return in_parts({system.seen(product(-of_right, adjoint(x))), of_right});
}

/// Right sides that share a matrix are solved together.
BatchedList batch_solve(const Batch& batch, const ir::Call<Batched>& call) {
  const auto given = ir::as<prim::Solve>(call);
  if (std::ranges::any_of(given.matrix, &Batched::is_batched)) {
    return over_leading_axes(batch, call);
  }
  const System system(ir::as<prim::Solve>(call.map(std::mem_fn(&Batched::value))));
  ValueList right;
  for (const Batched& part : given.right) {
    right.push_back(batch.spread(part));
  }
  const auto [x, info] = system.solve(from_parts(right));
  BatchedList results = all_batched(parts_of(x));
  if (!given.is_triangular) {
    results.push_back({info});
  }
  return results;
}

// Ops whose decompositions have derivatives that are slow, or undefined where the op's is not.

/// The cofactors are det(A) A^-T. Where A is singular, they are the limit of that, so each zero on
/// the diagonal of U is first moved by a rounding error.
Tangents det_jvp(const Point& at, const Tangents& tangents) {
  const Value& a = at.operand();
  const SymInt& n = a.size(-1);
  const ValueList factors = apply_method(Method::lu, a);
  const Value scale = sum(abs(factors[0]), {-2, -1}, keep_dims);
  const Value nudge = where(scale > 0, scale, 1) * epsilon_of(a.dtype());
  const Value lu = factors[0] + where(is_diagonal(a) & (factors[0] == 0), nudge, 0);
  const Value swaps = reordered_rows(identity(a, n, n), row_orders(factors[1], n)[0]);
  const Value inverse =
      solve_triangular(lu, Triangle::upper, solve_triangular(lu, Triangle::unit_lower, swaps));
  return {call("prod", determinant_factors(lu, factors[1]), -1) *
          sum(transposed(inverse) * tangents[0].value(), {-2, -1})};
}

/// The logarithm of the determinant changes by the trace of A^-1 dA.
Tangents slogdet_jvp(const Point& at, const Tangents& tangents) {
  const Value& a = at.operand();
  const Value inverse = solve_general(a, identity(a, a.size(-1), a.size(-1)), true).x;
  const Value change = sum(inverse * tangents[0].value(), {-2, -1});
  return {ir::is_complex(change.dtype()) ? Tangent(at.result() * imaginary(change)) : std::nullopt,
          real(change)};
}

/// Golub and Pereyra's formula, which holds wherever the rank is constant.
Tangents pinv_jvp(const Point& at, const Tangents& tangents) {
  if (!tangents[0]) {
    return {};
  }
  const Value& a = at.operand();
  const Value& x = at.result();
  const Value& da = *tangents[0];
  const Value left = chain(x, adjoint(x), adjoint(da));
  const Value right = chain(adjoint(da), adjoint(x), x);
  return {(left - chain(left, a, x)) + (right - chain(x, a, right)) - chain(x, da, x)};
}

/// X such that H X + X H = C, for a positive-definite H. Unlike the derivatives of eigenvectors, it
/// divides by sums of eigenvalues, and so is finite where two are equal.
Value solve_sylvester(const Value& h, const Value& c) {
  const ValueList factors = apply_method(Method::eigh, h);
  const Value& vectors = factors[1];
  const Value inner = chain(adjoint(vectors), c, vectors);
  return chain(vectors, inner / (as_row(factors[0]) + as_column(factors[0])), adjoint(vectors));
}

Tangents sqrth_jvp(const Point& at, const Tangents& tangents) {
  return {solve_sylvester(at.result(), hermitian_part(tangents[0].value()))};
}

Tangents polar_jvp(const Point& at, const Tangents& tangents) {
  const Value& u = at.results[0];
  const Value& h = at.results[1];
  const Value& da = tangents[0].value();
  const Value inner = matmul(adjoint(u), da);
  // U^H dU, which is skew-Hermitian.
  const Value turn = solve_sylvester(h, inner - adjoint(inner));
  Value du = matmul(u, turn);
  if (!ir::known_equal(u.size(-2), u.size(-1))) {
    du = du + adjoint(solve_general(h, adjoint(da - matmul(u, inner))).x);
  }
  return {du, hermitian_part(inner - matmul(turn, h))};
}

// Fourier transforms.

/// The transform in the other direction. In half a spectrum, each term but the real ones at the
/// ends stands for two.
Tangents fft_transpose(const Point& at, const Tangents& given) {
  const auto fft = ir::as<prim::Fft>(at.call);
  const auto weighted = [&](ValueList spectrum, double weight) {
    const Value twice = spectrum[0].builder().iota(spectrum[0].size(-1)) * 2;
    for (Value& part : spectrum) {
      part = where((twice == 0) | (twice == fft.length), part, part * weight);
    }
    return spectrum;
  };
  ValueList parts = or_zeros(given, at.results);
  parts = fft.is_real && !fft.is_inverse ? weighted(parts, 0.5) : parts;
  parts = emit_many(prim::Fft{parts, fft.length, !fft.is_inverse, fft.is_real});
  parts = fft.is_real && fft.is_inverse ? weighted(parts, 2) : parts;
  return {parts.begin(), parts.end()};
}

}  // namespace

std::vector<Derivative> linalg_derivatives() {
  return {
      factorisation<Method::cholesky>(cholesky_jvp),
      factorisation<Method::lu>(lu_jvp),
      factorisation<Method::qr, Method::qr_complete>(qr_jvp),
      factorisation<Method::geqrf>(geqrf_jvp),
      factorisation<Method::ldl, Method::ldl_hermitian, Method::ldl_solve,
                    Method::ldl_solve_hermitian>(ldl_jvp),
      factorisation<Method::eigh>(eigh_jvp),
      factorisation<Method::eig>(eig_jvp),
      factorisation<Method::svd, Method::svd_full>(svd_jvp),
      by_formula("prim.linalg", with_vectors<Method::eigh>).when(uses<Method::eigvalsh>),
      by_formula("prim.linalg", with_vectors<Method::eig>).when(uses<Method::eigvals>),
      by_formula("prim.linalg", with_vectors<Method::svd>).when(uses<Method::svdvals>),
      by_both("prim.linalg", exp_jvp, exp_vjp).when(uses<Method::exp>),
      by_both("prim.solve", solve_jvp, solve_vjp),
      linear("prim.fft", fft_transpose),
      by_jvp("linalg_det", det_jvp),
      by_jvp("linalg_slogdet", slogdet_jvp),
      by_jvp("linalg_pinv", pinv_jvp),
      by_jvp("linalg_matrix_sqrth", sqrth_jvp),
      by_jvp("linalg_polar", polar_jvp),
  };
}

std::vector<BatchingRule> linalg_batching_rules() {
  return {{"prim.linalg", over_leading_axes},
          {"prim.solve", batch_solve},
          {"prim.fft", over_leading_axes}};
}

}  // namespace frit::passes
