#pragma once

#include "passes/lowering/elements.h"
#include "passes/serial/kernel_writer.h"

namespace frit::passes::serial {

/// One graph of a loop or a branch, unrolled into scalar expressions. Each small value becomes a
/// table. A large one is computed only at the indices at which something reads it.
class Body final : public Elements {
 public:
  /// Adds the graph's statements to the kernel. They have no effect unless `active` holds.
  Body(const ir::Graph& graph, std::vector<Tensor> inputs, ir::Expr active, KernelWriter& kernel);

  /// It may refer to this body.
  Tensor tensor_of(ir::ValueId value);
  /// The graph's outputs, which do not. Declines if one is neither small nor in memory.
  std::vector<Tensor> outputs();
  Table table_of(ir::ValueId value);

 private:
  void add(ir::ValueId value);
  [[nodiscard]] bool is_worth_a_table(ir::ValueId value) const;
  ir::Expr compute(ir::ValueId value, Site& site) override;
  ir::Expr defined(ir::ValueId value, Site& site);
  ir::Expr multiplied(ir::ValueId value, const Site& site);
  [[nodiscard]] bool needs_own_loop(ir::ValueId value, const ir::SymInt& terms) const;
  ir::Expr folded(ir::Reduction reduction, DType dtype, const ir::SymInt& terms,
                  const std::function<ir::Expr(const ir::SymInt& position, DType wide)>& term_at);
  ir::Expr reduced(ir::ValueId value, Site& site);
  ir::Expr scanned(const ir::prim::Scan<ir::ValueId>& scan, const Site& site);
  [[nodiscard]] ir::Expr when_active(ir::Expr checked) const;
  [[nodiscard]] std::int64_t unrolled_length(ir::ValueId value, std::int64_t axis) const;

  Tensor scattered(const ir::prim::Scatter<ir::ValueId>& scatter);
  Tensor updated(const ir::prim::Update<ir::ValueId>& update);
  Tensor writable(ir::ValueId base, const Table& values);
  void write(Tensor& tensor, const Write& write) const;

  const ir::Graph& graph_;
  KernelWriter& kernel_;
  ir::Expr active_;
  ir::ValueMap<std::optional<Tensor>> tensors_;
  int depth_ = 0;
};

}  // namespace frit::passes::serial
