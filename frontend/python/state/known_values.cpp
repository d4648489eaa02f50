#include "frontend/python/state/known_values.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/eager.h"
#include "frontend/trace/subgraph.h"
#include "ir/graph/converted_sizes.h"
#include "runtime/eager/elements.h"

namespace frit::python {
namespace {

using frontend::base_of;
using frontend::InputSource;
using frontend::Trace;
using runtime::Array;

bool is_in_placeholder(const ir::Graph& graph, ir::ValueId value) {
  return graph.node_of(base_of(graph, value)).kind == ir::Node::Kind::placeholder;
}

const InputSource& source_of(const Trace& trace, std::uint32_t placeholder) {
  const std::vector<ir::ValueId>& inputs = trace.graph().inputs();
  return trace
      .sources()[std::ranges::lower_bound(inputs, ir::ValueId{placeholder}) - inputs.begin()];
}

/// Empty if the placeholder's value is not to be known.
std::optional<Array> example_of(const frontend::TraceArguments& arguments,
                                const InputSource& source, KnownValues& known) {
  if (Trace* const enclosing = Trace::current()->enclosing()) {
    const frontend::Mode::Entered entered(*enclosing);
    const std::optional<KnownValues> outside =
        source.captured.defined() ? known_values(arguments, source.captured) : std::nullopt;
    if (!outside) {
      return std::nullopt;
    }
    known.state.insert(known.state.end(), outside->state.begin(), outside->state.end());
    Array array = frontend::array_of(outside->values);
    array.is_number = frontend::type_of(source.captured).is_number;
    return array;
  }
  const detail::Leaves& examples = arguments.examples();
  if (source.kind == InputSource::Kind::float_argument) {
    Trace::current()->pin_float(source.argument);
    const double value = examples.scalars[source.argument].to_double();
    Array number = Array::allocate(ir::TensorType::number(DType::f64));
    std::memcpy(number.data, &value, sizeof(value));
    return number;
  }
  const bool is_state = source.kind == InputSource::Kind::tensor_argument &&
                        source.argument >= arguments.stand_ins().tensors.size();
  if (!is_state && source.kind != InputSource::Kind::captured) {
    return std::nullopt;
  }
  if (is_state) {
    known.state.push_back(source.argument);
  }
  const Array& array =
      frontend::array_of(is_state ? examples.tensors[source.argument] : source.captured);
  return array.device.is_gpu() ? std::nullopt : std::optional(array);
}

}  // namespace

std::optional<KnownValues> known_values(const frontend::TraceArguments& arguments,
                                        const Tensor& traced) {
  Trace& trace = *Trace::current();
  const ir::ValueId wanted = trace.value_of(traced);
  const ir::Graph& graph = trace.graph();
  const std::set<std::uint32_t> nodes = frontend::nodes_leading_to(graph, wanted);
  const auto writes_input = [&graph](std::uint32_t index) {
    const ir::Node& node = graph.nodes()[index];
    return frontend::is_write(node) && is_in_placeholder(graph, node.call.operands.front());
  };
  if (std::ranges::any_of(nodes, writes_input)) {
    return std::nullopt;
  }
  KnownValues known;
  std::map<std::uint32_t, std::vector<Array>> values;
  for (const std::uint32_t index : nodes) {
    if (graph.nodes()[index].kind == ir::Node::Kind::placeholder) {
      const std::optional<Array> example = example_of(arguments, source_of(trace, index), known);
      if (!example) {
        return std::nullopt;
      }
      values[index] = {*example};
    }
  }
  const auto array_of = [&](ir::ValueId value) { return values.at(value.node).at(value.result); };
  for (const std::uint32_t index : nodes) {
    if (const ir::Node& node = graph.nodes()[index]; node.kind == ir::Node::Kind::call) {
      ir::Call<Array> call = node.call.map(array_of);
      ir::convert_sizes(call.arguments, ir::guard_value);
      values[index] = frontend::run_on({}, call);
    }
  }
  known.values = snapshot(frontend::make_tensor(array_of(wanted)));
  return known;
}

bool is_written_since(const Tensor& traced, std::size_t first_node) {
  Trace& trace = *Trace::current();
  const ir::ValueId value = trace.value_of(traced);
  const ir::Graph& graph = trace.graph();
  const ir::ValueId base = base_of(graph, value);
  const auto writes_it = [&](const ir::Node& node) {
    return frontend::is_write(node) && base_of(graph, node.call.operands.front()) == base;
  };
  return std::ranges::any_of(std::span(graph.nodes()).subspan(first_node), writes_it);
}

bool is_in_input(const Tensor& traced) {
  Trace& trace = *Trace::current();
  const ir::ValueId value = trace.value_of(traced);
  return is_in_placeholder(trace.graph(), value);
}

bool writes_an_input(std::size_t first_node) {
  const ir::Graph& graph = Trace::current()->graph();
  const auto writes_one = [&graph](const ir::Node& node) {
    return frontend::is_write(node) && is_in_placeholder(graph, node.call.operands.front());
  };
  return std::ranges::any_of(std::span(graph.nodes()).subspan(first_node), writes_one);
}

std::optional<std::pair<std::size_t, std::size_t>> memory_of(const Tensor& tensor) {
  if (!std::holds_alternative<detail::TracedTensor>(frontend::state_of(tensor).content)) {
    return std::nullopt;
  }
  Trace& trace = *Trace::current();
  const ir::ValueId base = base_of(trace.graph(), trace.value_of(tensor));
  return std::pair(base.node, base.result);
}

std::vector<ViewStep> views_leading_to(const Tensor& traced) {
  Trace& trace = *Trace::current();
  std::vector<ViewStep> steps;
  for (ir::ValueId value = trace.value_of(traced); trace.graph().node_of(value).is_view;) {
    steps.push_back({trace.graph().node_of(value).call, value.result});
    value = steps.back().call.operands.front();
  }
  std::ranges::reverse(steps);
  return steps;
}

Tensor snapshot(const Tensor& tensor) {
  const Array& array = frontend::array_of(tensor);
  Array copy = runtime::eager::allocate_contiguous(array.dtype, array.sizes);
  runtime::eager::copy_elements(copy, array);
  copy.read_only = true;
  return frontend::make_tensor(std::move(copy));
}

}  // namespace frit::python
