#include "runtime/eager/control_flow.h"

#include <algorithm>

#include "ir/ops/primitives/control_flow.h"
#include "ir/ops/signatures.h"
#include "runtime/core/interrupts.h"
#include "runtime/eager/elements.h"

namespace frit::runtime::eager {
namespace {

namespace prim = ir::prim;
using Arrays = std::vector<Array>;

bool is_true(const Array& flag) {
  return read_elements<std::int64_t>(flag).front() != 0;
}

/// `array[index]`, as a view.
Array row_of(const Array& array, std::int64_t index) {
  ir::TensorType type = array.type();
  type.offset = type.strides.front() * index;
  type.sizes.erase(type.sizes.begin());
  type.strides.erase(type.strides.begin());
  type.names.clear();
  return array.view(type);
}

/// The array as the input of this type. It is a copy if the graph might write it, or if the graph
/// was traced with other strides, on which the choice between views and copies depends.
Array as_input(Array array, const ir::TensorType& type, bool may_be_written) {
  const bool is_contiguous = ir::is_contiguous(type);
  if (may_be_written || (is_contiguous && !ir::is_contiguous(array.type()))) {
    const ir::Axes order = ir::stride_order(type);
    Array copy = Array::allocate(ir::TensorType::dense(type.dtype, array.type().sizes, order));
    copy_elements(copy, array);
    array = std::move(copy);
  }
  array.is_number = type.is_number;
  array.names = type.names;
  return array;
}

Arrays run_by_value(const ir::Subgraph& subgraph, Arrays inputs, const RunGraph& run_graph) {
  const ir::Graph& graph = subgraph.graph();
  const bool writes = std::ranges::any_of(graph.nodes(), [](const ir::Node& node) {
    return node.kind == ir::Node::Kind::call && node.call.op->traits.writes;
  });
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = as_input(inputs[index], graph.type_of(graph.inputs()[index]), writes);
  }
  return run_graph(graph, inputs);
}

Arrays run_while(const prim::While<Array>& loop, const RunGraph& run_graph) {
  Arrays carry = loop.carry;
  InterruptPoll poll;
  while (
      is_true(run_by_value(loop.keep_going, ir::joined(carry, loop.captured), run_graph).front())) {
    carry = run_by_value(loop.body, ir::joined(carry, loop.captured), run_graph);
    poll.between_steps();
  }
  return carry;
}

/// Writes the ys to `outs`, and gives the last carry.
Arrays run_for(const Arrays& outs, const prim::For<Array>& loop, const RunGraph& run_graph) {
  Arrays carry = loop.carry;
  const std::int64_t count = loop.count.constant();
  InterruptPoll poll;
  for (std::int64_t done = 0; done < count; ++done) {
    const std::int64_t index = loop.reverse ? count - 1 - done : done;
    Arrays inputs = ir::joined({allocate_contiguous(DType::i64, {})}, carry);
    write_elements<std::int64_t>(inputs.front(), {index});
    for (const Array& x : loop.xs) {
      inputs.push_back(row_of(x, index));
    }
    carry = run_by_value(loop.body, ir::joined(std::move(inputs), loop.captured), run_graph);
    for (std::size_t result = loop.carry.size(); result < outs.size(); ++result) {
      copy_elements(row_of(outs[result], index), carry[result]);
    }
    carry.resize(loop.carry.size());
    poll.between_steps();
  }
  return carry;
}

}  // namespace

void run_control_flow(const Arrays& outs, const ir::Call<Array>& call, const RunGraph& run_graph) {
  Arrays results;
  if (const auto cond = ir::match<prim::Cond>(call)) {
    results = run_by_value(is_true(cond->pred) ? cond->if_true : cond->if_false, cond->operands,
                           run_graph);
  } else if (const auto loop = ir::match<prim::While>(call)) {
    results = run_while(*loop, run_graph);
  } else {
    results = run_for(outs, ir::as<prim::For>(call), run_graph);
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    copy_elements(outs[index], results[index]);
  }
}

}  // namespace frit::runtime::eager
