#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace frit::ir {

struct Atom;

/// A coefficient times a product of atoms, which are sorted and may repeat.
struct Term {
  std::int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

/// Inclusive bounds. The limits of int64 stand for "unbounded".
struct Interval {
  std::int64_t low = INT64_MIN;
  std::int64_t high = INT64_MAX;
};

/// An integer that may depend on sizes and loop indices: a constant plus a sum of terms, kept in a
/// normal form. It is immutable, and a constant allocates nothing.
///
/// `==` compares forms, not values. To ask about values, see ir/sizes/guards.h.
class SymInt {
 public:
  SymInt() = default;
  template <std::integral Integer>
  SymInt(Integer value) : constant_(static_cast<std::int64_t>(value)) {}
  SymInt(std::int64_t constant, std::vector<Term> terms);

  /// A size, which ranges from 0, or an integer argument, which may be negative.
  static SymInt symbol(int id, bool may_be_negative = false);
  /// A loop index in [0, extent).
  static SymInt axis(int id, const SymInt& extent);
  /// An index in [0, extent) that comes from data: the value of scalar expression `id`.
  static SymInt indirect(int id, const SymInt& extent);

  [[nodiscard]] bool is_constant() const { return sum_ == nullptr; }
  /// The term that has no factors: the whole value if `is_constant()`.
  [[nodiscard]] std::int64_t constant() const { return constant_; }
  [[nodiscard]] std::span<const Term> terms() const;
  /// The atom, if this is exactly one atom.
  [[nodiscard]] const Atom* as_atom() const;
  [[nodiscard]] Interval bounds() const;
  [[nodiscard]] std::size_t hash() const;
  /// The factors of all terms, those inside atoms included: a measure of what work on it costs.
  [[nodiscard]] std::size_t factor_count() const;

  friend bool operator==(const SymInt& left, const SymInt& right);

 private:
  struct Sum;
  std::int64_t constant_ = 0;
  std::shared_ptr<const Sum> sum_;
};

/// A factor that cannot be multiplied out. There is no remainder: `mod` is written with `quotient`,
/// so that splitting an index and joining it again cancels by plain addition.
struct Atom {
  enum class Kind : std::uint8_t { symbol, axis, indirect, quotient, min, max };
  Kind kind;
  int id = 0;    ///< Of a symbol, an axis or an indirect index.
  SymInt left;   ///< The first operand, or the extent of an axis or an indirect index.
  SymInt right;  ///< The second operand.
  Interval bounds;
  std::size_t hash = 0;

  [[nodiscard]] bool is_variable() const { return kind <= Kind::indirect; }
};

using Shape = std::vector<SymInt>;

inline Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Arithmetic raises when a constant overflows, or a form would have more than 2^16 factors.
SymInt operator+(const SymInt& left, const SymInt& right);
SymInt operator-(const SymInt& left, const SymInt& right);
SymInt operator*(const SymInt& left, const SymInt& right);
SymInt operator-(const SymInt& value);
/// Rounds down. The value for a zero divisor is unspecified, but nothing traps.
SymInt floor_div(const SymInt& dividend, const SymInt& divisor);
/// Rounds up, for a positive divisor.
SymInt ceil_div(const SymInt& dividend, const SymInt& divisor);
/// Has the sign of the divisor.
SymInt mod(const SymInt& dividend, const SymInt& divisor);
SymInt min(const SymInt& left, const SymInt& right);
SymInt max(const SymInt& left, const SymInt& right);
SymInt product(std::span<const SymInt> factors);

/// The quotient, if the forms show that the division leaves no remainder.
std::optional<SymInt> exact_div(const SymInt& dividend, const SymInt& divisor);

/// True only if the relation holds for every value of the variables. False means "not shown".
bool provably_nonnegative(const SymInt& value);
inline bool provably_less(const SymInt& left, const SymInt& right) {
  return provably_nonnegative(right - left - 1);
}

/// Replaces each variable for which `replace` gives a value, and simplifies.
using Replacer = std::function<std::optional<SymInt>(const Atom& variable)>;
SymInt substitute(const SymInt& value, const Replacer& replace);

/// Calls `visit` on every atom, those inside operands and extents included.
void for_each_atom(const SymInt& value, const std::function<void(const SymInt& atom)>& visit);
bool depends_on(const SymInt& value, const SymInt& variable);

/// The change in `value` for a step of one in `variable`, if that is the same at every step.
std::optional<SymInt> stride_of(const SymInt& value, const SymInt& variable);

/// The value when symbol `n` is `symbols[n]`. There must be no other variables.
std::int64_t evaluate(const SymInt& value, std::span<const std::int64_t> symbols);

/// Such as "2*s0 + (s1 + 1)/2", where "/" rounds down.
std::string to_string(const SymInt& value);
/// Such as "[s0, 4]".
std::string to_string(std::span<const SymInt> shape);

}  // namespace frit::ir

template <>
struct std::hash<frit::ir::SymInt> {
  std::size_t operator()(const frit::ir::SymInt& value) const { return value.hash(); }
};
