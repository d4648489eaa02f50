#pragma once

#include <cstdint>
#include <string_view>

#include "ir/tensor_type.h"

namespace frit::ir {

/// The position of the axis that has this name. Raises, speaking for `op`, if there is none.
std::int64_t axis_named(const TensorType& type, std::string_view name, std::string_view op);

}  // namespace frit::ir
