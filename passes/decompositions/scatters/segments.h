#pragma once

#include <vector>

#include "passes/decompositions/table.h"

// Segments are consecutive runs along an axis. Segment k goes from offsets[k] to offsets[k + 1].
namespace frit::passes {

/// Makes the call raise, in the name of `op`, unless the offsets ascend from 0 or more to at most
/// `size`.
void require_offsets(std::string_view op, const Value& offsets, const ir::SymInt& size);

Value segment_lengths(const Value& offsets);

/// The segment of each of `size` positions, or the number of segments for a position in none.
Value segment_numbers(const Value& offsets, const ir::SymInt& size);

}  // namespace frit::passes
