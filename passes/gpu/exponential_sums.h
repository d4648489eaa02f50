#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace frit::passes::gpu {

/// Lets a softmax or a logsumexp find the maximum and the sum of a long row in one pass. The row is
/// cut into parts that fit in registers, and each part is shifted by a maximum of its own.
///
///     peak = max(x)                       peaks = max(parts)
///     total = sum(exp(x - peak))    ->    totals = sum(exp(parts - peaks))
///                                         peak = max(peaks)
///                                         total = sum(totals * exp(peaks - peak))
///
/// Gives nothing if the graph has no such row.
std::optional<ir::Graph> split_exponential_sums(const ir::Graph& graph);

}  // namespace frit::passes::gpu
