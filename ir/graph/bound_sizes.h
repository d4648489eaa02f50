#pragma once

#include <optional>
#include <vector>

#include "ir/graph/graph.h"

// The nodes that bind symbols. See ir/sizes/bound_symbols.h.
namespace frit::ir {

/// The symbol of a `bind_size` or a `prim.bind_size`.
std::optional<int> symbol_bound_by(const Node& node);

/// Whether the node binds a symbol, or holds a graph that does.
bool binds_sizes(const Node& node);

/// At any depth, in ascending order.
std::vector<int> bound_symbols_of(const Graph& graph);

/// The last of the `bound` symbols that the node's arguments or types mention.
std::optional<int> last_needed(const Node& node, std::span<const int> bound);

}  // namespace frit::ir
