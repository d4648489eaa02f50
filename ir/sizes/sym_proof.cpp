// Proves inequalities by replacing one atom at a time with a bound on it.

#include <frit/error.h>

#include <algorithm>

#include "ir/sizes/loop_index.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {
namespace {

/// value = factor * atom + rest
struct Linear {
  SymInt factor;
  SymInt rest;
};

std::optional<Linear> isolate(const SymInt& value, const AtomPtr& atom) {
  Linear linear{0, value.constant()};
  for (Term term : value.terms()) {
    const auto degree = std::erase_if(
        term.factors, [&](const AtomPtr& factor) { return compare(*factor, *atom) == 0; });
    if (degree > 1) {
      return std::nullopt;
    }
    SymInt& part = degree == 1 ? linear.factor : linear.rest;
    part = part + from_term(term);
  }
  return linear;
}

int depth_of(const Atom& atom) {
  int depth = 0;
  for (const SymInt* operand : {&atom.left, &atom.right}) {
    for (const Term& term : operand->terms()) {
      for (const AtomPtr& factor : term.factors) {
        depth = std::max(depth, depth_of(*factor));
      }
    }
  }
  return atom.kind == Atom::Kind::symbol && !is_loop_index(atom) ? 0 : depth + 1;
}

/// The deepest goes first, as its bounds mention the others, with which they may then cancel.
AtomPtr next_to_eliminate(const SymInt& value) {
  AtomPtr chosen;
  int chosen_depth = 0;
  for (const Term& term : value.terms()) {
    for (const AtomPtr& factor : term.factors) {
      const int depth = depth_of(*factor);
      if (depth > chosen_depth) {
        chosen = factor;
        chosen_depth = depth;
      }
    }
  }
  return chosen;
}

class Prover {
 public:
  bool nonnegative(const SymInt& value) {
    const Interval bounds = value.bounds();
    if (bounds.low >= 0 || bounds.high < 0) {
      return bounds.low >= 0;
    }
    const AtomPtr atom = next_to_eliminate(value);
    if (atom == nullptr || --steps_left_ < 0) {
      return false;
    }
    const auto linear = isolate(value, atom);
    if (!linear) {
      return false;
    }
    if (atom->kind == Atom::Kind::min || atom->kind == Atom::Kind::max) {
      return with_extremum(*linear, *atom);
    }
    const bool rising = nonnegative(linear->factor);
    if (!rising && !nonnegative(-linear->factor)) {
      return false;
    }
    if (atom->is_variable()) {
      return with_value(*linear, rising ? SymInt(0) : atom->left - 1);
    }
    return (rising && atom->bounds.low >= 0 && with_value(*linear, atom->bounds.low)) ||
           with_quotient(*linear, *atom, rising);
  }

 private:
  bool with_value(const Linear& linear, const SymInt& value) {
    return nonnegative(linear.factor * value + linear.rest);
  }

  bool with_extremum(const Linear& linear, const Atom& atom) {
    // Where either operand bounds the atom from the side that matters, one proof is enough.
    if (nonnegative(atom.kind == Atom::Kind::max ? linear.factor : -linear.factor)) {
      return with_value(linear, atom.left) || with_value(linear, atom.right);
    }
    return with_value(linear, atom.left) && with_value(linear, atom.right);
  }

  /// Uses a - b < b * (a/b) <= a.
  bool with_quotient(const Linear& linear, const Atom& atom, bool rising) {
    const SymInt& divisor = atom.right;
    if (!nonnegative(divisor)) {
      return false;
    }
    const SymInt scaled_bound = rising ? atom.left - divisor + 1 : atom.left;
    if (const auto multiple = exact_div(linear.factor, divisor)) {
      return nonnegative(*multiple * scaled_bound + linear.rest);
    }
    return nonnegative(linear.factor * scaled_bound + divisor * linear.rest + divisor - 1);
  }

  int steps_left_ = 40;
};

}  // namespace

bool provably_at_most(const SymInt& left, const SymInt& right) {
  if (left.bounds().high <= right.bounds().low) {
    return true;
  }
  if (left.bounds().low > right.bounds().high) {
    return false;
  }
  try {
    return Prover().nonnegative(right - left);
  } catch (const Error&) {
    return false;  // The proof overflowed, which shows nothing.
  }
}

bool provably_nonnegative(const SymInt& value) {
  return provably_at_most(0, value);
}

}  // namespace frit::ir
