#pragma once

#include <optional>
#include <vector>

#include "passes/loops/stages.h"

// A block takes a whole row, so a few long rows must be cut into parts to fill a GPU.
namespace frit::passes::gpu {

/// How many steps of the outermost ordered axis make one part, or none to leave the stage whole.
std::optional<std::int64_t> partial_length(const Stage& stage);

/// Cuts a scan or an arg-reduction with too few rows into stages over parts. Other stages stay
/// whole.
std::vector<Stage> split_in_order(Stage stage, LoopContext& context);

}  // namespace frit::passes::gpu
