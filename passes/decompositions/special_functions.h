#pragma once

#include <vector>

#include "passes/decompositions/table.h"

namespace frit::passes {

std::vector<Decomposition> special_function_decompositions();

}  // namespace frit::passes
