#pragma once

#include <cstddef>

#include "ir/graph/graph.h"

namespace frit::passes::serial {

/// Whether a counted loop changes this carry only a few elements at a time, at positions that move.
/// In registers, each such write would be a select for every element, so memory suits it better.
bool is_indexed_carry(const ir::Node& loop, std::size_t carry);

}  // namespace frit::passes::serial
