#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "frontend/compile/variant.h"

namespace frit::frontend {

/// The text of the stage cuda, hip or ptx, each with an optional architecture as in "ptx:sm_80", or
/// nothing for any other stage. It must be called under the variant's symbols and guards.
std::optional<std::string> dump_gpu_stage(const Variant& variant, std::string_view stage);

}  // namespace frit::frontend
