#pragma once

#include "ir/graph/graph.h"

namespace frit::passes {

/// Takes a functional graph of users' ops, and lets each reduction of what a mask selects run over
/// all of the elements instead. Pointwise ops may come between the two. Nothing is then gathered,
/// and the count need not become a size:
///
///   sum(exp(masked_select_static(x, mask)))  ->  sum(where(mask, exp(x), 0))
ir::Graph reduce_under_masks(const ir::Graph& graph);

}  // namespace frit::passes
