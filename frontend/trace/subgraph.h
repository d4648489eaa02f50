#pragma once

// Extracts subgraphs from a traced graph.

#include <cstddef>
#include <set>
#include <span>
#include <vector>

#include "ir/format/graph_json.h"
#include "ir/graph/value_map.h"

namespace frit::frontend {

/// A scope that has these symbols, and assumes these guards.
class GraphScope : public ir::SymbolScope {
 public:
  GraphScope(std::span<const ir::SavedSymbol> symbols, std::span<const ir::Guard> guards,
             bool is_exact);
};

/// Says which values of a graph are live at each cut. A cut is a position between two nodes: cut
/// `n` has `n` nodes before it.
class Lifetimes {
 public:
  explicit Lifetimes(const ir::Graph& graph);

  /// Whether any node after the cut needs the value.
  [[nodiscard]] bool outlives(ir::ValueId value, std::size_t cut) const {
    return last_uses_[value] >= cut;
  }
  /// Whether any node writes the value's memory.
  [[nodiscard]] bool is_written(ir::ValueId value) const {
    return written_.contains(bases_[value]);
  }
  /// The results of the calls between two cuts that outlive the second.
  [[nodiscard]] std::vector<ir::ValueId> live_results(std::size_t first, std::size_t last) const;
  /// Marks the calls between two cuts, for `subgraph_of`. So that the subgraph means the same
  /// alone, it also marks the literals that they read, and the views through which they write.
  [[nodiscard]] std::vector<bool> window(std::size_t first, std::size_t last) const;

 private:
  const ir::Graph& graph_;
  ir::ValueMap<ir::ValueId> bases_;
  std::set<ir::ValueId> written_;
  ir::ValueMap<std::size_t> last_uses_;
};

struct Subgraph {
  ir::Graph graph;
  /// The value of the whole graph that each placeholder stands for.
  std::vector<ir::ValueId> inputs;
};

/// The marked calls, with a placeholder for all else that they read. It needs the graph's scope.
Subgraph subgraph_of(const ir::Graph& whole, const std::vector<bool>& kept,
                     std::span<const ir::ValueId> outputs);

/// The value that allocated the memory which `value` views. The graph need not be finished.
ir::ValueId base_of(const ir::Graph& graph, ir::ValueId value);
/// The nodes that lead to what a value holds after the last node, the writes to what they read
/// among them. The graph need not be finished.
std::set<std::uint32_t> nodes_leading_to(const ir::Graph& graph, ir::ValueId value);
/// The nodes that allocate the memory which any of these nodes writes.
std::set<std::uint32_t> written_by(const ir::Graph& graph, const std::set<std::uint32_t>& nodes);
/// The position of a placeholder among the inputs.
std::size_t input_position(const ir::Graph& graph, std::uint32_t placeholder);

/// Whether it is a call that gives a plain number, which the compiler sees as a constant.
bool is_literal(const ir::Node& node);
bool is_write(const ir::Node& node);

}  // namespace frit::frontend
