#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace frit::passes {

/// One item for each value of a graph.
template <class Item>
class ValueMap {
 public:
  explicit ValueMap(const ir::Graph& graph) {
    std::size_t count = 0;
    for (const ir::Node& node : graph.nodes()) {
      first_.push_back(count);
      count += node.types.size();
    }
    items_.resize(count);
  }

  Item& operator[](ir::ValueId value) { return items_[first_[value.node] + value.result]; }
  const Item& operator[](ir::ValueId value) const {
    return items_[first_[value.node] + value.result];
  }

 private:
  std::vector<std::size_t> first_;
  std::vector<Item> items_;
};

}  // namespace frit::passes
