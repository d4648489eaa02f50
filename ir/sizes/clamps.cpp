#include "ir/sizes/clamps.h"

#include "ir/sizes/guards.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {

bool is_clamp(const SymInt& value) {
  const Atom* atom = value.as_atom();
  return atom != nullptr && (atom->kind == Atom::Kind::min || atom->kind == Atom::Kind::max);
}

SymInt replace_clamps(const SymInt& value, const std::function<SymInt(const SymInt&)>& replace) {
  const auto rebuilt = [&](const AtomPtr& atom) {
    if (atom->is_variable()) {
      return from_atom(atom);
    }
    const SymInt left = replace_clamps(atom->left, replace);
    const SymInt right = replace_clamps(atom->right, replace);
    if (left == atom->left && right == atom->right) {
      return from_atom(atom);
    }
    if (atom->kind == Atom::Kind::quotient) {
      return floor_div(left, right);
    }
    return atom->kind == Atom::Kind::min ? min(left, right) : max(left, right);
  };
  SymInt total = value.constant();
  for (const Term& term : value.terms()) {
    SymInt part = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const SymInt factor = rebuilt(atom);
      part = part * (is_clamp(factor) ? replace(factor) : factor);
    }
    total = total + part;
  }
  return total;
}

SymInt guard_clamps(const SymInt& value) {
  return replace_clamps(canonical(value), [](const SymInt& clamp) {
    const Atom& atom = *clamp.as_atom();
    const SymInt& chosen = example_of(clamp) == example_of(atom.left) ? atom.left : atom.right;
    guard_equal(clamp, chosen);
    return chosen;
  });
}

}  // namespace frit::ir
