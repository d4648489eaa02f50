#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/graph/interpret.h"
#include "passes/decompositions/value.h"

namespace frit::passes {

using Values = ir::Values<Value>;
/// Emits what stands for one call. `builder.emit(node.call.map(values))` leaves it as it is.
using CallRewrite =
    std::function<std::vector<Value>(Builder& builder, const ir::Node& node, const Values& values)>;

/// As `ir::rewrite`, for a pass that is written in the vocabulary of decompositions. The result is
/// functional and holds only primitives, each with the source of the call that it stands for.
ir::Graph rewrite(const ir::Graph& graph, const CallRewrite& on_call);

/// For some calls of a graph, a function that emits their results.
using Replacements =
    std::unordered_map<const ir::Node*, std::function<std::vector<Value>(const Values& values)>>;

/// A rewrite that leaves every other call as it is.
ir::Graph replace_calls(const ir::Graph& graph, const Replacements& replacements);

std::vector<ir::ValueId> ids_of(const std::vector<Value>& values);

}  // namespace frit::passes
