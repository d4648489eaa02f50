// These are apart from the ops' rules, which the static runtime does not link.

#include <algorithm>
#include <array>

#include "ir/ops/primitives/linalg.h"

namespace frit::ir {
namespace {

/// In the order of Method.
constexpr auto method_names = std::to_array<std::string_view>(
    {"cholesky", "lu", "permutation", "geqrf", "qr", "qr_complete", "eigh", "eigvalsh", "eig",
     "eigvals", "svd", "svd_full", "svdvals", "exp", "ldl", "ldl_hermitian", "ldl_solve",
     "ldl_solve_hermitian"});

}  // namespace

std::string_view prim::name_of(Method method) {
  return method_names.at(static_cast<std::size_t>(method));
}

prim::Method prim::method_named(std::string_view name) {
  const auto* found = std::ranges::find(method_names, name);
  if (found == method_names.end()) {
    fail(Error::Kind::argument, "there is no method named '{}'", name);
  }
  return static_cast<Method>(found - method_names.begin());
}

}  // namespace frit::ir
