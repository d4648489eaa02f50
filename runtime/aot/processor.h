#pragma once

#include "ir/base/target.h"

namespace frit::runtime::aot {

/// Raises unless this processor can run code that was built for the target. The runtime's own code
/// needs no feature, so it can ask on any processor of its architecture.
void require_processor(const ir::Target& target);

}  // namespace frit::runtime::aot
