#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace frit {

namespace detail {
struct Access;
struct TracedSize;

/// Where the call that is being recorded has noted how a number was computed. It is only a hint to
/// the compiler, and means nothing once that call is over.
struct Origin {
  /// 0 if the number comes from no argument and no tensor's size.
  std::uint32_t recording = 0;
  std::uint32_t node = 0;
};
}  // namespace detail

/// An int64 that compiled code can keep symbolic, through arithmetic too. Under
/// `Options::trace_once`, a comparison ties the compiled code to its outcome, and conversion to
/// int64 ties it to the value.
class Size {
 public:
  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : value_(static_cast<std::int64_t>(value)) {}

  operator std::int64_t() const { return traced_ ? guarded_value() : value_; }
  /// Whether it stands for many values, which only a trace under `Options::trace_once` sees.
  [[nodiscard]] bool is_symbolic() const { return traced_ != nullptr; }

  Size& operator+=(const Size& other);
  Size& operator-=(const Size& other);
  Size& operator*=(const Size& other);
  /// Rounds toward zero, as for int64.
  Size& operator/=(const Size& other);
  Size& operator%=(const Size& other);
  Size operator-() const { return Size() -= *this; }

 private:
  friend detail::Access;
  [[nodiscard]] std::int64_t guarded_value() const;

  std::int64_t value_ = 0;
  detail::Origin origin_;
  std::shared_ptr<const detail::TracedSize> traced_;
};

namespace detail {

template <class Type>
concept SizeLike = std::same_as<Type, Size> || std::integral<Type>;

// Operators match their operands exactly, so that they win over the built-in ones.
template <class Left, class Right>
concept SizePair =
    SizeLike<Left> && SizeLike<Right> && !(std::integral<Left> && std::integral<Right>);

bool equal(const Size& left, const Size& right);
bool less(const Size& left, const Size& right);

}  // namespace detail

template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size operator+(const Left& left, const Right& right) {
  return Size(left) += right;
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size operator-(const Left& left, const Right& right) {
  return Size(left) -= right;
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size operator*(const Left& left, const Right& right) {
  return Size(left) *= right;
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size operator/(const Left& left, const Right& right) {
  return Size(left) /= right;
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
Size operator%(const Left& left, const Right& right) {
  return Size(left) %= right;
}

template <class Left, class Right>
  requires detail::SizePair<Left, Right>
bool operator==(const Left& left, const Right& right) {
  return detail::equal(left, right);
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
bool operator!=(const Left& left, const Right& right) {
  return !detail::equal(left, right);
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
bool operator<(const Left& left, const Right& right) {
  return detail::less(left, right);
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
bool operator>(const Left& left, const Right& right) {
  return detail::less(right, left);
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
bool operator<=(const Left& left, const Right& right) {
  return !detail::less(right, left);
}
template <class Left, class Right>
  requires detail::SizePair<Left, Right>
bool operator>=(const Left& left, const Right& right) {
  return !detail::less(left, right);
}

/// Unlike std::min and std::max, these compare nothing, so one compile serves both outcomes.
Size sym_min(const Size& left, const Size& right);
Size sym_max(const Size& left, const Size& right);

/// Prints a symbolic size as a formula, and leaves it symbolic.
std::ostream& operator<<(std::ostream& stream, const Size& size);

/// A shape, or any other list of sizes: `{batch, length, 12, 32}`.
class Sizes : public std::vector<Size> {
 public:
  using std::vector<Size>::vector;
  Sizes(std::vector<Size> sizes) : std::vector<Size>(std::move(sizes)) {}
  Sizes(const std::vector<std::int64_t>& sizes) : std::vector<Size>(sizes.begin(), sizes.end()) {}
};

std::ostream& operator<<(std::ostream& stream, const Sizes& sizes);

/// One axis: its position, which counts from the end if negative, or its name.
class Dim {
 public:
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Dim(Integer position) : position_(static_cast<std::int64_t>(position)) {}
  Dim(std::string name) : name_(std::move(name)) {}
  Dim(const char* name) : name_(name) {}

  [[nodiscard]] const std::optional<std::string>& name() const { return name_; }
  /// Meaningful only if there is no name.
  [[nodiscard]] std::int64_t position() const { return position_; }

 private:
  std::int64_t position_ = 0;
  std::optional<std::string> name_;
};

/// The axes that an op works on: `-1`, `"C"`, `{0, 2}`, or `{}` for the op's default.
class Dims {
 public:
  Dims() = default;
  template <std::convertible_to<Dim> One>
  Dims(const One& axis) : Dims({Dim(axis)}) {}
  Dims(std::initializer_list<Dim> axes) : axes_(axes) {}
  Dims(std::vector<Dim> axes) : axes_(std::move(axes)) {}
  Dims(const std::vector<std::int64_t>& axes) : axes_(std::in_place, axes.begin(), axes.end()) {}

  [[nodiscard]] const std::optional<std::vector<Dim>>& axes() const { return axes_; }

 private:
  std::optional<std::vector<Dim>> axes_;
};

}  // namespace frit
