#pragma once

#include <cstdint>

#include "ir/graph/graph.h"

namespace frit::passes {

/// Whether any call, at any depth, selects by a mask.
bool has_selections(const ir::Graph& graph);

enum class Derivatives : std::uint8_t { none, may_be_taken };

/// Takes a functional graph of users' ops, and lets each reduction of what a mask selects run over
/// all of the elements instead. Pointwise ops may come between the two. Nothing is then gathered,
/// and the count need not become a size:
///
///   sum(log(masked_select_static(x, mask)))  ->  sum(where(mask, log(x), 0))
///
/// Likewise for a selection that is written back through its own mask:
///
///   index_put(y, [mask], log(masked_select_static(x, mask)))  ->  where(mask, log(x), y)
///
/// The slope of an element that is left out may be infinite, which would make NaN of its zero
/// gradient. If derivatives may be taken, the inputs are therefore masked too.
ir::Graph reduce_under_masks(const ir::Graph& graph, Derivatives derivatives = Derivatives::none);

}  // namespace frit::passes
