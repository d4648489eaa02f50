#include "passes/estimates.h"

#include <algorithm>

#include "ir/guards.h"
#include "ir/loops.h"

namespace frit::passes {

double typical(const ir::SymInt& value) {
  constexpr std::int64_t smallest_trusted = 32;
  const ir::SymInt likely = ir::substitute(value, [&](const ir::Atom& variable) -> ir::SymInt {
    if (variable.kind != ir::Atom::Kind::symbol) {
      return 0;
    }
    const std::int64_t example = ir::example_of(ir::SymInt::symbol(variable.id));
    const bool is_size = variable.bounds.low == 0;
    return is_size ? std::max(example, smallest_trusted) : example;
  });
  return static_cast<double>(likely.constant());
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
