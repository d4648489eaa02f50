#pragma once

#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// A buffer starts at the first element, whatever the offset of the tensor that it holds.
ir::TensorType buffer_layout(const ir::TensorType& type);

/// Whether two layouts put each element at the same place.
bool same_layout(const ir::TensorType& left, const ir::TensorType& right);
/// A contiguous layout with the type's dtype and sizes.
ir::TensorType row_major(const ir::TensorType& type);
bool is_row_major(const ir::TensorType& type);

/// Chooses the buffer and the layout of each stored value of a graph. A value that the function
/// returns is written straight to its destination wherever the layouts allow.
class ValueBuffers {
 public:
  ValueBuffers(const ir::Graph& graph, const ir::Boundary& boundary, LoopContext& context,
               ir::BufferId first_input)
      : graph_(graph), boundary_(boundary), context_(context), first_input_(first_input) {}

  /// Lets the nodes behind the outputs write straight to their destinations, and returns the
  /// outputs that need a copy.
  std::vector<std::size_t> assign_destinations();

  /// The values that are written straight to a destination.
  [[nodiscard]] const std::unordered_map<ir::ValueId, ir::BufferId>& assigned() const {
    return assigned_;
  }

  ir::BufferId destination_storage(std::size_t output, ir::TensorType layout);

  /// The value's buffer. Unless its layout is already settled, it has the axes in `order`.
  ir::BufferId storage_for(ir::ValueId value, const ir::Axes& order);

 private:
  const ir::Graph& graph_;
  const ir::Boundary& boundary_;
  LoopContext& context_;
  const ir::BufferId first_input_;
  std::unordered_map<ir::ValueId, ir::BufferId> assigned_;
};

}  // namespace frit::passes
