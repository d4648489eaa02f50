#include "ir/sizes/symbols.h"

#include <array>
#include <set>

namespace frit::ir {

std::vector<int> symbols_in(std::span<const SymInt> forms) {
  std::set<int> symbols;
  for (const SymInt& form : forms) {
    for_each_atom(form, [&symbols](const SymInt& part) {
      if (const Atom& atom = *part.as_atom(); atom.kind == Atom::Kind::symbol) {
        symbols.insert(atom.id);
      }
    });
  }
  return {symbols.begin(), symbols.end()};
}

std::vector<int> symbols_in(const Guard& guard) {
  return symbols_in(std::array{guard.left, guard.right});
}

}  // namespace frit::ir
