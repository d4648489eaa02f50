#pragma once

#include <vector>

#include "passes/graph/select_library_calls.h"

namespace frit::passes {

/// The calls that runtime/cpu/ serves, and the forms in which it wants their operands.
std::vector<LibraryRow> cpu_library();

}  // namespace frit::passes
