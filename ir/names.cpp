#include "ir/names.h"

#include <algorithm>

#include "ir/fail.h"

namespace frit::ir {

std::int64_t axis_named(const TensorType& type, std::string_view name, std::string_view op) {
  const auto found = std::ranges::find(type.names, name);
  if (name.empty() || found == type.names.end()) {
    fail(Error::Kind::index, "{}: no axis is named '{}' in {}", op, name, to_string(type));
  }
  return found - type.names.begin();
}

}  // namespace frit::ir
