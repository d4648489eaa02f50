#pragma once

// Visits the fields of an aggregate without naming them, so that code which stores a struct cannot
// fall behind its definition.

#include <cstddef>

namespace frit::runtime::aot {

struct AnyField {
  template <class Field>
  operator Field() const;  // NOLINT(google-explicit-constructor)
};

/// The most initialisers that the aggregate takes.
template <class Aggregate, class... Given>
constexpr std::size_t count_fields() {
  if constexpr (requires { Aggregate{Given()..., AnyField()}; }) {
    return count_fields<Aggregate, Given..., AnyField>();
  } else {
    return sizeof...(Given);
  }
}

/// Calls `visit` once, with all of the fields.
template <class Aggregate, class Visit>
void with_fields(Aggregate& value, const Visit& visit) {
  constexpr std::size_t count = count_fields<Aggregate>();
  static_assert(count >= 1 && count <= 20, "add a case for this many fields");
#define FRIT_FIELDS(number, ...)     \
  if constexpr (count == (number)) { \
    auto& [__VA_ARGS__] = value;     \
    visit(__VA_ARGS__);              \
  }
  FRIT_FIELDS(1, a)
  FRIT_FIELDS(2, a, b)
  FRIT_FIELDS(3, a, b, c)
  FRIT_FIELDS(4, a, b, c, d)
  FRIT_FIELDS(5, a, b, c, d, e)
  FRIT_FIELDS(6, a, b, c, d, e, f)
  FRIT_FIELDS(7, a, b, c, d, e, f, g)
  FRIT_FIELDS(8, a, b, c, d, e, f, g, h)
  FRIT_FIELDS(9, a, b, c, d, e, f, g, h, i)
  FRIT_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  FRIT_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  FRIT_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  FRIT_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  FRIT_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  FRIT_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  FRIT_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  FRIT_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  FRIT_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  FRIT_FIELDS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  FRIT_FIELDS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
#undef FRIT_FIELDS
}

}  // namespace frit::runtime::aot
