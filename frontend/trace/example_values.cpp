#include "frontend/trace/example_values.h"

#include <algorithm>
#include <set>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/trace/replay.h"
#include "frontend/trace/subgraph.h"
#include "ir/graph/converted_sizes.h"
#include "ir/ops/primitives/primitives.h"

namespace frit::frontend {
namespace {

using runtime::Array;

std::vector<Tensor> run_on_examples(ir::Call<Tensor> call, Device device) {
  if (ir::role_of(call) == ir::prim::Role::control_flow) {
    const std::vector<std::int64_t>& examples = ir::SymbolScope::current()->examples();
    const DefaultDevice scope(device);
    return replay_control_flow(call, ir::Shape(examples.begin(), examples.end()));
  }
  ir::convert_sizes(call.arguments, ir::example_of);
  return default_mode().call(call, device, {});
}

}  // namespace

std::optional<Array> ExampleValues::input_at(std::uint32_t placeholder) const {
  const InputSource& source = trace_.sources()[input_position(trace_.graph(), placeholder)];
  if (source.kind == InputSource::Kind::random_key) {
    return array_of(default_mode().number(std::int64_t{placeholder}));
  }
  const std::optional<Tensor> example = example_of_(source);
  const auto* array = example ? std::get_if<Array>(&state_of(*example).content) : nullptr;
  // The graph does not say where its values are, so all that might not mix goes to the device.
  return array != nullptr
             ? std::optional(array->rank() > 0 ? moved_to(trace_.device(), *array) : *array)
             : std::nullopt;
}

bool ExampleValues::can_follow(std::uint32_t index) const {
  const ir::Graph& graph = trace_.graph();
  const auto is_overwritten = [&](ir::ValueId operand) {
    const auto last = progress_.last_writes.find(base_of(graph, operand).node);
    return last != progress_.last_writes.end() && last->second > index;
  };
  return progress_.results.contains(index) ||
         std::ranges::none_of(graph.nodes()[index].call.operands, is_overwritten);
}

std::optional<Tensor> ExampleValues::operator()(ir::ValueId value) {
  const ir::Graph& graph = trace_.graph();
  const std::set<std::uint32_t> nodes = nodes_leading_to(graph, value);
  const std::set<std::uint32_t> written = written_by(graph, nodes);
  const Mode::Entered eager(default_mode());
  if (std::ranges::any_of(written, [&](auto base) { return progress_.borrowed.contains(base); }) ||
      !std::ranges::all_of(nodes, [&](std::uint32_t index) { return can_follow(index); })) {
    progress_ = {};
  }
  auto& values = progress_.results;
  const auto tensor_of = [&values](ir::ValueId id) { return values.at(id.node).at(id.result); };
  for (const std::uint32_t index : nodes) {
    const ir::Node& node = graph.nodes()[index];
    if (values.contains(index)) {
      continue;
    }
    if (node.kind == ir::Node::Kind::call) {
      values.emplace(index, run_on_examples(node.call.map(tensor_of), trace_.device()));
      if (is_write(node)) {
        progress_.last_writes[base_of(graph, node.call.operands.front()).node] = index;
      }
    } else if (const std::optional<Array> input = input_at(index); !input) {
      return std::nullopt;
    } else if (written.contains(index)) {
      const Sandbox copy({&*input, 1}, {}, {}, Sandbox::Place::same_device);
      values[index] = {make_tensor(copy.relocated(*input))};
    } else {
      values[index] = {make_tensor(*input)};
      progress_.borrowed.insert(index);
    }
  }
  return tensor_of(value);
}

}  // namespace frit::frontend
