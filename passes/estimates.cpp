#include "passes/estimates.h"

#include <algorithm>
#include <cmath>

#include "ir/guards.h"
#include "ir/loops.h"

namespace frit::passes {

namespace {

double typical_atom(const ir::Atom& atom) {
  constexpr std::int64_t smallest_trusted = 32;
  switch (atom.kind) {
    case ir::Atom::Kind::symbol: {
      const std::int64_t example = ir::example_of(ir::SymInt::symbol(atom.id));
      const bool is_size = atom.bounds.low == 0;
      return static_cast<double>(is_size ? std::max(example, smallest_trusted) : example);
    }
    case ir::Atom::Kind::quotient: {
      const double divisor = typical(atom.right);
      return divisor == 0 ? 0 : std::floor(typical(atom.left) / divisor);
    }
    case ir::Atom::Kind::min:
      return std::min(typical(atom.left), typical(atom.right));
    case ir::Atom::Kind::max:
      return std::max(typical(atom.left), typical(atom.right));
    default:
      return 0;
  }
}

}  // namespace

// In floating point, because a product of many raised examples may not fit an integer.
double typical(const ir::SymInt& value) {
  auto total = static_cast<double>(value.constant());
  for (const ir::Term& term : value.terms()) {
    auto part = static_cast<double>(term.coefficient);
    for (const auto& factor : term.factors) {
      part *= typical_atom(*factor);
    }
    total += part;
  }
  return total;
}

double typical_points(std::span<const ir::SymInt> axes) {
  double points = 1;
  for (const ir::SymInt& axis : axes) {
    points *= std::max(typical(ir::extent_of(axis)), 1.0);
  }
  return points;
}

bool has_enough_parallelism(double rows, double row_work) {
  return rows >= 16 || (rows >= 4 && row_work <= 262144) || row_work <= 65536;
}

}  // namespace frit::passes
