#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph/graph.h"

namespace frit::ir {

/// One item for each value of a graph.
template <class Item>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph) {
    std::size_t count = 0;
    for (const Node& node : graph.nodes()) {
      first_.push_back(count);
      count += node.types.size();
    }
    items_.resize(count);
  }

  Item& operator[](ValueId value) { return items_[first_[value.node] + value.result]; }
  const Item& operator[](ValueId value) const { return items_[first_[value.node] + value.result]; }

 private:
  std::vector<std::size_t> first_;
  std::vector<Item> items_;
};

}  // namespace frit::ir
