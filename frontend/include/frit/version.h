#pragma once

#include <string_view>

// The version of these headers. The CMake and Python packages read theirs from here.
// NOLINTBEGIN(*-macro-to-enum)
#define FRIT_VERSION_MAJOR 0
#define FRIT_VERSION_MINOR 1
#define FRIT_VERSION_PATCH 0
// NOLINTEND(*-macro-to-enum)

namespace frit {

/// The version of the library that is loaded, such as "0.1.0".
std::string_view version();

}  // namespace frit
