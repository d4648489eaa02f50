#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/sizes/guards.h"

namespace frit::ir {
struct Interface;
}  // namespace frit::ir

// Checks a call against a saved graph, and then replays the graph.
namespace frit::frontend {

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
