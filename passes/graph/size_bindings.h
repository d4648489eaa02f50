#pragma once

#include "ir/graph/graph.h"
#include "ir/program/program.h"

// What the pipeline does for sizes that depend on data. See ir/sizes/bound_symbols.h.
namespace frit::passes {

/// Takes a functional graph, and removes each binding, at any depth, whose symbol no node and no
/// guard mentions. Raises if a node mentions one before it is bound.
ir::Graph drop_unused_bindings(const ir::Graph& graph);

/// Gives each step that binds a symbol the guards of this scope that wait for that symbol. The
/// first `planned` of the guards are those that `write_in_place` saw.
void place_guards(ir::Program& program, std::size_t planned);

}  // namespace frit::passes
