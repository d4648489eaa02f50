// Quotients, minima and maxima, simplified as they are built.

#include <algorithm>
#include <numeric>

#include "ir/sizes/sym_atoms.h"

namespace frit::ir {
namespace {

/// dividend = quotient * divisor + rest. The rest need not be smaller than the divisor.
struct Division {
  SymInt quotient;
  SymInt rest;
};

std::optional<Term> divide_term(const Term& term, const Term& divisor) {
  const bool divides = divisor.coefficient == -1 || term.coefficient % divisor.coefficient == 0;
  if (!divides || !std::ranges::includes(term.factors, divisor.factors, precedes)) {
    return std::nullopt;
  }
  Term quotient{floor_quotient(term.coefficient, divisor.coefficient), {}};
  std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors),
                              precedes);
  return quotient;
}

Term leading_term(const SymInt& value) {
  if (value.is_constant()) {
    return {value.constant(), {}};
  }
  return *std::ranges::max_element(value.terms(), {},
                                   [](const Term& term) { return term.factors.size(); });
}

/// Takes out the multiples of a nonzero divisor that can be seen in the dividend's terms.
Division divide(const SymInt& dividend, const SymInt& divisor) {
  const Term leading = leading_term(divisor);
  Division division{0, dividend};
  for (const Term& term : dividend.terms()) {
    if (const auto part = divide_term(term, leading)) {
      const SymInt multiple = from_term(*part);
      SymInt rest = division.rest - multiple * divisor;
      if (rest.terms().size() < division.rest.terms().size()) {
        division = {division.quotient + multiple, std::move(rest)};
      }
    }
  }
  if (divisor.is_constant()) {
    const SymInt whole = floor_quotient(dividend.constant(), divisor.constant());
    division = {division.quotient + whole, division.rest - whole * divisor};
  }
  return division;
}

bool provably_within(const SymInt& value, const SymInt& extent) {
  return provably_nonnegative(value) && provably_less(value, extent);
}

/// (g*x + y) / (g*c) is x / c when y lies in [0, g).
std::optional<SymInt> cancel_common_factor(const SymInt& dividend, const SymInt& divisor) {
  const Term whole = leading_term(divisor);
  if (from_term(whole) != divisor || whole.coefficient < 0) {
    return std::nullopt;
  }
  for (const Term& term : dividend.terms()) {
    Term common{std::gcd(term.coefficient % whole.coefficient, whole.coefficient), {}};
    std::ranges::set_intersection(term.factors, whole.factors, std::back_inserter(common.factors),
                                  precedes);
    const SymInt factor = from_term(common);
    if (factor == 1 || !provably_nonnegative(factor)) {
      continue;
    }
    const Division outer = divide(dividend, factor);
    if (outer.rest == 0 || provably_within(outer.rest, factor)) {
      return floor_div(outer.quotient, divide(divisor, factor).quotient);
    }
  }
  return std::nullopt;
}

/// (a/b + k) / c is (a + k*b) / (b*c).
std::optional<SymInt> merge_quotients(const SymInt& dividend, const SymInt& divisor) {
  const SymInt variable_part = dividend - dividend.constant();
  const Atom* inner = variable_part.as_atom();
  if (inner == nullptr || inner->kind != Atom::Kind::quotient ||
      !provably_nonnegative(inner->right)) {
    return std::nullopt;
  }
  return floor_div(inner->left + inner->right * dividend.constant(), inner->right * divisor);
}

Interval quotient_bounds(Interval dividend, Interval divisor) {
  const std::int64_t smallest = std::max<std::int64_t>(divisor.low, 1);
  const std::int64_t largest = std::max(divisor.high, smallest);
  Interval bounds;
  if (dividend.low != INT64_MIN) {
    bounds.low = floor_quotient(dividend.low, dividend.low < 0 ? smallest : largest);
  }
  if (dividend.high != INT64_MAX) {
    bounds.high = floor_quotient(dividend.high, dividend.high < 0 ? largest : smallest);
  }
  return bounds;
}

SymInt divide_rest(const SymInt& rest, const SymInt& divisor) {
  Interval bounds = quotient_bounds(rest.bounds(), divisor.bounds());
  if (bounds.low == bounds.high) {
    return bounds.low;
  }
  if (provably_nonnegative(rest)) {
    if (provably_less(rest, divisor)) {
      return 0;
    }
    bounds.low = std::max<std::int64_t>(bounds.low, 0);
  } else if (provably_within(rest + divisor, divisor)) {
    return -1;
  }
  if (auto cancelled = cancel_common_factor(rest, divisor)) {
    return *cancelled;
  }
  if (auto merged = merge_quotients(rest, divisor)) {
    return *merged;
  }
  return make_atom(
      {.kind = Atom::Kind::quotient, .left = rest, .right = divisor, .bounds = bounds});
}

SymInt extremum(Atom::Kind kind, const SymInt& left, const SymInt& right) {
  const bool is_min = kind == Atom::Kind::min;
  if (provably_at_most(left, right)) {
    return is_min ? left : right;
  }
  if (provably_at_most(right, left)) {
    return is_min ? right : left;
  }
  const auto pick = [is_min](std::int64_t first, std::int64_t second) {
    return is_min ? std::min(first, second) : std::max(first, second);
  };
  const Interval bounds{pick(left.bounds().low, right.bounds().low),
                        pick(left.bounds().high, right.bounds().high)};
  const bool swapped = compare(left, right) < 0;
  return make_atom({.kind = kind,
                    .left = swapped ? right : left,
                    .right = swapped ? left : right,
                    .bounds = bounds});
}

}  // namespace

std::int64_t floor_quotient(std::int64_t dividend, std::int64_t divisor) {
  if (divisor == 0) {
    return dividend;
  }
  if (divisor == -1) {
    return (-SymInt(dividend)).constant();
  }
  const std::int64_t remainder = dividend % divisor;
  const bool rounded_up = remainder != 0 && (remainder < 0) != (divisor < 0);
  return (dividend / divisor) - (rounded_up ? 1 : 0);
}

SymInt floor_div(const SymInt& dividend, const SymInt& divisor) {
  if (divisor == 0 || divisor == 1) {
    return dividend;
  }
  if (divisor.is_constant() && dividend.is_constant()) {
    return floor_quotient(dividend.constant(), divisor.constant());
  }
  if (divisor.bounds().high < 0) {
    return floor_div(-dividend, -divisor);
  }
  if (!provably_nonnegative(divisor)) {
    return make_atom({.kind = Atom::Kind::quotient, .left = dividend, .right = divisor});
  }
  const Division division = divide(dividend, divisor);
  return division.quotient + divide_rest(division.rest, divisor);
}

SymInt ceil_div(const SymInt& dividend, const SymInt& divisor) {
  return floor_div(dividend - 1, divisor) + 1;
}

SymInt mod(const SymInt& dividend, const SymInt& divisor) {
  return dividend - floor_div(dividend, divisor) * divisor;
}

std::optional<SymInt> exact_div(const SymInt& dividend, const SymInt& divisor) {
  if (divisor == 0) {
    return std::nullopt;
  }
  const Division division = divide(dividend, divisor);
  return division.rest == 0 ? std::optional(division.quotient) : std::nullopt;
}

SymInt min(const SymInt& left, const SymInt& right) {
  return extremum(Atom::Kind::min, left, right);
}

SymInt max(const SymInt& left, const SymInt& right) {
  return extremum(Atom::Kind::max, left, right);
}

}  // namespace frit::ir
