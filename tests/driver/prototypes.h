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
/// For a function that has overloads. The last argument is the type of the one that is meant.
#define CHECK_OVERLOAD(entry, function, ...)                \
  frit::testing::check_entry(entry, FRIT_TEXT_OF(function), \
                             decltype(static_cast<std::add_pointer_t<__VA_ARGS__>>(function))())

// These serve both vendors, whose names differ only in their prefixes.

#define CHECK_ROUTINES(entries, prefix, real, complex) \
  CHECK_ENTRY((entries)[0], prefix##S##real);          \
  CHECK_ENTRY((entries)[1], prefix##D##real);          \
  CHECK_ENTRY((entries)[2], prefix##C##complex);       \
  CHECK_ENTRY((entries)[3], prefix##Z##complex)
#define CHECK_WITH_SIZES(api, prefix, real, complex) \
  CHECK_ROUTINES((api).real, prefix, real, complex); \
  CHECK_ROUTINES((api).real##_size, prefix, real##_bufferSize, complex##_bufferSize)
#define CHECK_SOLVER(api, prefix)                   \
  CHECK_ENTRY((api).create, prefix##Create);        \
  CHECK_ENTRY((api).set_stream, prefix##SetStream); \
  CHECK_WITH_SIZES(api, prefix, potrf, potrf);      \
  CHECK_WITH_SIZES(api, prefix, getrf, getrf);      \
  CHECK_WITH_SIZES(api, prefix, geqrf, geqrf);      \
  CHECK_WITH_SIZES(api, prefix, orgqr, ungqr);      \
  CHECK_WITH_SIZES(api, prefix, syevd, heevd);      \
  CHECK_WITH_SIZES(api, prefix, gesvd, gesvd)

#define CHECK_FFT(api, prefix, PREFIX)                                           \
  CHECK((api).forward == PREFIX##_FORWARD);                                      \
  CHECK((api).complex_type == std::array<int, 2>{PREFIX##_C2C, PREFIX##_Z2Z});   \
  CHECK((api).from_real_type == std::array<int, 2>{PREFIX##_R2C, PREFIX##_D2Z}); \
  CHECK((api).to_real_type == std::array<int, 2>{PREFIX##_C2R, PREFIX##_Z2D});   \
  CHECK_ENTRY((api).create, prefix##Create);                                     \
  CHECK_ENTRY((api).destroy, prefix##Destroy);                                   \
  CHECK_ENTRY((api).set_auto_allocation, prefix##SetAutoAllocation);             \
  CHECK_ENTRY((api).make_plan, prefix##MakePlanMany64);                          \
  CHECK_ENTRY((api).set_stream, prefix##SetStream);                              \
  CHECK_ENTRY((api).set_workspace, prefix##SetWorkArea);                         \
  CHECK_ENTRY((api).complex[0], prefix##ExecC2C);                                \
  CHECK_ENTRY((api).complex[1], prefix##ExecZ2Z);                                \
  CHECK_ENTRY((api).from_real[0], prefix##ExecR2C);                              \
  CHECK_ENTRY((api).from_real[1], prefix##ExecD2Z);                              \
  CHECK_ENTRY((api).to_real[0], prefix##ExecC2R);                                \
  CHECK_ENTRY((api).to_real[1], prefix##ExecZ2D)
