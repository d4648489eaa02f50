#pragma once

#include <frit/size.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <type_traits>

namespace frit {

namespace detail {
struct TracedFloat;
}  // namespace detail

/// A number: a bool, an integer or a float. As a parameter of a compiled function, a float is an
/// input, and an integer turns symbolic once it changes. Arithmetic keeps it so; comparing it or
/// reading its value ties the compiled code to what was read.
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
  std::shared_ptr<const detail::TracedFloat> traced_;
};

namespace detail {

template <class Type>
concept ScalarLike = std::same_as<Type, Scalar> || SizeLike<Type> || std::floating_point<Type>;

template <class Left, class Right>
concept ScalarPair = ScalarLike<Left> && ScalarLike<Right> && !SizePair<Left, Right> &&
                     (std::is_class_v<Left> || std::is_class_v<Right>);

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

/// Leaves a symbolic number symbolic.
std::ostream& operator<<(std::ostream& stream, const Scalar& scalar);

}  // namespace frit
