#pragma once

#include <vector>

#include "ir/graph/graph.h"
#include "ir/program/boundary.h"
#include "passes/lowering/materialize.h"

namespace frit::passes {

/// The value whose elements `value` has, in another shape or order, without a buffer of its own.
ir::ValueId rearranged_source(const ir::Graph& graph, const Materialization& reasons,
                              ir::ValueId value);

/// Gives a flag for each node: whether it is an update or a scatter after which nothing needs its
/// base. `write_in_place` can then let it overwrite that.
///
/// A value that is computed inside its readers reads the base when they run, which may be after the
/// update. If it is small, it gets a reason to be stored, as `row` does in this swap:
///
///   row = x[0].clone(); x[0] = x[1]; x[1] = row
std::vector<bool> find_overwrites(const ir::Graph& graph, const ir::Boundary& boundary,
                                  Materialization& reasons);

}  // namespace frit::passes
