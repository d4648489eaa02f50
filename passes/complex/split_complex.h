#pragma once

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"

namespace frit::passes {

bool has_complex_values(const ir::Graph& graph);

/// Takes a graph of primitives, and gives one in which each complex value is two real ones:
///
///   z * w  ->  (z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)
///
/// Complex inputs and destinations become real views of the same memory in `boundary`. What the
/// caller gets back stays complex.
ir::Graph split_complex(const ir::Graph& decomposed, ir::Boundary& boundary);

}  // namespace frit::passes
