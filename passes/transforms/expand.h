#pragma once

#include <optional>

#include "passes/transforms/graphs.h"

namespace frit::passes {

/// Whether any call, at any depth, is one of the primitives of ir/ops/primitives/transforms.h.
bool has_transforms(const ir::Graph& graph);

/// Takes a functional graph, and gives one in which each transform, at any depth, has been replaced
/// by the ordinary ops that compute it:
///
///   vjp({y = sin(a)}, x, g)  ->  sin(x), mul(g, cos(x))
///
/// Users' ops stay whole unless a transform had to look inside them.
ir::Graph expand_transforms(const ir::Graph& functional);

/// Whether what a transform emits will be differentiated in turn.
enum class Next : std::uint8_t { nothing, differentiation };

/// What to do with a call for which a transform has no rule: a functional graph of simpler calls
/// that takes the call's operands. It is one level of a user's op's decomposition, the fallback of
/// a library call, or another transform's expansion. The other primitives have none.
/// Its outputs may be tensors where the call's results are numbers, or the other way round.
/// `operands` are what now stands for the node's, of which only the plain numbers matter.
std::optional<ir::Graph> simpler_form(const ir::Graph& graph, const ir::Node& node,
                                      const ValueList& operands, Next next);

}  // namespace frit::passes
