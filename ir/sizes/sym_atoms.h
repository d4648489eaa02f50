#pragma once

#include <compare>
#include <functional>
#include <memory>
#include <optional>

#include "ir/sizes/sym_int.h"

// What the files that implement SymInt share.
namespace frit::ir {

using AtomPtr = std::shared_ptr<const Atom>;

/// The order of the normal form. It says nothing of values.
std::strong_ordering compare(const Atom& left, const Atom& right);
std::strong_ordering compare(const SymInt& left, const SymInt& right);
inline bool precedes(const AtomPtr& left, const AtomPtr& right) {
  return compare(*left, *right) < 0;
}

SymInt make_atom(Atom atom);
SymInt from_atom(const AtomPtr& atom);
inline SymInt from_term(const Term& term) {
  return term.factors.empty() ? SymInt(term.coefficient) : SymInt(0, {term});
}

/// The atom with other operands, simplified. Null if they are its own.
std::optional<SymInt> with_operands(const Atom& atom, const SymInt& left, const SymInt& right);

/// Replaces each factor for which `replace` gives a value. It does not look inside atoms.
using FactorReplacer = std::function<std::optional<SymInt>(const AtomPtr& factor)>;
SymInt replace_factors(const SymInt& value, const FactorReplacer& replace);

/// Rounds down, and treats a zero divisor as 1.
std::int64_t floor_quotient(std::int64_t dividend, std::int64_t divisor);

/// As `provably_nonnegative(right - left)`, but false where the difference would overflow.
bool provably_at_most(const SymInt& left, const SymInt& right);

}  // namespace frit::ir
