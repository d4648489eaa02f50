// What comes from singular values: pseudoinverses, ranks, least squares and the norms of matrices.

#include <cmath>
#include <limits>

#include "ir/base/dtypes.h"
#include "ir/ops/linalg/linalg.h"
#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Argument;
using ir::Axes;
using ir::Shape;
using Optional = std::optional<Value>;
using Values = std::vector<Value>;

/// Along the last axis, for values that are not negative. It is 0 if there are none.
Value largest(const Value& magnitudes) {
  const bool may_be_empty = !ir::provably_less(0, magnitudes.size(-1));
  return amax(may_be_empty ? call("pad", magnitudes, Shape{0, 1}) : magnitudes, {-1});
}

/// Which singular values of `a` count as nonzero. Without tolerances, those that rounding cannot
/// explain do.
Value are_significant(const Value& a, const Value& magnitudes, const Optional& atol,
                      const Optional& rtol) {
  const DType dtype = magnitudes.dtype();
  const Value absolute = atol ? cast(*atol, dtype) : a.builder().constant(0, dtype);
  const Value usual =
      a.builder().constant(ir::max(a.size(-2), a.size(-1)), dtype) * epsilon_of(dtype);
  const Value relative = rtol ? cast(*rtol, dtype) : where(absolute > 0, 0, usual);
  return magnitudes > as_column(maximum(absolute, relative * largest(magnitudes)));
}

Value pinv(const Context& context, const Value& a, const Optional& rtol, bool hermitian,
           const Optional& atol) {
  const Values factors =
      converged(hermitian ? Method::eigh : Method::svd, a, context.given.op->name);
  const Value& values = factors[hermitian ? 0 : 1];
  const Value inverses = as_row(where(are_significant(a, abs(values), atol, rtol), 1 / values, 0));
  return hermitian ? matmul(factors[1] * inverses, adjoint(factors[1]))
                   : matmul(adjoint(factors[2]) * inverses, adjoint(factors[0]));
}

Value matrix_rank(const Context& context, const Value& a, const Optional& atol, bool hermitian,
                  const Optional& rtol) {
  const Method method = hermitian ? Method::eigvalsh : Method::svdvals;
  const Value values = converged(method, a, context.given.op->name).front();
  return sum(are_significant(a, abs(values), atol, rtol), {-1});
}

/// Every driver gives the solution of least norm, by the SVD.
Values lstsq(const Context& context, const Value& a, const Value& given,
             std::optional<double> rcond, const std::optional<std::string>& chosen) {
  const std::string driver = chosen.value_or("gelsy");
  Builder& builder = context.builder;
  const Value b = ir::is_vector_side(a.sizes(), given.sizes()) ? as_column(given) : given;
  Optional rtol;
  if (driver == "gels" || rcond.value_or(-1) >= 0) {
    rtol = builder.number(driver == "gels" ? 0 : *rcond);
  }
  const Value x = matmul(call("linalg_pinv", a, rtol), b);
  Values results{reshape(x, context.result().sizes)};
  for (const ir::TensorType& type : std::span(context.results).subspan(1)) {
    results.push_back(builder.full({0}, 0, type.dtype));
  }
  if (driver != "gelsy" && ir::guard_less(a.size(-1), a.size(-2))) {
    const Value errors = abs(matmul(a, x) - b);
    results[1] = sum(errors * errors, {-2});
  }
  if (driver != "gels") {
    // The pseudoinverse has already raised any error.
    const Value values = apply_method(Method::svdvals, a).front();
    results[2] = sum(are_significant(a, values, std::nullopt, rtol), {-1});
    results[3] = driver != "gelsy" ? values : results[3];
  }
  return results;
}

/// Over the last two axes.
Value norm_of(const Value& a, const Argument& ord, std::string_view op) {
  const auto singular_values = [&] { return converged(Method::svdvals, a, op).front(); };
  if (const auto* name = std::get_if<std::string>(&ord)) {
    return *name == "fro" ? call("vector_norm", a, 2, Axes{-2, -1}) : sum(singular_values(), {-1});
  }
  const double order = std::get<double>(ord);
  const Value sizes =
      std::fabs(order) == 2 ? singular_values() : sum(abs(a), {std::isinf(order) ? -1 : -2});
  return order > 0 ? largest(sizes) : amin(sizes, {-1});
}

Value matrix_norm(const Context& context, const Value& input, const Argument& ord, const Axes& dim,
                  bool /*keepdim*/, std::optional<DType> dtype) {
  const Value a =
      call("movedim", cast(input, ir::widened(dtype.value_or(input.dtype()))), dim, Axes{-2, -1});
  return reshape(norm_of(a, ord, context.given.op->name), context.result().sizes);
}

Value norm(const Context& context, const Value& input, const Argument& ord,
           const std::optional<Axes>& dim, bool keepdim, std::optional<DType> dtype) {
  const auto* order = std::get_if<double>(&ord);
  const std::int64_t axes = dim ? std::ssize(*dim) : input.rank();
  if (std::holds_alternative<std::string>(ord) || (order != nullptr && axes == 2)) {
    return matrix_norm(context, input, ord, dim.value_or(Axes{0, 1}), keepdim, dtype);
  }
  return call("vector_norm", input, order != nullptr ? *order : 2, dim, keepdim,
              ir::widened(dtype.value_or(input.dtype())));
}

Value cond(const Context& context, const Value& a, const Argument& p) {
  const auto* order = std::get_if<double>(&p);
  const std::string_view op = context.given.op->name;
  if (ir::guard_equal(ir::min(a.size(-2), a.size(-1)), 0)) {
    return context.builder.full(context.result().sizes, 0, context.result().dtype);
  }
  if (std::holds_alternative<ir::None>(p) || (order != nullptr && std::fabs(*order) == 2)) {
    const Value values = converged(Method::svdvals, a, op).front();
    const Value first = call("select", values, -1, 0);
    const Value last = call("select", values, -1, -1);
    return order != nullptr && *order < 0 ? last / first : first / last;
  }
  const auto [inverse, info] = solve_general(a, identity(a, a.size(-1), a.size(-1)));
  const Value is_singular = info != 0;
  const Value finite = where(as_column(as_column(is_singular)), 0, inverse);
  return where(is_singular, std::numeric_limits<double>::infinity(),
               norm_of(a, p, op) * norm_of(finite, p, op));
}

}  // namespace

std::vector<Decomposition> matrix_norm_decompositions() {
  return {
      {"linalg_pinv", decomposition<pinv>},
      {"linalg_matrix_rank", decomposition<matrix_rank>},
      {"linalg_lstsq", decomposition<lstsq>},
      {"linalg_norm", decomposition<norm>},
      {"linalg_norm.named", decomposition<norm>},
      {"linalg_matrix_norm", decomposition<matrix_norm>},
      {"linalg_matrix_norm.named", decomposition<matrix_norm>},
      {"linalg_cond", decomposition<cond>},
      {"linalg_cond.named", decomposition<cond>},
  };
}

}  // namespace frit::passes
