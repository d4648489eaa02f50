#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/graph/value_map.h"
#include "ir/ops/primitives/primitives.h"
#include "ir/sizes/guards.h"
#include "passes/loops/stages.h"

namespace frit::passes {

/// Gives the scalar expression for one element of a graph's value. A value that has a buffer is
/// loaded, and any other is computed from its operands. If only x is stored,
///
///   exp(permute(x, [1, 0])) at [i, j]  ->  exp(x[n*j + i])
class Elements {
 public:
  Elements(const ir::Graph& graph, LoopContext& context)
      : graph_(graph), context_(context), buffers_(graph), decisions_(context.decisions) {}
  virtual ~Elements() = default;
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;

  /// From now on, the value is loaded and not computed.
  void bind(ir::ValueId value, ir::BufferId buffer) { buffers_[value] = buffer; }
  [[nodiscard]] std::optional<ir::BufferId> buffer_of(ir::ValueId value) const {
    return buffers_[value];
  }

  /// Whether the value checks arithmetic on loop indices that is always in range. If so, it is that
  /// arithmetic from now on: it needs no buffer, and the addresses that use it keep their strides.
  bool prove_check(ir::ValueId value);

  ir::Expr at(ir::ValueId value, const ir::Shape& index);
  /// The index need be in range only where the condition holds.
  ir::Expr at(ir::ValueId value, ir::Shape index, ir::Expr condition);

  /// As `at`, but checked inputs are read and tested again, so their check need not copy them.
  ir::Expr rereading_at(ir::ValueId value, const ir::Shape& index);

  /// The index in `indexed` that a scatter's index tensors give at `index`. Most checks run in an
  /// earlier kernel. Indices that are inputs are read and tested again, so that need not copy them.
  ir::Shape indirect_index(ir::ValueId indexed, const std::vector<ir::ValueId>& indices,
                           const ir::Shape& index);
  /// Whether the value has any element.
  ir::Expr has_elements(ir::ValueId value);

  [[nodiscard]] ir::Shape sizes_of(ir::ValueId value) const {
    return canonical_sizes(graph_.type_of(value).sizes);
  }

 protected:
  /// An index, which is in range wherever the condition holds.
  struct Site {
    ir::Shape index;
    ir::Expr condition;
    std::unordered_map<ir::ValueId, ir::Expr> known;
  };

  /// The value of a proven check at `index`, whose entries are axes.
  struct Formula {
    ir::Shape index;
    ir::SymInt value;
  };

  /// The element of a value that has no buffer.
  virtual ir::Expr compute(ir::ValueId value, Site& site);

  /// The nodes of a graph inside another have no place in an explanation.
  void leave_unexplained() { decisions_ = nullptr; }

 private:
  ir::Expr at(ir::ValueId value, Site& site);
  ir::Shape indirect_index(ir::ValueId indexed, const std::vector<ir::ValueId>& indices,
                           Site& site);
  ir::Expr scalar(const ir::Node& node, Site& site);
  ir::Expr checked(ir::ValueId value, Site& site);
  /// What a stored check holds, from its operands. Null unless it checks an input.
  ir::Expr reread(ir::ValueId value, Site& site);
  ir::Expr gathered(const ir::prim::Gather<ir::ValueId>& gather, Site& site);
  ir::Expr concatenated(const ir::prim::Concat<ir::ValueId>& concat, const Site& site);
  ir::Expr unrolled(const ir::prim::Reduce<ir::ValueId>& reduce, const Site& site);
  ir::Expr sorted(const ir::prim::Sort<ir::ValueId>& sort, const Site& site);
  [[nodiscard]] ir::Shape viewed_index(ir::ValueId view, const ir::Shape& index) const;

  const ir::Graph& graph_;
  LoopContext& context_;
  ir::ValueMap<std::optional<ir::BufferId>> buffers_;
  Decisions* decisions_;
  std::unordered_map<std::uint32_t, std::uint32_t> check_numbers_;
  std::unordered_map<ir::ValueId, Formula> proven_checks_;
  bool rereads_checked_inputs_ = false;
};

}  // namespace frit::passes
