#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/sizes/guards.h"

namespace frit::ir {
struct Interface;
}  // namespace frit::ir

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

/// The same for one call of a primitive in ir/ops/control_flow.h. Its graphs are replayed as
/// blocks.
std::vector<Tensor> replay_control_flow(const ir::Call<Tensor>& call,
                                        std::span<const ir::SymInt> symbols);

/// An integer argument of a saved function.
struct GivenInteger {
  std::string_view name;
  /// The integer as an expression of the graph's symbols.
  ir::SymInt form;
  ir::SymInt value;
};

/// Binds the graph's symbols from the inputs and integers, raises unless these have the declared
/// dtypes and sizes and pass the guards, and replays. The inputs may have any layout unless layouts
/// are fixed, and a plain rank-0 tensor will do for a number. `symbols` holds a value for each,
/// which those that the call gives replace.
std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              std::span<const GivenInteger> integers,
                              std::span<const ir::Guard> guards, const ir::Interface& interface,
                              ir::Shape& symbols);

/// The same with no integers and free layouts.
std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              std::span<const std::int64_t> examples,
                              std::span<const ir::Guard> guards);

}  // namespace frit::frontend
