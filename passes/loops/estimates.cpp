#include "passes/loops/estimates.h"

#include <algorithm>
#include <cmath>

#include "ir/program/rewrite.h"
#include "ir/sizes/guards.h"
#include "ir/sizes/loop_index.h"
#include "passes/loops/cost_model.h"

namespace frit::passes {

namespace {

/// The least that a symbolic size is taken to be.
std::int64_t smallest_trusted(const ir::SymInt& size) {
  const ir::SymbolScope& scope = *ir::SymbolScope::current();
  const auto is_telling = [](std::int64_t example) {
    return example >= CostModel::smallest_telling_example;
  };
  const auto is_in_size = [&](int symbol) {
    return ir::depends_on(size, ir::SymInt::symbol(symbol));
  };
  const bool is_trusted = std::ranges::any_of(scope.examples(), is_telling) &&
                          std::ranges::none_of(scope.atypical_symbols, is_in_size);
  return is_trusted ? 2 : CostModel::usual_size;
}

double typical_atom(const ir::Atom& atom) {
  switch (atom.kind) {
    case ir::Atom::Kind::symbol: {
      if (ir::is_loop_index(atom)) {
        return std::floor(typical(atom.left) / 2);
      }
      const bool is_size = atom.bounds.low == 0;
      const ir::SymInt value = ir::canonical(ir::SymInt::symbol(atom.id, !is_size));
      const std::int64_t example = ir::example_of(value);
      const bool may_grow = is_size && !value.is_constant();
      return static_cast<double>(may_grow ? std::max(example, smallest_trusted(value)) : example);
    }
    case ir::Atom::Kind::quotient: {
      const double divisor = typical(atom.right);
      return divisor == 0 ? 0 : std::floor(typical(atom.left) / divisor);
    }
    case ir::Atom::Kind::indirect:
      return std::clamp<double>(typical(atom.left) - 1, 0, CostModel::usual_size);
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

int instructions_for(ir::Expr value) {
  using Kind = ir::ExprNode::Kind;
  if (value->kind == Kind::apply) {
    return ir::info_of(value->primitive).cost;
  }
  return value->kind == Kind::constant || value->kind == Kind::accumulator ? 0 : 1;
}

double widest_element_bytes(std::span<const ir::Expr> accesses) {
  std::size_t widest = 0;
  for (const ir::Expr access : accesses) {
    widest = std::max(widest, size_of(access->dtype));
  }
  return static_cast<double>(widest);
}

std::optional<ir::SymInt> interior_stride(const ir::SymInt& index, const ir::SymInt& axis) {
  if (auto stride = ir::stride_of(index, axis)) {
    return stride;
  }
  bool is_divided = false;
  ir::for_each_atom(index, [&](const ir::SymInt& atom) {
    is_divided = is_divided ||
                 (atom.as_atom()->kind == ir::Atom::Kind::quotient && ir::depends_on(atom, axis));
  });
  const auto at = [&](double position) {
    const ir::AxisMap place{{axis, static_cast<std::int64_t>(position)}};
    return typical(ir::substitute(index, ir::replacing(place)));
  };
  const double middle = (typical_points({&axis, 1}) - 1) / 2;
  const double stride = is_divided ? 0 : at(middle + 1) - at(middle);
  const bool is_known = !is_divided && std::abs(stride) < 0x1p53;
  return is_known ? std::optional<ir::SymInt>(static_cast<std::int64_t>(stride)) : std::nullopt;
}

}  // namespace frit::passes
