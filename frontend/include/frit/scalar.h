#pragma once

#include <frit/size.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string_view>
#include <type_traits>

namespace frit {

namespace detail {
struct TracedFloat;
}  // namespace detail

/// A number: a bool, an integer or a float. As a parameter of a compiled function, a float is an
/// input, and an integer turns symbolic once it changes. Arithmetic and the functions below keep it
/// so, in f64. Under `Options::trace_once`, a comparison ties the compiled code to its outcome, and
/// conversion to double ties it to the value.
class Scalar {
 public:
  enum class Kind : std::uint8_t { boolean, integer, floating };

  Scalar() = default;
  template <std::integral Integer>
  Scalar(Integer value)
      : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer), integer_(value) {}
  template <std::floating_point Float>
  Scalar(Float value) : kind_(Kind::floating), real_(static_cast<double>(value)) {}
  Scalar(Size value) : integer_(std::move(value)) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_symbolic() const { return traced_ || integer_.is_symbolic(); }

  [[nodiscard]] double to_double() const;
  operator double() const { return to_double(); }
  /// Stays symbolic. Raises for a float.
  [[nodiscard]] Size to_size() const;

  Scalar& operator+=(const Scalar& other);
  Scalar& operator-=(const Scalar& other);
  Scalar& operator*=(const Scalar& other);
  /// Always gives a float.
  Scalar& operator/=(const Scalar& other);
  Scalar operator-() const { return Scalar(-1) *= *this; }

 private:
  friend detail::Access;

  Kind kind_ = Kind::integer;
  Size integer_;
  double real_ = 0;
  detail::Origin origin_;
  std::shared_ptr<const detail::TracedFloat> traced_;
};

namespace detail {

template <class Type>
concept ScalarLike = std::same_as<Type, Scalar> || SizeLike<Type> || std::floating_point<Type>;

template <class Left, class Right>
concept ScalarPair = ScalarLike<Left> && ScalarLike<Right> && !SizePair<Left, Right> &&
                     (std::is_class_v<Left> || std::is_class_v<Right>);

template <class Left, class Right>
concept MathPair = ScalarPair<Left, Right> || SizePair<Left, Right>;

/// Math on these must match exactly to win over <cmath>, and must leave plain numbers to it.
template <class Type>
concept Symbolic = std::same_as<Type, Scalar> || std::same_as<Type, Size>;

Scalar scalar_math(std::string_view function, const Scalar& value);
Scalar scalar_pow(const Scalar& base, const Scalar& exponent);
Scalar scalar_atan2(const Scalar& left, const Scalar& right);
Scalar scalar_fmod(const Scalar& left, const Scalar& right);
bool equal_scalars(const Scalar& left, const Scalar& right);
bool less_scalars(const Scalar& left, const Scalar& right, bool or_equal);

}  // namespace detail

template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
Scalar operator+(const Left& left, const Right& right) {
  return Scalar(left) += right;
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
Scalar operator-(const Left& left, const Right& right) {
  return Scalar(left) -= right;
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
Scalar operator*(const Left& left, const Right& right) {
  return Scalar(left) *= right;
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
Scalar operator/(const Left& left, const Right& right) {
  return Scalar(left) /= right;
}

template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
bool operator==(const Left& left, const Right& right) {
  return detail::equal_scalars(left, right);
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
bool operator!=(const Left& left, const Right& right) {
  return !detail::equal_scalars(left, right);
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
bool operator<(const Left& left, const Right& right) {
  return detail::less_scalars(left, right, false);
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
bool operator>(const Left& left, const Right& right) {
  return detail::less_scalars(right, left, false);
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
bool operator<=(const Left& left, const Right& right) {
  return detail::less_scalars(left, right, true);
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
bool operator>=(const Left& left, const Right& right) {
  return detail::less_scalars(right, left, true);
}

// The functions of <cmath>, which `using std::sqrt; sqrt(x)` finds for a Scalar or a Size. They
// give floats, but `abs`, `min` and `max` keep integers.
template <detail::Symbolic Number>
Number abs(const Number& value) {
  if constexpr (std::same_as<Number, Size>) {
    return sym_max(value, -value);
  } else {
    return detail::scalar_math("abs", value);
  }
}
template <detail::Symbolic Number>
Scalar fabs(const Number& value) {
  return detail::scalar_math("fabs", value);
}
template <detail::Symbolic Number>
Scalar floor(const Number& value) {
  return detail::scalar_math("floor", value);
}
template <detail::Symbolic Number>
Scalar ceil(const Number& value) {
  return detail::scalar_math("ceil", value);
}
template <detail::Symbolic Number>
Scalar trunc(const Number& value) {
  return detail::scalar_math("trunc", value);
}
template <detail::Symbolic Number>
Scalar sqrt(const Number& value) {
  return detail::scalar_math("sqrt", value);
}
template <detail::Symbolic Number>
Scalar exp(const Number& value) {
  return detail::scalar_math("exp", value);
}
template <detail::Symbolic Number>
Scalar exp2(const Number& value) {
  return detail::scalar_math("exp2", value);
}
template <detail::Symbolic Number>
Scalar expm1(const Number& value) {
  return detail::scalar_math("expm1", value);
}
template <detail::Symbolic Number>
Scalar log(const Number& value) {
  return detail::scalar_math("log", value);
}
template <detail::Symbolic Number>
Scalar log2(const Number& value) {
  return detail::scalar_math("log2", value);
}
template <detail::Symbolic Number>
Scalar log10(const Number& value) {
  return detail::scalar_math("log10", value);
}
template <detail::Symbolic Number>
Scalar log1p(const Number& value) {
  return detail::scalar_math("log1p", value);
}
template <detail::Symbolic Number>
Scalar sin(const Number& value) {
  return detail::scalar_math("sin", value);
}
template <detail::Symbolic Number>
Scalar cos(const Number& value) {
  return detail::scalar_math("cos", value);
}
template <detail::Symbolic Number>
Scalar tan(const Number& value) {
  return detail::scalar_math("tan", value);
}
template <detail::Symbolic Number>
Scalar asin(const Number& value) {
  return detail::scalar_math("asin", value);
}
template <detail::Symbolic Number>
Scalar acos(const Number& value) {
  return detail::scalar_math("acos", value);
}
template <detail::Symbolic Number>
Scalar atan(const Number& value) {
  return detail::scalar_math("atan", value);
}
template <detail::Symbolic Number>
Scalar sinh(const Number& value) {
  return detail::scalar_math("sinh", value);
}
template <detail::Symbolic Number>
Scalar cosh(const Number& value) {
  return detail::scalar_math("cosh", value);
}
template <detail::Symbolic Number>
Scalar tanh(const Number& value) {
  return detail::scalar_math("tanh", value);
}
template <detail::Symbolic Number>
Scalar erf(const Number& value) {
  return detail::scalar_math("erf", value);
}
Scalar min(const Scalar& left, const Scalar& right);
Scalar max(const Scalar& left, const Scalar& right);

template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
Scalar min(const Left& left, const Right& right) {
  return min(Scalar(left), Scalar(right));
}
template <class Left, class Right>
  requires detail::ScalarPair<Left, Right>
Scalar max(const Left& left, const Right& right) {
  return max(Scalar(left), Scalar(right));
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size min(const Left& left, const Right& right) {
  return sym_min(left, right);
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size max(const Left& left, const Right& right) {
  return sym_max(left, right);
}
template <class Base, class Exponent>
  requires detail::MathPair<Base, Exponent>
Scalar pow(const Base& base, const Exponent& exponent) {
  return detail::scalar_pow(base, exponent);
}
template <class Left, class Right>
  requires detail::MathPair<Left, Right>
Scalar atan2(const Left& left, const Right& right) {
  return detail::scalar_atan2(left, right);
}
template <class Left, class Right>
  requires detail::MathPair<Left, Right>
Scalar fmod(const Left& left, const Right& right) {
  return detail::scalar_fmod(left, right);
}

/// Leaves a symbolic number symbolic.
std::ostream& operator<<(std::ostream& stream, const Scalar& scalar);

}  // namespace frit
