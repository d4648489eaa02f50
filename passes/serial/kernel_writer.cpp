#include "passes/serial/kernel_writer.h"

#include <utility>

namespace frit::passes::serial {
namespace {

using ir::Expr;
using ir::Shape;

// These bound the time that goes into a body which is far too large for one kernel.
constexpr std::int64_t most_requests = 100'000;
constexpr std::size_t most_new_expressions = 20'000;

}  // namespace

ir::Block KernelWriter::block_of(const std::function<void()>& write) {
  ir::Block outer = std::exchange(block_, {});
  write();
  return std::exchange(block_, std::move(outer));
}

void KernelWriter::charge() {
  decline_unless(++requests_ <= most_requests &&
                 context_.pool.size() - first_expression_ <= most_new_expressions);
}

Expr KernelWriter::new_variable(DType dtype, const Table& table) {
  return context_.pool.make({.kind = ir::ExprNode::Kind::accumulator,
                             .dtype = dtype,
                             .slot = variable_count_++,
                             .index = dot(table.origin, Shape(table.origin.size(), 1))});
}

Expr KernelWriter::read(const Tensor& tensor, const Shape& index, Expr condition) {
  if (const auto* table = std::get_if<Table>(&tensor)) {
    return table->at(index);
  }
  if (const auto* in_memory = std::get_if<InMemory>(&tensor)) {
    return read_memory(*in_memory, index, condition);
  }
  return std::get<Reader>(tensor)(index, condition);
}

Expr KernelWriter::read_memory(const InMemory& tensor, const Shape& index, Expr condition) {
  decline_unless(states_.at(tensor.buffer) == tensor.state);
  ir::ExprNode load = *context_.element(tensor.buffer, index, condition);
  load.bits = tensor.state;
  Expr value = context_.pool.make(std::move(load));
  // The load must happen now, though its value may be used after the next stores.
  add(ir::Evaluate{value});
  for (const Write& write : tensor.pending) {
    value = write.applied(index, value);
  }
  return value;
}

Table KernelWriter::table_of(const Tensor& tensor, const Shape& sizes) {
  std::optional<Table> table = Table::blank(sizes, batch_);
  decline_unless(table.has_value());
  for (const Shape& point : table->points) {
    table->elements.push_back(read(tensor, point, context_.pool.truth(true)));
  }
  return *std::move(table);
}

void KernelWriter::store(const Table& table, ir::BufferId buffer, const Shape& leading) {
  // Along a batch axis that the table lacks, all positions agree, so only the first one stores.
  const Shape others = without(batch_, table.origin);
  const Expr is_first = context_.pool.nonnegative(-dot(others, Shape(others.size(), 1)));
  for (std::size_t number = 0; number < table.points.size(); ++number) {
    const Shape index = ir::joined(leading, table.points[number]);
    add(ir::Store{context_.element(buffer, index, is_first), table.elements[number]});
  }
}

InMemory KernelWriter::commit(const InMemory& tensor) {
  decline_unless(states_.at(tensor.buffer) == tensor.state);
  for (const auto& [index, value, condition] : tensor.pending) {
    // An address whose condition never holds folds to a constant.
    const Expr address = context_.element(tensor.buffer, index, condition);
    if (address->kind == ir::ExprNode::Kind::load) {
      add(ir::Store{address, value});
    }
  }
  return contents_of(tensor.buffer);
}

}  // namespace frit::passes::serial
