#pragma once

// A *loop index* is a symbol that counts the iterations of a counted loop. Sizes in the loop's body
// may depend on it, as the rows of a triangle do. It carries its extent, as an axis does, so the
// prover knows its range. Its example value is 0.

#include <functional>

#include "ir/sizes/sym_int.h"

namespace frit::ir {

/// The symbol with this number, for use where it lies in [0, extent).
SymInt loop_index(int symbol, const SymInt& extent);

inline bool is_loop_index(const Atom& atom) {
  return atom.kind == Atom::Kind::symbol && atom.left != 0;
}

bool has_loop_index(const SymInt& value);

/// A form without loop indices that is at least as large as the value in every iteration.
SymInt bound_over_iterations(const SymInt& value);

/// Runs `work` in a symbol scope of its own, and says whether the guards that it recorded hold for
/// every value of their loop indices. What they ask of other symbols is then guarded in the
/// current scope. An error that `work` raises is passed on only if they hold.
bool holds_in_every_iteration(const std::function<void()>& work);

}  // namespace frit::ir
