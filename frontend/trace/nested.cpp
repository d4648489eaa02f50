#include "frontend/trace/nested.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "frontend/dispatch/control_flow.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/eager.h"
#include "frontend/trace/example_values.h"
#include "frontend/trace/subgraph.h"
#include "frontend/trace/trace.h"
#include "ir/graph/bound_sizes.h"
#include "ir/sizes/guards.h"
#include "passes/graph/functionalize.h"
#include "passes/graph/masked_reductions.h"

namespace frit::frontend {
namespace {

using Source = InputSource::Kind;

/// A trace, with what ties it to the mode around it.
class NestedTrace {
 public:
  NestedTrace(std::span<const NestedParameter> parameters, Nested kind) : parameters_(parameters) {
    if (trace_.enclosing() != nullptr) {
      trace_.set_examples(std::bind_front(&NestedTrace::example_at, this));
    }
    if (kind == Nested::transformed_function) {
      trace_.find_sizes_with(std::bind_front(&NestedTrace::size_outside, this));
    } else if (kind == Nested::branch) {
      trace_.mark_as_branch();
    }
  }

  NestedGraph run(const NestedBody& body) && {
    Tensors stand_ins;
    for (const NestedParameter& parameter : parameters_) {
      const std::size_t position = stand_ins.size();
      ir::TensorType type = parameter.type;
      type.offset = 0;
      stand_ins.push_back(trace_.add_input(fmt::format("arg{}", position), type,
                                           {Source::tensor_argument, position}, parameter.device));
    }
    ir::Graph graph = trace_.finish(body(stand_ins));
    const Mode::Entered outside(around_);
    update_captures();
    for (std::size_t key = 0; key < trace_.skipped_flow_keys(); ++key) {
      around_.flow_key(/*is_used=*/false);
    }
    return {std::move(graph), std::move(captures_)};
  }

 private:
  /// Lists the captures that have been added, and takes the keys among them.
  void update_captures() {
    const auto added = std::span(trace_.sources()).subspan(parameters_.size() + captures_.size());
    for (const InputSource& source : added) {
      if (source.kind != Source::random_key) {
        captures_.push_back(source.captured);
      } else {
        captures_.push_back(source.stream == KeyStream::ops ? around_.random_key()
                                                            : around_.flow_key(/*is_used=*/true));
      }
    }
  }

  // Examples, for the sizes that the trace binds itself. A loop gives those of its first iteration.

  std::optional<Tensor> example_at(ir::ValueId value) {
    try {
      return examples_(value);
    } catch (const Error&) {
      // The example call may never get this far.
      return std::nullopt;
    }
  }

  [[nodiscard]] std::optional<Tensor> example_outside(const Tensor& tensor) const {
    const Mode::Entered outside(around_);
    return trace_.enclosing()->example_of(tensor);
  }

  [[nodiscard]] std::optional<Tensor> example_of(const InputSource& source) const {
    if (source.kind == Source::captured) {
      return example_outside(source.captured);
    }
    const auto& [type, device, argument, first_value] = parameters_[source.argument];
    if (!argument.defined()) {
      return first_value ? std::optional(first_value({})) : std::nullopt;
    }
    const std::optional<Tensor> given = example_outside(argument);
    return given ? std::optional(contiguous_copy(first_value ? first_value(*given) : *given))
                 : std::nullopt;
  }

  // Sizes that the mode around the trace computes.

  /// Whether the input has one value, which the mode around the trace knows.
  [[nodiscard]] bool is_known_outside(std::size_t input) const {
    const auto is_argument = [](const NestedParameter& parameter) {
      return parameter.argument.defined() && !parameter.first_value;
    };
    if (input < parameters_.size()) {
      return is_argument(parameters_[input]);
    }
    // `vmap` may give each slice keys of its own.
    return trace_.sources()[input].kind == Source::captured ||
           std::ranges::all_of(parameters_, is_argument);
  }

  [[nodiscard]] bool can_run_outside(const std::set<std::uint32_t>& nodes) const {
    const ir::Graph& graph = trace_.graph();
    const std::vector<int> bound_inside = ir::bound_symbols_of(graph);
    return std::ranges::all_of(nodes, [&](std::uint32_t index) {
      const ir::Node& node = graph.nodes()[index];
      return node.kind == ir::Node::Kind::call
                 ? !ir::binds_sizes(node) && !ir::last_needed(node, bound_inside)
                 : is_known_outside(input_position(graph, index));
    });
  }

  [[nodiscard]] Tensor input_outside(std::size_t input, bool is_written) const {
    if (input < parameters_.size()) {
      return contiguous_copy(parameters_[input].argument);
    }
    const Tensor& captured = captures_[input - parameters_.size()];
    return is_written ? dispatch("clone", captured) : captured;
  }

  /// Repeats the ops that lead to the count in the mode around the trace. Compiled code merges them
  /// with the function's own.
  std::optional<Size> size_outside(const Tensor& count, const Size& likely) {
    const ir::Graph& graph = trace_.graph();
    const ir::ValueId wanted = trace_.value_of(count);
    const std::set<std::uint32_t> nodes = nodes_leading_to(graph, wanted);
    if (!can_run_outside(nodes)) {
      return std::nullopt;
    }
    const std::set<std::uint32_t> written = written_by(graph, nodes);
    const Mode::Entered outside(around_);
    update_captures();
    std::map<std::uint32_t, Tensors> values;
    const auto tensor_of = [&values](ir::ValueId id) { return values.at(id.node).at(id.result); };
    for (const std::uint32_t index : nodes) {
      if (const ir::Node& node = graph.nodes()[index]; node.kind == ir::Node::Kind::call) {
        const SourceHook hook([&node] { return node.source; });
        values.emplace(index, around_.call(node.call.map(tensor_of), trace_.device(), {}));
      } else {
        const Tensor input = input_outside(input_position(graph, index), written.contains(index));
        values[index] = {input.rank() > 0 ? input.to(trace_.device()) : input};
      }
    }
    return around_.size_from(tensor_of(wanted), likely);
  }

  std::span<const NestedParameter> parameters_;
  Mode& around_ = Mode::current();
  Tensors captures_;
  Trace trace_;
  ExampleValues examples_{trace_, std::bind_front(&NestedTrace::example_of, this)};
};

}  // namespace

NestedGraph trace_nested(const NestedBody& body, std::span<const NestedParameter> parameters,
                         Nested kind) {
  std::optional<ir::SymbolScope> own_scope;
  if (Trace::current() == nullptr) {
    own_scope.emplace();
  }
  NestedGraph nested = NestedTrace(parameters, kind).run(body);
  if (kind != Nested::transformed_function) {
    return nested;
  }
  // Derivatives and batching rules would break the selections up.
  if (passes::has_selections(nested.graph)) {
    nested.graph = passes::reduce_under_masks(passes::functionalize_subgraph(nested.graph),
                                              passes::Derivatives::may_be_taken);
  }
  if (own_scope && !ir::bound_symbols_of(nested.graph).empty()) {
    fail(Error::Kind::trace,
         "a size that depends on data, under vmap or inside a loop or a branch of a transformed "
         "function, needs a compiled function around it; in C++, give that one trace_once");
  }
  return nested;
}

}  // namespace frit::frontend
