#pragma once

#include <map>

#include "passes/loops/stages.h"
#include "passes/serial/tensors.h"

namespace frit::passes::serial {

/// Collects the statements of one serial kernel, and keeps track of the memory that it overwrites.
class KernelWriter {
 public:
  KernelWriter(ir::Shape batch, LoopContext& context)
      : batch_(std::move(batch)), context_(context), first_expression_(context.pool.size()) {}

  [[nodiscard]] LoopContext& context() const { return context_; }
  [[nodiscard]] const ir::Shape& batch() const { return batch_; }

  void add(ir::Statement statement) { block_.push_back(std::move(statement)); }
  /// Gives the statements that `write` adds, as a block of their own.
  ir::Block block_of(const std::function<void()>& write);
  /// Counts one more element that has been asked for, and declines once there are too many.
  void charge();

  /// A variable of a recurrence, for an element of the table.
  ir::Expr new_variable(DType dtype, const Table& table);

  ir::Expr read(const Tensor& tensor, const ir::Shape& index, ir::Expr condition);
  /// Declines unless the sizes are small.
  Table table_of(const Tensor& tensor, const ir::Shape& sizes);
  /// Stores the table's elements at `leading` and then their own indices.
  void store(const Table& table, ir::BufferId buffer, const ir::Shape& leading = {});

  /// A number for a state of memory, which no load has yet.
  std::int64_t new_state() { return ++state_count_; }
  /// The tensor that the buffer holds now.
  InMemory contents_of(ir::BufferId buffer) { return {buffer, states_[buffer] = new_state(), {}}; }
  /// Stores the pending writes. No other tensor in that buffer can be read afterwards.
  InMemory commit(const InMemory& tensor);

 private:
  ir::Expr read_memory(const InMemory& tensor, const ir::Shape& index, ir::Expr condition);

  ir::Shape batch_;
  LoopContext& context_;
  ir::Block block_;
  std::map<ir::BufferId, std::int64_t> states_;
  std::int64_t state_count_ = 0;
  std::uint32_t variable_count_ = 0;
  std::size_t first_expression_;
  std::int64_t requests_ = 0;
};

}  // namespace frit::passes::serial
