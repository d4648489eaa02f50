#pragma once

// The fields of a plain struct, which C++20 lets a template find only by trial. Not for direct use.

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace frit::detail {

inline constexpr std::size_t most_fields = 24;

struct AnyField {
  template <class Type>
  operator Type() const;
};

/// The most values that the struct can be initialised from, up to `limit`.
template <class Type, std::size_t limit = most_fields + 1>
consteval std::size_t field_count() {
  constexpr bool fits = []<std::size_t... index>(std::index_sequence<index...>) {
    return requires { Type{(static_cast<void>(index), AnyField())...}; };
  }(std::make_index_sequence<limit>());
  if constexpr (fits || limit == 0) {
    return limit;
  } else {
    return field_count<Type, limit - 1>();
  }
}

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): a structured binding cannot be a pack.
#define FRIT_TIE_IF(size, ...)     \
  if constexpr (count == (size)) { \
    auto& [__VA_ARGS__] = value;   \
    return std::tie(__VA_ARGS__);  \
  }

/// A tuple of references, which are const if the struct is.
template <class Type>
auto fields_of([[maybe_unused]] Type& value) {
  constexpr std::size_t count = field_count<std::remove_const_t<Type>>();
  static_assert(count <= most_fields, "a struct may have up to 24 fields; group some in another");
  if constexpr (count == 0) {
    return std::tuple();
  }
  FRIT_TIE_IF(1, a)
  FRIT_TIE_IF(2, a, b)
  FRIT_TIE_IF(3, a, b, c)
  FRIT_TIE_IF(4, a, b, c, d)
  FRIT_TIE_IF(5, a, b, c, d, e)
  FRIT_TIE_IF(6, a, b, c, d, e, f)
  FRIT_TIE_IF(7, a, b, c, d, e, f, g)
  FRIT_TIE_IF(8, a, b, c, d, e, f, g, h)
  FRIT_TIE_IF(9, a, b, c, d, e, f, g, h, i)
  FRIT_TIE_IF(10, a, b, c, d, e, f, g, h, i, j)
  FRIT_TIE_IF(11, a, b, c, d, e, f, g, h, i, j, k)
  FRIT_TIE_IF(12, a, b, c, d, e, f, g, h, i, j, k, l)
  FRIT_TIE_IF(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  FRIT_TIE_IF(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  FRIT_TIE_IF(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  FRIT_TIE_IF(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  FRIT_TIE_IF(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  FRIT_TIE_IF(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  FRIT_TIE_IF(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  FRIT_TIE_IF(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  FRIT_TIE_IF(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  FRIT_TIE_IF(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  FRIT_TIE_IF(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  FRIT_TIE_IF(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
}

#undef FRIT_TIE_IF

}  // namespace frit::detail
