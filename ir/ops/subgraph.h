#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ir/types/tensor_type.h"

namespace frit::ir {

class Graph;

/// A graph as the argument of a call, such as the body of a loop. It reads only its own inputs, but
/// shares the symbols of the graph around it. It never changes, so copies share it.
///
/// Rules see only its signature. Its members are defined in ir/graph/subgraph.cpp.
class Subgraph {
 public:
  /// This bounds all recursion on nested graphs, and keeps a graph's file within JSON's own limit.
  static constexpr int max_depth = 12;

  /// The graph has its output node. Raises if it is nested too deeply.
  explicit Subgraph(std::shared_ptr<const Graph> graph);

  [[nodiscard]] const Graph& graph() const { return *graph_; }
  [[nodiscard]] std::vector<TensorType> input_types() const;
  [[nodiscard]] std::vector<TensorType> output_types() const;
  /// Whether any call in it, at any depth, may raise an error at run time.
  [[nodiscard]] bool may_raise() const { return may_raise_; }

  /// As in ir/graph/equality.h.
  [[nodiscard]] std::size_t hash() const { return hash_; }
  bool operator==(const Subgraph& other) const;

 private:
  std::shared_ptr<const Graph> graph_;
  std::size_t hash_;
  int depth_ = 1;
  bool may_raise_ = false;
};

}  // namespace frit::ir
