#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ir/guards.h"

namespace frit::frontend {

/// Runs a graph op by op through dispatch: eagerly, or into this thread's trace. Symbol `n` of the
/// graph stands for `symbols[n]`. Nothing is checked but what the ops check themselves.
std::vector<Tensor> replay(const ir::Graph& graph, std::span<const Tensor> inputs,
                           std::span<const ir::SymInt> symbols);

/// Binds the graph's symbols from the inputs, raises unless these have the placeholders' dtypes and
/// sizes and pass the guards, and replays. The inputs may have any layout, and a plain rank-0
/// tensor will do for a number. A symbol that no input gives takes its value from `examples`.
std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              std::span<const std::int64_t> examples,
                              std::span<const ir::Guard> guards);

}  // namespace frit::frontend
