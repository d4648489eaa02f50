#pragma once

// Checks of frit's declarations against a vendor's header.

#include <doctest/doctest.h>

#include <string>
#include <type_traits>

#include "driver/gpus.h"
#include "runtime/gpu/vendor_api.h"

namespace frit::testing {

/// Whether one may be passed for the other. What a pointer points to is compared if both say.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Our = std::remove_pointer_t<Ours>;
    using Their = std::remove_pointer_t<Theirs>;
    if constexpr (std::is_scalar_v<Our>) {
      return is_passed_alike<Our, Their>();
    } else {
      return true;
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs>;
  }
}

template <class Status, class... Theirs, class... Ours>
void check_entry(const runtime::gpu::Entry<Ours...>& entry, const std::string& name,
                 Status (* /*function*/)(Theirs...)) {
  static_assert(sizeof(Status) == sizeof(int) && (is_passed_alike<Ours, Theirs>() && ...));
  CHECK_EQ(entry.name(), name);
}

}  // namespace frit::testing

// The header's macros give a function its versioned name before that becomes text.
#define FRIT_TEXT_OF(name) #name
#define CHECK_ENTRY(entry, function)                        \
  frit::testing::check_entry(entry, FRIT_TEXT_OF(function), \
                             static_cast<decltype(&(function))>(nullptr))
