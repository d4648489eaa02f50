#pragma once

#include <frit/tensor.h>

#include <functional>
#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::frontend {

/// The value when symbol `n` stands for `symbols[n]`.
ir::SymInt bound(const ir::SymInt& value, std::span<const ir::SymInt> symbols);

/// Runs a graph op by op through dispatch: eagerly, or into this thread's trace. Symbol `n` of the
/// graph stands for `symbols[n]`. Nothing is checked but what the ops check themselves.
std::vector<Tensor> replay(const ir::Graph& graph, std::span<const Tensor> inputs,
                           std::span<const ir::SymInt> symbols);

/// The same, but `symbols` receives the sizes that the graph binds, and `on_bind` is then told.
std::vector<Tensor> replay(const ir::Graph& graph, std::span<const Tensor> inputs,
                           ir::Shape& symbols, const std::function<void(int symbol)>& on_bind);

/// The same for one call of a primitive in ir/ops/primitives/control_flow.h. Its graphs are
/// replayed as blocks.
std::vector<Tensor> replay_control_flow(const ir::Call<Tensor>& call,
                                        std::span<const ir::SymInt> symbols);

}  // namespace frit::frontend
