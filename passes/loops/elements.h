#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/sizes/guards.h"
#include "passes/loops/materialize.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Lowers graph values as functions from an index to a scalar expression.
class Elements {
 public:
  Elements(const ir::Graph& graph, const std::vector<Role>& roles, LoopContext& context)
      : graph_(graph), roles_(roles), context_(context), buffers_(graph.nodes().size()) {}

  /// From now on, the value is loaded and not computed.
  void bind(ir::ValueId value, ir::BufferId buffer) { buffers_[value.node] = buffer; }
  [[nodiscard]] std::optional<ir::BufferId> buffer_of(ir::ValueId value) const {
    return buffers_[value.node];
  }

  ir::Expr at(ir::ValueId value, const ir::Shape& index);

  /// The index in `indexed` that the index tensors give at `index`.
  ir::Shape indirect_index(ir::ValueId indexed, const std::vector<ir::ValueId>& indices,
                           const ir::Shape& index);
  /// Whether the value has any element.
  ir::Expr has_elements(ir::ValueId value);

  [[nodiscard]] ir::Shape sizes_of(ir::ValueId value) const {
    return canonical_sizes(graph_.type_of(value).sizes);
  }

 private:
  /// An index, which is in range wherever the condition holds.
  struct Site {
    ir::Shape index;
    ir::Expr condition;
    std::unordered_map<std::uint32_t, ir::Expr> known;
  };

  ir::Expr at(ir::ValueId value, Site& site);
  ir::Expr at(ir::ValueId value, ir::Shape index, ir::Expr condition);
  ir::Shape indirect_index(ir::ValueId indexed, const std::vector<ir::ValueId>& indices,
                           Site& site);
  ir::Expr compute(ir::ValueId value, Site& site);
  ir::Expr scalar(const ir::Node& node, Site& site);
  ir::Expr checked(ir::ValueId value, Site& site);
  ir::Expr gathered(const ir::Node& node, Site& site);
  ir::Expr concatenated(const ir::Node& node, const Site& site);
  ir::Expr short_reduction(const ir::Node& node, const Site& site);
  [[nodiscard]] ir::Shape viewed_index(ir::ValueId view, const ir::Shape& index) const;

  const ir::Graph& graph_;
  const std::vector<Role>& roles_;
  LoopContext& context_;
  std::vector<std::optional<ir::BufferId>> buffers_;
  std::unordered_map<std::uint32_t, std::uint32_t> check_numbers_;
};

}  // namespace frit::passes
