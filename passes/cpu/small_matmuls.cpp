#include "passes/cpu/small_matmuls.h"

#include <array>

#include "ir/base/dtypes.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/simplify.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

// The thresholds count multiplications, or the elements of one matrix.

/// Starting one matrix of a library call takes as long as loops take over this much work.
constexpr double most_work_in_tiny_matmul = 4096;
/// A lone matmul gains too little to be worth a kernel of its own, unless it is so small that it is
/// computed inside its readers.
constexpr double least_work_worth_a_kernel = 8192;
constexpr double fewest_matrices_worth_a_kernel = 8;
constexpr double longest_inlined_side = 4;
/// If one of the three matrices is no larger, a microkernel's tile would be mostly empty.
constexpr double largest_skinny_matrix = 16;
/// If one is no larger than this, loops are never much slower, however long the third size is.
constexpr double largest_safe_matrix = 64;

/// The library reads a matrix at full speed against one column, if its rows fill a vector.
bool is_skinny(double m, double k, double n) {
  constexpr double shortest_full_row = 16;
  if (n == 1 && k >= shortest_full_row) {
    return m <= largest_skinny_matrix;
  }
  const bool has_short_rows = k < shortest_full_row && k * n <= largest_safe_matrix;
  return std::min({m * k, k * n, m * n}) <= largest_skinny_matrix || has_short_rows || k <= 2 ||
         n <= 2;
}

/// Whether the static sizes rule out a call on which loops would lose badly.
bool is_safe_at_any_size(const std::array<ir::SymInt, 3>& sides) {
  double known = 1;
  int symbolic = 0;
  for (const ir::SymInt& side : sides) {
    known *= side.is_constant() ? static_cast<double>(side.constant()) : 1;
    symbolic += side.is_constant() ? 0 : 1;
  }
  return symbolic == 0 || (symbolic == 1 && known <= largest_safe_matrix) ||
         (symbolic == 2 && known <= 2);
}

bool runs_faster_as_loops(const ir::TensorType& left, const ir::TensorType& result) {
  const ir::Shape sizes = ir::canonical_sizes(result.sizes);
  const std::array sides{sizes.end()[-2], ir::canonical(left.sizes.back()), sizes.back()};
  if (!ir::is_floating(result.dtype) || !is_safe_at_any_size(sides)) {
    return false;
  }
  const double m = typical(sides[0]);
  const double k = typical(sides[1]);
  const double n = typical(sides[2]);
  const double matrices = typical(ir::product(std::span(sizes).first(sizes.size() - 2)));
  if (matrices < fewest_matrices_worth_a_kernel &&
      matrices * m * k * n < least_work_worth_a_kernel) {
    return std::ranges::all_of(sides, &ir::SymInt::is_constant) &&
           std::max({m, k, n}) <= longest_inlined_side;
  }
  return m * k * n <= most_work_in_tiny_matmul || is_skinny(m, k, n);
}

}  // namespace

std::optional<ir::Graph> decompose_small_matmuls(const ir::Graph& graph) {
  Replacements replacements;
  for (const ir::Node& node : graph.nodes()) {
    const auto matmul = ir::match<prim::Matmul>(node.call);
    if (matmul && runs_faster_as_loops(graph.type_of(matmul->left), node.types[0])) {
      replacements[&node] = [given = *matmul, dtype = node.types[0].dtype](const Values& values) {
        // The selection of library calls may have left the operands narrow.
        return std::vector{
            matmul_fallback({cast(values(given.left), dtype), cast(values(given.right), dtype)})};
      };
    }
  }
  if (replacements.empty()) {
    return std::nullopt;
  }
  return simplify(replace_calls(graph, replacements));
}

}  // namespace frit::passes
