#include "passes/transforms/graphs.h"

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/graph/nesting.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/dead_code.h"

namespace frit::passes {

ir::Axes positions_of(const Flags& flags) {
  ir::Axes positions;
  for (std::int64_t position = 0; position < std::ssize(flags); ++position) {
    if (flags[position]) {
      positions.push_back(position);
    }
  }
  return positions;
}

Flags either(Flags left, const Flags& right) {
  for (const std::int64_t position : positions_of(right)) {
    left.at(position) = true;
  }
  return left;
}

Flags flags_at(const ir::Axes& positions, std::size_t count) {
  Flags flags(count);
  for (const std::int64_t position : positions) {
    flags.at(position) = true;
  }
  return flags;
}

ir::Types types_of(const ValueList& values) {
  ir::Types types;
  types.reserve(values.size());
  for (const Value& value : values) {
    types.push_back(value.type());
  }
  return types;
}

Value zeros(Builder& builder, const ir::TensorType& type) {
  return builder.full(type.sizes, 0, type.dtype);
}

Value as_declared(const Value& value, const ir::TensorType& type) {
  if (value.type().is_number == type.is_number) {
    return value;
  }
  return type.is_number ? call("as_number", value) : cast(value, value.dtype());
}

ir::Graph graph_of(const ir::Types& inputs, const GraphBody& body) {
  ir::Graph graph(ir::Graph::Form::functional);
  Builder builder(graph, Builder::Mode::record);
  ValueList placeholders;
  for (const ir::TensorType& type : inputs) {
    placeholders.push_back(builder.placeholder(fmt::format("arg{}", placeholders.size()), type));
  }
  graph.add_output(ids_of(body(builder, placeholders)));
  return remove_dead_code(std::move(graph));
}

ir::Subgraph subgraph_of(const ir::Types& inputs, const GraphBody& body) {
  return ir::as_subgraph(graph_of(inputs, body));
}

ir::Graph graph_of(const ir::Call<ir::TensorType>& call) {
  return graph_of(call.operands, [&](Builder& builder, const ValueList& inputs) {
    return builder.emit({call.op, inputs, call.arguments});
  });
}

void adopt_source(Builder& builder, const ir::Node& node) {
  if (!node.source.empty()) {
    builder.set_source(node.source);
  }
}

ValueList inline_graph(Builder& builder, const ir::Graph& graph, const ValueList& inputs) {
  const auto on_input = [&](const ir::Node& node, std::size_t position) {
    return as_declared(inputs.at(position), node.types.front());
  };
  return ir::interpret<Value>(graph, on_input, [&](const ir::Node& node, const Values& values) {
    adopt_source(builder, node);
    return builder.emit(node.call.map(values));
  });
}

Origin Origin::entered(const ir::Node& node) const {
  const bool is_users = op.empty() && ir::role_of(node.call) != prim::Role::transform;
  return {is_users ? node.call.op->name : op, node.source.empty() ? source : node.source};
}

void Origin::apply_to(Builder& builder) const {
  if (!source.empty()) {
    builder.set_source(source);
  }
}

void Origin::refuse(std::string_view why) const {
  fail(Error::Kind::unsupported, "{}: {}{}", op, why, source.empty() ? "" : " (at " + source + ")");
}

ir::ValueMap<char> dependent_values(const ir::Graph& graph, const Flags& inputs, Paths paths) {
  ir::ValueMap<char> depends(graph);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    depends[graph.inputs()[position]] = static_cast<char>(inputs[position]);
  }
  const auto is_dependent = [&](ir::ValueId value) { return depends[value] != 0; };
  for (std::uint32_t index = 0; index + 1 < graph.nodes().size(); ++index) {
    const ir::Node& node = graph.nodes()[index];
    if (std::ranges::none_of(node.call.operands, is_dependent) ||
        (paths == Paths::differentiable && node.call.op->name == "detach")) {
      continue;
    }
    for (std::uint32_t result = 0; result < node.types.size(); ++result) {
      const bool is_reached =
          paths == Paths::all || ir::is_differentiable(node.types[result].dtype);
      depends[{index, result}] = static_cast<char>(is_reached);
    }
  }
  return depends;
}

Flags dependent_outputs(const ir::Graph& graph, const Flags& inputs, Paths paths) {
  const ir::ValueMap<char> depends = dependent_values(graph, inputs, paths);
  Flags outputs;
  for (const ir::ValueId output : graph.outputs()) {
    outputs.push_back(depends[output] != 0);
  }
  return outputs;
}

Flags spread_through_carry(const ir::Graph& body, Flags inputs, std::size_t first,
                           std::size_t count, Paths paths) {
  while (true) {
    const Flags before = inputs;
    const Flags outputs = dependent_outputs(body, inputs, paths);
    for (std::size_t carry = 0; carry < count; ++carry) {
      inputs[first + carry] = inputs[first + carry] || outputs[carry];
    }
    if (inputs == before) {
      return inputs;
    }
  }
}

}  // namespace frit::passes
