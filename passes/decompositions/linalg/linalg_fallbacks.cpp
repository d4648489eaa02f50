// What replaces the calls of linear algebra that a backend's library does not take.

#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/linalg/small_matrices.h"

namespace frit::passes {
namespace {

using Parts = std::vector<Value>;

/// By an LU factorisation of its own, which all the solves with one matrix then share. Complex
/// values have already been split, so this works on each part.
Parts solve_by_lu(const prim::Solve<Value>& system) {
  const Parts results =
      emit_many(prim::Linalg{system.matrix, std::string(prim::name_of(Method::lu))});
  const Parts orders = row_orders(results.end()[-2], system.right.front().size(-2));
  Parts factors(results.begin(), results.end() - 2);
  Parts x = system.right;
  const auto reorder = [&x](const Value& order) {
    std::ranges::transform(x, x.begin(),
                           [&](const Value& part) { return reordered_rows(part, order); });
  };
  if (system.is_transposed) {
    std::ranges::transform(factors, factors.begin(), transposed);
  } else {
    reorder(orders[0]);
  }
  for (const bool is_upper : {false, true}) {
    x = emit_many(prim::Solve<Value>{.matrix = factors,
                                     .right = x,
                                     .is_triangular = true,
                                     .is_upper = is_upper,
                                     .has_unit_diagonal = is_upper == system.is_transposed});
  }
  if (system.is_transposed) {
    reorder(orders[1]);
  }
  x.push_back(results.back());
  return x;
}

}  // namespace

std::vector<Value> linalg_fallback(const ir::Call<Value>& call) {
  ensure(ir::kind_of(call) != prim::Kind::fft, "every backend has Fourier transforms");
  const bool unrolls = is_small(call.map([](const Value& x) { return x.type(); }));
  if (const auto linalg = ir::match<prim::Linalg>(call)) {
    if (!unrolls) {
      fail(Error::Kind::unsupported, "{} cannot run on a GPU yet: move the tensors to the CPU",
           linalg->method == "exp" ? "matrix_exp" : linalg->method);
    }
    return unrolled(*linalg);
  }
  const auto system = ir::as<prim::Solve>(call);
  ensure(unrolls || !system.is_triangular, "every backend solves triangular systems");
  return unrolls ? unrolled(system) : solve_by_lu(system);
}

}  // namespace frit::passes
