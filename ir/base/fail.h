#pragma once

#include <fmt/core.h>
#include <frit/error.h>

namespace frit {

template <class... Values>
[[noreturn]] void fail(Error::Kind kind, fmt::format_string<Values...> text, Values&&... values) {
  throw Error(kind, fmt::vformat(text, fmt::make_format_args(values...)));
}

/// Checks one of frit's own invariants, in every build.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) {
    fail(Error::Kind::internal, "internal error: expected that {}", invariant);
  }
}

}  // namespace frit
