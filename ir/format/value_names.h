#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::ir {

/// What printed graphs call each node: an input's own name where that is plain and unique, and
/// otherwise "%" and a number. No name needs quoting or escaping.
class ValueNames {
 public:
  explicit ValueNames(const Graph& graph);

  [[nodiscard]] const std::string& of_node(std::size_t node) const { return names_[node]; }
  /// Such as "x", "%3" or, from an op with several results, "%4[1]".
  [[nodiscard]] std::string of_value(ValueId value) const;

 private:
  const Graph& graph_;
  std::vector<std::string> names_;
};

/// Whether the node's results are a list or a tuple, even if there is only one.
bool has_indexed_results(const Node& node);

}  // namespace frit::ir
