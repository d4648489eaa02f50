#pragma once

#include "ir/graph/graph.h"

namespace frit::ir {

/// Whether the two were computed by the same ops from the same values, with no write in between. It
/// looks at only a few ops, so it may say no of values that are equal.
bool is_same_value(const Graph& graph, ValueId left, ValueId right);

}  // namespace frit::ir
