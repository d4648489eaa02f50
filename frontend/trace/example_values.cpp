#include "frontend/trace/example_values.h"

#include <set>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/trace/replay.h"
#include "frontend/trace/subgraph.h"
#include "ir/graph/converted_sizes.h"
#include "ir/ops/primitives.h"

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

std::optional<Tensor> ExampleValues::operator()(ir::ValueId value) {
  const ir::Graph& graph = trace_.graph();
  const std::set<std::uint32_t> nodes = nodes_leading_to(graph, value);
  const std::set<std::uint32_t> written = written_by(graph, nodes);
  const Mode::Entered eager(default_mode());
  Values fresh;
  Values& values = written.empty() ? known_ : fresh;
  const auto tensor_of = [&values](ir::ValueId id) { return values.at(id.node).at(id.result); };
  for (const std::uint32_t index : nodes) {
    const ir::Node& node = graph.nodes()[index];
    if (values.contains(index)) {
      continue;
    }
    if (node.kind == ir::Node::Kind::call) {
      values.emplace(index, run_on_examples(node.call.map(tensor_of), trace_.device()));
    } else if (const std::optional<Array> input = input_at(index); !input) {
      return std::nullopt;
    } else if (written.contains(index)) {
      const Sandbox copy({&*input, 1}, {}, {}, Sandbox::Place::same_device);
      values[index] = {make_tensor(copy.relocated(*input))};
    } else {
      values[index] = {make_tensor(*input)};
    }
  }
  return tensor_of(value);
}

}  // namespace frit::frontend
