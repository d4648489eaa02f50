#include "ir/sizes/bound_symbols.h"

#include <algorithm>
#include <array>

namespace frit::ir {

std::optional<int> last_needed(std::span<const SymInt> forms, std::span<const int> bound) {
  std::optional<int> last;
  if (bound.empty()) {
    return last;
  }
  for (const SymInt& form : forms) {
    for_each_atom(form, [&](const SymInt& part) {
      const Atom& atom = *part.as_atom();
      if (atom.kind == Atom::Kind::symbol && std::ranges::binary_search(bound, atom.id)) {
        last = std::max(last.value_or(atom.id), atom.id);
      }
    });
  }
  return last;
}

std::optional<int> last_needed(const Guard& guard, std::span<const int> bound) {
  return last_needed(std::array{guard.left, guard.right}, bound);
}

}  // namespace frit::ir
