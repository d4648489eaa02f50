#include "ir/sizes/guards.h"

#include <algorithm>
#include <utility>

#include "ir/base/fail.h"
#include "ir/sizes/clamps.h"
#include "ir/sizes/loop_index.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {
namespace {

using Relation = Guard::Relation;

SymbolScope*& innermost_scope() {
  thread_local SymbolScope* scope = nullptr;
  return scope;
}

SymbolScope& required_scope() {
  if (innermost_scope() == nullptr) {
    fail(Error::Kind::trace, "a symbolic size was used outside the trace that made it");
  }
  return *innermost_scope();
}

bool provably_equal(const SymInt& left, const SymInt& right) {
  return left == right || (provably_at_most(left, right) && provably_at_most(right, left));
}

int complexity_of(const SymInt& value) {
  int atoms = 0;
  for_each_atom(value, [&atoms](const SymInt&) { ++atoms; });
  return atoms;
}

/// The symbol that `value` consists of, if `other` can take its place.
const Atom* solvable_symbol(const SymInt& value, const SymInt& other) {
  const Atom* atom = value.as_atom();
  const bool is_symbol = atom != nullptr && atom->kind == Atom::Kind::symbol;
  if (!is_symbol || depends_on(other, value)) {
    return nullptr;
  }
  // The replacement must keep the sign that simplification may rely on.
  return atom->bounds.low < 0 || provably_nonnegative(other) ? atom : nullptr;
}

bool mentions(const SymInt& value, const SymInt& wanted) {
  bool is_found = false;
  for_each_atom(value, [&](const SymInt& atom) { is_found = is_found || atom == wanted; });
  return is_found;
}

}  // namespace

bool Guard::holds(std::span<const std::int64_t> symbols) const {
  const std::int64_t first = evaluate(left, symbols);
  const std::int64_t second = evaluate(right, symbols);
  return relation == Relation::at_most ? first <= second
                                       : (first == second) == (relation == Relation::equal);
}

std::string to_string(const Guard& guard) {
  const char* sign = "<=";
  if (guard.relation != Relation::at_most) {
    sign = guard.relation == Relation::equal ? "==" : "!=";
  }
  return fmt::format("{} {} {}", to_string(guard.left), sign, to_string(guard.right));
}

SymbolScope::SymbolScope() : outer_(std::exchange(innermost_scope(), this)) {}
SymbolScope::SymbolScope(const SymbolScope* outer)
    : exact_layouts(outer->exact_layouts),
      atypical_symbols(outer->atypical_symbols),
      outer_(std::exchange(innermost_scope(), this)),
      examples_(outer->examples_),
      guards_(outer->guards_),
      solved_symbols_(outer->solved_symbols_),
      equal_forms_(outer->equal_forms_) {}
SymbolScope::~SymbolScope() {
  innermost_scope() = outer_;
}
SymbolScope* SymbolScope::current() {
  return innermost_scope();
}

SymInt SymbolScope::make_symbol(std::int64_t example, bool may_be_negative) {
  examples_.push_back(example);
  return SymInt::symbol(static_cast<int>(examples_.size()) - 1, may_be_negative);
}

void SymbolScope::assume(const Guard& guard) {
  ensure(guard.holds(examples_), "a guard holds for the example call");
  if (std::ranges::find(guards_, guard) != guards_.end()) {
    return;
  }
  guards_.push_back(guard);
  if (guard.relation == Relation::equal) {
    equate(canonical(guard.left), canonical(guard.right));
  }
}

void SymbolScope::equate(const SymInt& left, const SymInt& right) {
  if (left == right) {
    return;
  }
  // The simpler form survives, and of two symbols the older.
  const auto weight = complexity_of(left) <=> complexity_of(right);
  const bool keep_left = weight != 0 ? weight < 0 : compare(left, right) < 0;
  const SymInt& kept = keep_left ? left : right;
  const SymInt& dropped = keep_left ? right : left;
  const Atom* dropped_symbol = solvable_symbol(dropped, kept);
  const Atom* kept_symbol = dropped_symbol == nullptr ? solvable_symbol(kept, dropped) : nullptr;
  if (dropped_symbol == nullptr && kept_symbol == nullptr && !is_clamp(dropped)) {
    equal_forms_.emplace(dropped, kept);
    return;
  }
  // An atom is about to be replaced everywhere, so forms that mention it would no longer be found.
  const SymInt& replaced = kept_symbol != nullptr ? kept : dropped;
  std::vector<std::pair<SymInt, SymInt>> stale;
  std::erase_if(equal_forms_, [&](const auto& forms) {
    const bool is_stale = mentions(forms.first, replaced) || mentions(forms.second, replaced);
    if (is_stale) {
      stale.emplace_back(forms);
    }
    return is_stale;
  });
  if (dropped_symbol != nullptr) {
    solved_symbols_.emplace(dropped_symbol->id, kept);
  } else if (kept_symbol != nullptr) {
    solved_symbols_.emplace(kept_symbol->id, dropped);
  } else {
    equal_forms_.emplace(dropped, kept);
  }
  for (const auto& [from, to] : stale) {
    equate(canonical(from), canonical(to));
  }
}

SymInt SymbolScope::canonical(const SymInt& value) const {
  if (value.is_constant()) {
    return value;
  }
  const Replacer solve = [&](const Atom& atom) -> std::optional<SymInt> {
    const auto solved = solved_symbols_.find(atom.id);
    if (atom.kind != Atom::Kind::symbol || solved == solved_symbols_.end()) {
      return std::nullopt;
    }
    return substitute(solved->second, solve);
  };
  SymInt form = solved_symbols_.empty() ? value : substitute(value, solve);
  if (!equal_forms_.empty()) {
    form = replace_clamps(form, [&](const SymInt& clamp) {
      const auto equal = equal_forms_.find(clamp);
      return equal == equal_forms_.end() ? clamp : equal->second;
    });
  }
  for (auto next = equal_forms_.find(form); next != equal_forms_.end();
       next = equal_forms_.find(form)) {
    form = next->second;
  }
  return form;
}

SymInt canonical(const SymInt& value) {
  const SymbolScope* scope = SymbolScope::current();
  return scope == nullptr ? value : scope->canonical(value);
}

Shape canonical_sizes(Shape sizes) {
  std::ranges::transform(sizes, sizes.begin(), canonical);
  return sizes;
}

bool known_equal(const SymInt& left, const SymInt& right) {
  if (left.is_constant() && right.is_constant()) {
    return left.constant() == right.constant();
  }
  return left == right || provably_equal(canonical(left), canonical(right));
}

std::int64_t example_of(const SymInt& value) {
  return value.is_constant() ? value.constant() : evaluate(value, required_scope().examples());
}

bool guard_equal(const SymInt& left, const SymInt& right) {
  if (known_equal(left, right)) {
    return true;
  }
  const SymInt first = canonical(left);
  const SymInt second = canonical(right);
  if (!first.is_constant() || !second.is_constant()) {
    const bool equal = example_of(first) == example_of(second);
    if (equal || (!provably_less(first, second) && !provably_less(second, first))) {
      required_scope().assume({first, equal ? Relation::equal : Relation::unequal, second});
    }
    return equal;
  }
  return false;
}

bool guard_at_most(const SymInt& left, const SymInt& right) {
  if (left.is_constant() && right.is_constant()) {
    return left.constant() <= right.constant();
  }
  const bool holds = example_of(left) <= example_of(right);
  const SymInt low = holds ? canonical(left) : canonical(right) + 1;
  const SymInt high = canonical(holds ? right : left);
  if (!provably_at_most(low, high)) {
    required_scope().assume({low, Relation::at_most, high});
  }
  return holds;
}

bool guard_less(const SymInt& left, const SymInt& right) {
  return !guard_at_most(right, left);
}

std::int64_t guard_value(const SymInt& value) {
  const std::int64_t example = example_of(value);
  guard_equal(value, example);
  return example;
}

std::int64_t estimate(const SymInt& value) {
  if (value.is_constant()) {
    return value.constant();
  }
  const std::vector<std::int64_t>& examples = required_scope().examples();
  const SymInt typical = substitute(canonical(value), [&](const Atom& atom) -> SymInt {
    if (atom.kind != Atom::Kind::symbol) {
      return 0;
    }
    if (is_loop_index(atom)) {
      return estimate(atom.left) / 2;
    }
    const std::int64_t example = examples.at(atom.id);
    return example < 0 ? example : std::max<std::int64_t>(example, 2);
  });
  return typical.constant();
}

bool is_unit(const SymInt& size) {
  const bool exact = !size.is_constant() && required_scope().exact_layouts;
  return exact ? guard_equal(size, 1) : canonical(size) == 1;
}

bool is_empty(std::span<const SymInt> sizes) {
  if (std::ranges::any_of(sizes, [](const SymInt& size) { return canonical(size) == 0; })) {
    return true;
  }
  return std::ranges::any_of(sizes, [](const SymInt& size) {
    return !size.is_constant() && required_scope().exact_layouts && guard_equal(size, 0);
  });
}

}  // namespace frit::ir
