#include <fmt/core.h>
#include <frit/version.h>

#include <string>

namespace frit {

std::string_view version() {
  static const std::string text =
      fmt::format("{}.{}.{}", FRIT_VERSION_MAJOR, FRIT_VERSION_MINOR, FRIT_VERSION_PATCH);
  return text;
}

}  // namespace frit
