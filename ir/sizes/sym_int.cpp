// The normal form: sums, products, bounds, substitution and evaluation.

#include "ir/sizes/sym_int.h"

#include <algorithm>

#include "ir/base/fail.h"
#include "ir/base/hash.h"
#include "ir/sizes/loop_index.h"
#include "ir/sizes/sym_atoms.h"

namespace frit::ir {

struct SymInt::Sum {
  std::vector<Term> terms;
  Interval bounds;
  std::size_t hash = 0;
  std::size_t factor_count = 0;
};

namespace {

[[noreturn]] void overflow() {
  fail(Error::Kind::resource, "a size overflows 64 bits");
}

/// A few ops can make a form exponentially large.
void check_factor_count(std::size_t count) {
  constexpr std::size_t max_factors = std::size_t{1} << 16;
  if (count > max_factors) {
    fail(Error::Kind::resource, "a symbolic size has more than {} factors when multiplied out",
         max_factors);
  }
}

std::int64_t checked_add(std::int64_t left, std::int64_t right) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) {
    overflow();
  }
  return sum;
}

std::int64_t checked_mul(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) {
    overflow();
  }
  return result;
}

bool is_unbounded(std::int64_t bound) {
  return bound == INT64_MIN || bound == INT64_MAX;
}

std::int64_t add_bounds(std::int64_t left, std::int64_t right, std::int64_t unbounded) {
  std::int64_t sum = 0;
  const bool lost = is_unbounded(left) || is_unbounded(right);
  return lost || __builtin_add_overflow(left, right, &sum) ? unbounded : sum;
}

std::int64_t multiply_bounds(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (left == 0 || right == 0) {
    return 0;
  }
  if (is_unbounded(left) || is_unbounded(right) || __builtin_mul_overflow(left, right, &result)) {
    return (left < 0) == (right < 0) ? INT64_MAX : INT64_MIN;
  }
  return result;
}

Interval bounds_of(const Term& term) {
  Interval range{term.coefficient, term.coefficient};
  for (const auto& factor : term.factors) {
    const auto [low, high] = std::minmax({multiply_bounds(range.low, factor->bounds.low),
                                          multiply_bounds(range.low, factor->bounds.high),
                                          multiply_bounds(range.high, factor->bounds.low),
                                          multiply_bounds(range.high, factor->bounds.high)});
    range = {low, high};
  }
  return range;
}

std::strong_ordering compare_factors(const Term& left, const Term& right) {
  return std::lexicographical_compare_three_way(
      left.factors.begin(), left.factors.end(), right.factors.begin(), right.factors.end(),
      [](const AtomPtr& first, const AtomPtr& second) { return compare(*first, *second); });
}

bool has_earlier_factors(const Term& left, const Term& right) {
  return compare_factors(left, right) < 0;
}

/// Sorts the terms, and merges those with the same factors.
std::vector<Term> collect(std::vector<Term> terms) {
  if (!std::ranges::is_sorted(terms, has_earlier_factors)) {
    std::ranges::sort(terms, has_earlier_factors);
  }
  std::vector<Term> merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (!merged.empty() && compare_factors(merged.back(), term) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return merged;
}

void append_scaled(std::vector<Term>& terms, const SymInt& value, std::int64_t scale) {
  if (scale != 0) {
    for (const Term& term : value.terms()) {
      terms.push_back({checked_mul(term.coefficient, scale), term.factors});
    }
  }
}

/// Adds up many values in one normalisation. Adding them one at a time would take quadratic time.
class Total {
 public:
  explicit Total(std::int64_t constant = 0) : constant_(constant) {}

  void add(Term term) {
    if (term.factors.empty()) {
      constant_ = checked_add(constant_, term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  void add(const SymInt& value) {
    constant_ = checked_add(constant_, value.constant());
    append_scaled(terms_, value, 1);
    check_factor_count(terms_.size());
  }
  SymInt value() && { return {constant_, std::move(terms_)}; }

 private:
  std::int64_t constant_;
  std::vector<Term> terms_;
};

SymInt bounded_variable(Atom::Kind kind, int id, const SymInt& extent) {
  const std::int64_t largest = extent.bounds().high;
  const std::int64_t high = largest == INT64_MAX ? largest : std::max<std::int64_t>(largest, 1) - 1;
  return make_atom({.kind = kind, .id = id, .left = extent, .bounds = {0, high}});
}

std::int64_t evaluate_atom(const Atom& atom, std::span<const std::int64_t> symbols) {
  if (atom.is_variable()) {
    ensure(atom.kind == Atom::Kind::symbol && static_cast<std::size_t>(atom.id) < symbols.size(),
           "every variable of an evaluated size has a value");
    return symbols[atom.id];
  }
  const std::int64_t left = evaluate(atom.left, symbols);
  const std::int64_t right = evaluate(atom.right, symbols);
  if (atom.kind == Atom::Kind::quotient) {
    return floor_quotient(left, right);
  }
  return atom.kind == Atom::Kind::min ? std::min(left, right) : std::max(left, right);
}

bool is_same_variable(const Atom& atom, const Atom& variable) {
  return atom.kind == variable.kind && atom.id == variable.id;
}

bool atom_depends_on(const Atom& atom, const SymInt& variable) {
  if (atom.is_variable()) {
    return is_same_variable(atom, *variable.as_atom());
  }
  return depends_on(atom.left, variable) || depends_on(atom.right, variable);
}

}  // namespace

std::strong_ordering compare(const SymInt& left, const SymInt& right) {
  const auto by_terms = std::lexicographical_compare_three_way(
      left.terms().begin(), left.terms().end(), right.terms().begin(), right.terms().end(),
      [](const Term& first, const Term& second) {
        const auto by_factors = compare_factors(first, second);
        return by_factors != 0 ? by_factors : first.coefficient <=> second.coefficient;
      });
  return by_terms != 0 ? by_terms : left.constant() <=> right.constant();
}

std::strong_ordering compare(const Atom& left, const Atom& right) {
  if (&left == &right) {
    return std::strong_ordering::equal;
  }
  if (left.kind != right.kind || left.id != right.id) {
    return std::pair(left.kind, left.id) <=> std::pair(right.kind, right.id);
  }
  const auto by_left = compare(left.left, right.left);
  return by_left != 0 ? by_left : compare(left.right, right.right);
}

SymInt make_atom(Atom atom) {
  atom.hash = hash_of(atom.kind, atom.id, atom.left, atom.right);
  return from_atom(std::make_shared<const Atom>(std::move(atom)));
}

SymInt from_atom(const AtomPtr& atom) {
  return {0, {Term{1, {atom}}}};
}

SymInt::SymInt(std::int64_t constant, std::vector<Term> terms) : constant_(constant) {
  Sum sum{.terms = collect(std::move(terms)), .bounds = {0, 0}};
  for (const Term& term : sum.terms) {
    const Interval range = bounds_of(term);
    sum.bounds.low = add_bounds(sum.bounds.low, range.low, INT64_MIN);
    sum.bounds.high = add_bounds(sum.bounds.high, range.high, INT64_MAX);
    sum.hash = hash_of(sum.hash, term.coefficient);
    for (const AtomPtr& factor : term.factors) {
      sum.hash = hash_of(sum.hash, factor->hash);
      sum.factor_count += 1 + factor->left.factor_count() + factor->right.factor_count();
    }
  }
  check_factor_count(sum.factor_count);
  if (!sum.terms.empty()) {
    sum_ = std::make_shared<const Sum>(std::move(sum));
  }
}

SymInt SymInt::symbol(int id, bool may_be_negative) {
  const Interval bounds{may_be_negative ? INT64_MIN : 0, INT64_MAX};
  return make_atom({.kind = Atom::Kind::symbol, .id = id, .bounds = bounds});
}

SymInt SymInt::axis(int id, const SymInt& extent) {
  return bounded_variable(Atom::Kind::axis, id, extent);
}

SymInt SymInt::indirect(int id, const SymInt& extent) {
  return bounded_variable(Atom::Kind::indirect, id, extent);
}

std::span<const Term> SymInt::terms() const {
  return sum_ ? std::span<const Term>(sum_->terms) : std::span<const Term>();
}

const Atom* SymInt::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) {
    return nullptr;
  }
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

Interval SymInt::bounds() const {
  if (is_constant()) {
    return {constant_, constant_};
  }
  return {add_bounds(sum_->bounds.low, constant_, INT64_MIN),
          add_bounds(sum_->bounds.high, constant_, INT64_MAX)};
}

std::size_t SymInt::hash() const {
  return hash_of(constant_, sum_ ? sum_->hash : 0);
}

std::size_t SymInt::factor_count() const {
  return sum_ ? sum_->factor_count : 0;
}

bool operator==(const SymInt& left, const SymInt& right) {
  if (left.sum_ == right.sum_) {
    return left.constant_ == right.constant_;
  }
  return left.hash() == right.hash() && compare(left, right) == 0;
}

SymInt operator+(const SymInt& left, const SymInt& right) {
  const std::int64_t constant = checked_add(left.constant(), right.constant());
  if (left.is_constant() && right.is_constant()) {
    return constant;
  }
  if (left == 0 || right == 0) {
    return left == 0 ? right : left;
  }
  std::vector<Term> terms;
  terms.reserve(left.terms().size() + right.terms().size());
  std::ranges::merge(left.terms(), right.terms(), std::back_inserter(terms), has_earlier_factors);
  return {constant, std::move(terms)};
}

SymInt operator*(const SymInt& left, const SymInt& right) {
  const std::int64_t constant = checked_mul(left.constant(), right.constant());
  if (left.is_constant() && right.is_constant()) {
    return constant;
  }
  if (left == 1 || right == 1) {
    return left == 1 ? right : left;
  }
  check_factor_count(left.terms().size() * right.factor_count());
  check_factor_count(right.terms().size() * left.factor_count());
  std::vector<Term> terms;
  append_scaled(terms, left, right.constant());
  append_scaled(terms, right, left.constant());
  for (const Term& first : left.terms()) {
    for (const Term& second : right.terms()) {
      Term& term = terms.emplace_back(Term{checked_mul(first.coefficient, second.coefficient), {}});
      std::ranges::merge(first.factors, second.factors, std::back_inserter(term.factors), precedes);
    }
  }
  return {constant, std::move(terms)};
}

SymInt operator-(const SymInt& value) {
  return value * -1;
}
SymInt operator-(const SymInt& left, const SymInt& right) {
  return left + -right;
}

SymInt product(std::span<const SymInt> factors) {
  if (std::ranges::find(factors, SymInt(0)) != factors.end()) {
    return 0;
  }
  SymInt result = 1;
  for (const SymInt& factor : factors) {
    result = result * factor;
  }
  return result;
}

std::optional<SymInt> with_operands(const Atom& atom, const SymInt& left, const SymInt& right) {
  if (left == atom.left && right == atom.right) {
    return std::nullopt;
  }
  switch (atom.kind) {
    case Atom::Kind::quotient:
      return floor_div(left, right);
    case Atom::Kind::min:
      return min(left, right);
    case Atom::Kind::max:
      return max(left, right);
    case Atom::Kind::symbol:
      return loop_index(atom.id, left);
    default:
      return bounded_variable(atom.kind, atom.id, left);
  }
}

SymInt replace_factors(const SymInt& value, const FactorReplacer& replace) {
  // It stays empty until a term changes, which in most calls none does.
  std::optional<Total> total;
  const std::span<const Term> terms = value.terms();
  for (std::size_t position = 0; position < terms.size(); ++position) {
    const Term& term = terms[position];
    std::optional<SymInt> replaced;
    std::vector<AtomPtr> kept;
    for (auto factor = term.factors.begin(); factor != term.factors.end(); ++factor) {
      const std::optional<SymInt> replacement = replace(*factor);
      if (replacement && !replaced) {
        kept.assign(term.factors.begin(), factor);
      }
      if (replacement) {
        replaced = replaced.value_or(1) * *replacement;
      } else if (replaced) {
        kept.push_back(*factor);
      }
    }
    if (replaced && !total) {
      total.emplace(value.constant());
      std::ranges::for_each(terms.first(position), [&](const Term& same) { total->add(same); });
    }
    if (replaced) {
      total->add(from_term({term.coefficient, std::move(kept)}) * *replaced);
    } else if (total) {
      total->add(term);
    }
  }
  return total ? std::move(*total).value() : value;
}

SymInt substitute(const SymInt& value, const Replacer& replace) {
  if (value.is_constant()) {
    return value;
  }
  return replace_factors(value, [&replace](const AtomPtr& atom) {
    if (atom->is_variable()) {
      if (std::optional<SymInt> replacement = replace(*atom)) {
        return replacement;
      }
    }
    // In this order, because `replace` may number the variables as it meets them.
    const SymInt left = substitute(atom->left, replace);
    const SymInt right = substitute(atom->right, replace);
    return with_operands(*atom, left, right);
  });
}

void for_each_atom(const SymInt& value, const std::function<void(const SymInt&)>& visit) {
  for (const Term& term : value.terms()) {
    for (const AtomPtr& factor : term.factors) {
      for_each_atom(factor->left, visit);
      for_each_atom(factor->right, visit);
      visit(from_atom(factor));
    }
  }
}

bool depends_on(const SymInt& value, const SymInt& variable) {
  return std::ranges::any_of(value.terms(), [&](const Term& term) {
    return std::ranges::any_of(
        term.factors, [&](const AtomPtr& factor) { return atom_depends_on(*factor, variable); });
  });
}

std::optional<SymInt> stride_of(const SymInt& value, const SymInt& variable) {
  Total stride;
  for (const Term& term : value.terms()) {
    Term others{term.coefficient, {}};
    for (const AtomPtr& factor : term.factors) {
      if (!atom_depends_on(*factor, variable)) {
        others.factors.push_back(factor);
      } else if (!factor->is_variable()) {
        return std::nullopt;
      }
    }
    const std::size_t degree = term.factors.size() - others.factors.size();
    if (degree > 1) {
      return std::nullopt;
    }
    if (degree == 1) {
      stride.add(std::move(others));
    }
  }
  return std::move(stride).value();
}

std::int64_t evaluate(const SymInt& value, std::span<const std::int64_t> symbols) {
  std::int64_t total = value.constant();
  for (const Term& term : value.terms()) {
    std::int64_t part = term.coefficient;
    for (const AtomPtr& factor : term.factors) {
      part = checked_mul(part, evaluate_atom(*factor, symbols));
    }
    total = checked_add(total, part);
  }
  return total;
}

}  // namespace frit::ir
