#include "ir/sizes/loop_index.h"

#include <frit/error.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <vector>

#include "ir/sizes/guards.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {
namespace {

/// An index in the value whose extent depends on no other.
std::optional<SymInt> outermost_index(const SymInt& value) {
  std::optional<SymInt> found;
  for_each_atom(value, [&found](const SymInt& atom) {
    if (!found && is_loop_index(*atom.as_atom())) {
      found = atom;
    }
  });
  return found;
}

SymInt magnitude_of(const Term& term);

/// At least the absolute value, in every iteration.
SymInt magnitude_of(const SymInt& value) {
  const auto [low, high] = value.bounds();
  if (!outermost_index(value)) {
    return max(value, -value);
  }
  if (low != INT64_MIN && high != INT64_MAX) {
    return std::max(-low, high);
  }
  if (const Atom* atom = value.as_atom()) {
    return magnitude_of(atom->left) + magnitude_of(atom->right);
  }
  SymInt total = magnitude_of(SymInt(value.constant()));
  for (const Term& term : value.terms()) {
    total = total + magnitude_of(term);
  }
  return total;
}

SymInt magnitude_of(const Term& term) {
  SymInt product = magnitude_of(SymInt(term.coefficient));
  for (const AtomPtr& factor : term.factors) {
    product = product * magnitude_of(from_atom(factor));
  }
  return product;
}

bool holds_throughout(const Guard& guard) {
  std::optional<SymInt> index = outermost_index(guard.left);
  index = index ? index : outermost_index(guard.right);
  if (!index) {
    return guard.relation == Guard::Relation::at_most
               ? guard_at_most(guard.left, guard.right)
               : guard_equal(guard.left, guard.right) == (guard.relation == Guard::Relation::equal);
  }
  const Atom& variable = *index->as_atom();
  const std::int64_t count = guard_value(variable.left);
  for (std::int64_t iteration = 0; iteration < count; ++iteration) {
    const Replacer now = [&](const Atom& atom) {
      return compare(atom, variable) == 0 ? std::optional<SymInt>(iteration) : std::nullopt;
    };
    if (!holds_throughout(
            {substitute(guard.left, now), guard.relation, substitute(guard.right, now)})) {
      return false;
    }
  }
  return true;
}

}  // namespace

SymInt loop_index(int symbol, const SymInt& extent) {
  if (extent.bounds().high <= 1) {
    return 0;
  }
  const std::int64_t largest = extent.bounds().high;
  const Interval bounds{0, largest == INT64_MAX ? largest : largest - 1};
  return make_atom({.kind = Atom::Kind::symbol, .id = symbol, .left = extent, .bounds = bounds});
}

bool has_loop_index(const SymInt& value) {
  return outermost_index(value).has_value();
}

SymInt bound_over_iterations(const SymInt& value) {
  if (!outermost_index(value)) {
    return value;
  }
  SymInt total = value.constant();
  for (const Term& term : value.terms()) {
    const SymInt part = from_term(term);
    if (!outermost_index(part)) {
      total = total + part;
    } else if (part.bounds().high > 0) {
      total = total + magnitude_of(term);
    }
  }
  return total;
}

bool holds_in_every_iteration(const std::function<void()>& work) {
  const SymbolScope& outer = *SymbolScope::current();
  std::vector<Guard> recorded;
  std::exception_ptr failure;
  {
    const SymbolScope own(&outer);
    try {
      work();
    } catch (const Error&) {
      failure = std::current_exception();
    }
    recorded.assign(own.guards().begin() + std::ssize(outer.guards()), own.guards().end());
  }
  // An error may come of a false assumption.
  const bool holds = std::ranges::all_of(recorded, holds_throughout);
  if (holds && failure) {
    std::rethrow_exception(failure);
  }
  return holds;
}

}  // namespace frit::ir
