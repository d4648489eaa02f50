#pragma once

#include <cstdint>
#include <span>

#include "ir/graph/graph.h"
#include "ir/ops/primitives/primitives.h"
#include "ir/program/expr.h"

// A short row is sorted by a fixed sequence of exchanges. That is a scalar expression with no
// branch, so it fuses with its neighbours, and each lane of a vector can sort a row of its own.
namespace frit::passes {

inline constexpr std::int64_t longest_network_row = 32;

/// Whether the sort's rows have a constant length, and are short enough for a network.
bool suits_network(const ir::Graph& graph, const ir::prim::Sort<ir::ValueId>& sort);

/// The position of the key that a stable sort puts at `place`, which is below `count`.
ir::Expr sorted_position(std::span<const ir::Expr> keys, const ir::SymInt& place,
                         const ir::SymInt& count);

}  // namespace frit::passes
