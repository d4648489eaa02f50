#include "frontend/compile/example_sizes.h"

#include <algorithm>
#include <set>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/trace/subgraph.h"

namespace frit::frontend {

using runtime::Array;

std::optional<Array> ExampleSizes::input_at(std::uint32_t placeholder) const {
  const std::vector<ir::ValueId>& inputs = trace_.graph().inputs();
  const InputSource& source =
      trace_.sources()[std::ranges::lower_bound(inputs, ir::ValueId{placeholder}) - inputs.begin()];
  if (source.kind == InputSource::Kind::random_key) {
    return array_of(default_mode().number(std::int64_t{placeholder}));
  }
  if (source.kind == InputSource::Kind::float_argument) {
    return array_of(default_mode().number(examples_.scalars[source.argument]));
  }
  const bool is_captured = source.kind == InputSource::Kind::captured;
  const auto* array = std::get_if<Array>(
      &state_of(is_captured ? source.captured : examples_.tensors[source.argument]).content);
  // The graph does not say where its values are, so all that might not mix goes to the device.
  return array != nullptr
             ? std::optional(array->rank() > 0 ? moved_to(trace_.device(), *array) : *array)
             : std::nullopt;
}

std::optional<std::int64_t> ExampleSizes::operator()(ir::ValueId count) {
  const ir::Graph& graph = trace_.graph();
  const std::set<std::uint32_t> nodes = nodes_leading_to(graph, count);
  std::set<std::uint32_t> written;
  for (const std::uint32_t index : nodes) {
    if (const ir::Node& node = graph.nodes()[index]; is_write(node)) {
      written.insert(base_of(graph, node.call.operands.front()).node);
    }
  }
  const Mode::Entered eager(default_mode());
  Values fresh;
  Values& values = written.empty() ? known_ : fresh;
  for (const std::uint32_t index : nodes) {
    const ir::Node& node = graph.nodes()[index];
    if (values.contains(index)) {
      continue;
    }
    if (node.kind == ir::Node::Kind::call) {
      ir::Call<Tensor> call =
          node.call.map([&](ir::ValueId value) { return values.at(value.node).at(value.result); });
      convert_sizes(call.arguments, ir::example_of);
      values[index] = default_mode().call(call, trace_.device(), {});
    } else if (const std::optional<Array> input = input_at(index); !input) {
      return std::nullopt;
    } else if (written.contains(index)) {
      const Sandbox copy({&*input, 1}, {}, {}, Sandbox::Place::same_device);
      values[index] = {make_tensor(copy.relocated(*input))};
    } else {
      values[index] = {make_tensor(*input)};
    }
  }
  return values.at(count.node).at(count.result).item<std::int64_t>();
}

}  // namespace frit::frontend
