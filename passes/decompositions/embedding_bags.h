#pragma once

#include <vector>

#include "passes/decompositions/table.h"

namespace frit::passes {

std::vector<Decomposition> embedding_bag_decompositions();

}  // namespace frit::passes
