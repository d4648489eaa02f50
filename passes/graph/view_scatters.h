#pragma once

#include <map>

#include "ir/graph/graph.h"

namespace frit::passes {

/// Turns `slice_scatter` and its kin into `prim.update`. PyTorch's own functionalization gives one
/// of them for each view that a write goes through, and all but the innermost fill a large part of
/// the tensor. Such a nest becomes one update, of the elements that change:
///
///   slice_scatter(x, select_scatter(x[1:-1], y, 1, 0), 0, 1, -1)  ->  update of x[1:-1, 0] with y
class ViewScatters {
 public:
  explicit ViewScatters(ir::Graph& functional) : graph_(functional) {}

  static bool includes(ir::Op op);

  /// Adds what stands for the call to the graph. Its result is stored with `layout`.
  ir::ValueId add(const ir::Call<ir::ValueId>& scatter, const ir::TensorType& layout,
                  const std::string& source);

 private:
  [[nodiscard]] bool is_filled_view(ir::ValueId value, const ir::Call<ir::ValueId>& scatter) const;

  ir::Graph& graph_;
  /// The call behind each update that has been added.
  std::map<ir::ValueId, ir::Call<ir::ValueId>> scatters_;
};

}  // namespace frit::passes
