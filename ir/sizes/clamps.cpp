#include "ir/sizes/clamps.h"

#include "ir/sizes/guards.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {

bool is_clamp(const SymInt& value) {
  const Atom* atom = value.as_atom();
  return atom != nullptr && (atom->kind == Atom::Kind::min || atom->kind == Atom::Kind::max);
}

SymInt replace_clamps(const SymInt& value, const std::function<SymInt(const SymInt&)>& replace) {
  return replace_factors(value, [&replace](const AtomPtr& atom) -> std::optional<SymInt> {
    if (atom->is_variable()) {
      return std::nullopt;
    }
    const SymInt left = replace_clamps(atom->left, replace);
    const SymInt right = replace_clamps(atom->right, replace);
    const std::optional<SymInt> rebuilt = with_operands(*atom, left, right);
    if (!rebuilt && atom->kind == Atom::Kind::quotient) {
      return std::nullopt;
    }
    const SymInt factor = rebuilt ? *rebuilt : from_atom(atom);
    return is_clamp(factor) ? replace(factor) : factor;
  });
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
