#pragma once

#include "ir/graph/graph.h"
#include "ir/program/library_call.h"

namespace frit::passes {

/// Whether the node is prim.linalg, prim.solve, prim.fft or a call of a GPU vendor's library.
bool is_custom_call(const ir::Node& node);

/// The work of such a node, without the places of its results.
ir::CustomCall custom_call(const ir::Graph& graph, const ir::Node& node);

/// The order in memory of a result's axes that the library writes fastest.
ir::Axes preferred_order(const ir::Graph& graph, ir::ValueId result);

}  // namespace frit::passes
