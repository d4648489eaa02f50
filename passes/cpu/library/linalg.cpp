#include "passes/cpu/library/rows.h"
#include "passes/decompositions/linalg/small_matrices.h"

namespace frit::passes {
namespace {

bool is_large(const Candidate& call) {
  return !is_small(call.types());
}

/// A general system is left to its fallback, whose factorisation other calls may share.
bool is_large_triangle(const Candidate& call) {
  return is_large(call) && call.as<prim::Solve>().is_triangular;
}

}  // namespace

std::vector<LibraryRow> cpu_linalg_rows() {
  return {
      {prim::Kind::linalg, is_large}, {prim::Kind::solve, is_large_triangle}, {prim::Kind::fft}};
}

}  // namespace frit::passes
