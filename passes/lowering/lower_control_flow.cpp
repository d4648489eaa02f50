#include "passes/lowering/lower_control_flow.h"

#include <algorithm>
#include <memory>

#include "ir/graph/bound_sizes.h"
#include "ir/graph/converted_sizes.h"
#include "ir/graph/nesting.h"
#include "ir/sizes/loop_index.h"
#include "passes/loops/backend.h"
#include "passes/lowering/value_buffers.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::BufferId;
using ir::Graph;
using ir::SymInt;
using ir::TensorType;
using ir::ValueId;
using Parts = ir::ControlParts<ValueId>;

SymInt in_bytes(const SymInt& elements, DType dtype) {
  return elements * static_cast<std::int64_t>(size_of(dtype));
}

/// The steps of one graph, made before it is known where its inputs and outputs lie.
class Body {
 public:
  /// Output n overwrites input `overwritten[n]`, if that is set. With `may_swap`, an output that
  /// cannot be computed in its input goes elsewhere instead of being copied back.
  Body(const Graph& graph, const std::vector<TensorType>& inputs,
       const std::vector<std::optional<std::size_t>>& overwritten, bool may_swap,
       LoopContext& context)
      : context_(context), inputs_(inputs.size()), outputs_(overwritten.size()) {
    const auto first = static_cast<BufferId>(context.storages.size());
    ir::Boundary boundary{.inputs = inputs};
    for (const TensorType& layout : inputs) {
      context.storages[context.new_storage(layout)].has_spare = may_swap;
    }
    for (std::size_t output = 0; output < overwritten.size(); ++output) {
      const TensorType layout = row_major(graph.type_of(graph.outputs()[output]));
      boundary.destinations.push_back({layout, overwritten[output]});
    }
    steps_ = context.compile_body(graph, boundary, first);

    // From here on, the body's storages are ordinary temporaries, or lie within outer ones.
    for (BufferId buffer = first; buffer < context.storages.size(); ++buffer) {
      Storage& storage = context.storages[buffer];
      const ir::Buffer place = std::exchange(storage.place, {});
      if (storage.home == buffer && place.kind != ir::Buffer::Kind::temporary) {
        (place.kind == ir::Buffer::Kind::input ? inputs_ : outputs_)[place.index].push_back(buffer);
      }
      const auto input = std::exchange(storage.replaces, std::nullopt);
      if (may_swap && input && storage.home != *input && !contains(storage.layout.sizes, 0)) {
        const auto output = std::ranges::find(overwritten, std::size_t{*input - first});
        outputs_[output - overwritten.begin()].push_back(storage.home);
      }
    }
  }

  /// Whether the output has memory apart from the inputs.
  [[nodiscard]] bool is_apart(std::size_t output) const { return !outputs_[output].empty(); }
  void place_input(std::size_t input, const Placement& at) { place(inputs_[input], at); }
  void place_output(std::size_t output, const Placement& at) { place(outputs_[output], at); }
  [[nodiscard]] const ir::Steps& steps() const { return steps_; }

 private:
  void place(const std::vector<BufferId>& buffers, const Placement& at) {
    for (const BufferId buffer : buffers) {
      context_.storages[buffer].within = at;
    }
  }

  LoopContext& context_;
  ir::Steps steps_;
  /// The storages that stand for each.
  std::vector<std::vector<BufferId>> inputs_;
  std::vector<std::vector<BufferId>> outputs_;
};

/// The input that a value is, or of which it overwrites only a part.
std::optional<std::size_t> input_behind(const Graph& graph, ValueId value) {
  while (true) {
    const ir::Call<ValueId>& call = graph.node_of(value).call;
    const prim::Kind kind = ir::kind_of(call);
    if (kind == prim::Kind::update || kind == prim::Kind::scatter) {
      value = call.operands.front();
    } else if (ir::role_of(call) == prim::Role::control_flow &&
               value.result < Parts::of(call).carry.size()) {
      value = call.operands[value.result];
    } else {
      const auto input = std::ranges::find(graph.inputs(), value);
      return input != graph.inputs().end() ? std::optional(input - graph.inputs().begin())
                                           : std::nullopt;
    }
  }
}

/// A graph with the same inputs, which has only its placeholders so far.
Graph with_inputs_of(const Graph& other, std::size_t first = 0) {
  Graph graph(other.form());
  for (const ValueId input : std::span(other.inputs()).subspan(first)) {
    graph.add_placeholder(other.node_of(input).name, other.type_of(input));
  }
  return graph;
}

/// The body of a counted loop, in which a size stands for the index.
Graph with_index(const Graph& body, const SymInt& index) {
  Graph graph = with_inputs_of(body, 1);
  std::vector<ValueId> inputs = graph.inputs();
  inputs.insert(inputs.begin(),
                graph.add_call(ir::call_of(prim::Constant<ValueId>{index, DType::i64})).front());
  graph.add_output(ir::inline_graph(graph, body, inputs));
  return graph;
}

/// The first graph of a loop, in which the counter has taken the place of any loop index.
ir::Subgraph with_own_index(const Parts& loop, int counter) {
  if (!loop.index) {
    return loop.graphs.front();
  }
  const ir::Replacer own = ir::replacing({{*loop.index, ir::loop_index(counter, loop.count)}});
  return ir::as_subgraph(ir::with_converted_sizes(
      loop.graphs.front().graph(), [&](const SymInt& size) { return ir::substitute(size, own); }));
}

/// The body of a while loop, with the test of the next carry as one more output. The two can then
/// share a kernel, as when the test is on a norm of what the body computes.
Graph with_next_test(const Graph& body, const Graph& keep_going) {
  Graph graph = with_inputs_of(body);
  std::vector<ValueId> inputs = graph.inputs();
  std::vector<ValueId> outputs = ir::inline_graph(graph, body, inputs);
  std::ranges::copy(outputs, inputs.begin());
  outputs.push_back(ir::inline_graph(graph, keep_going, inputs).front());
  graph.add_output(std::move(outputs));
  return graph;
}

class ControlLowering {
 public:
  ControlLowering(const Graph& graph, const ir::Node& node, OuterLowering& outer,
                  LoopContext& context)
      : graph_(graph), node_(node), outer_(outer), context_(context) {}

  void run() && {
    parts_.is_loop() ? lower_loop() : lower_branch();
    ir::LibraryCall work{.result = results_.front()};
    for (const BufferId buffer : reads_) {
      work.operands.push_back({buffer});
    }
    work.work = ir::Compound{std::make_shared<ir::Steps>(std::move(steps_)), results_};
    outer_.finish(node_, std::move(work), results_);
  }

 private:
  /// An input of the graphs.
  struct Input {
    TensorType layout;
    Placement at = {};
  };

  [[nodiscard]] ValueId result(std::size_t index) const {
    return {static_cast<std::uint32_t>(graph_.position_of(node_)),
            static_cast<std::uint32_t>(index)};
  }

  Input read(ValueId value) {
    const TensorType& type = graph_.type_of(value);
    const ir::Strided place = outer_.place_of(value);
    reads_.push_back(place.buffer);
    return {{type.dtype, canonical_sizes(type.sizes), place.strides},
            {place.buffer, in_bytes(place.offset, type.dtype)}};
  }

  /// The input that is one row of another.
  static Input row_of(Input whole, const SymInt& index) {
    TensorType& layout = whole.layout;
    whole.at.bytes = whole.at.bytes + in_bytes(index * layout.strides.front(), layout.dtype);
    layout.sizes.erase(layout.sizes.begin());
    layout.strides.erase(layout.strides.begin());
    return whole;
  }

  BufferId storage_at(const TensorType& layout, const Placement& at) {
    const BufferId buffer = context_.new_storage(layout);
    context_.storages[buffer].within = at;
    return buffer;
  }

  /// The buffer of a result that starts with the value of an operand.
  BufferId starting_as(std::size_t index, ValueId first) {
    return reads_.emplace_back(outer_.buffer_for(result(index), first));
  }

  Body compile(const Graph& graph, const std::vector<std::optional<std::size_t>>& overwritten) {
    std::vector<TensorType> layouts;
    std::ranges::transform(inputs_, std::back_inserter(layouts), &Input::layout);
    return {graph, layouts, overwritten, parts_.is_loop(), context_};
  }

  void place_inputs(Body& body) const {
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      body.place_input(input, inputs_[input].at);
    }
  }

  // Branches.

  /// For each result, the operand that it starts as, if some branch keeps all or most of that.
  [[nodiscard]] std::vector<std::optional<std::size_t>> find_overwritten() const {
    std::vector<std::optional<std::size_t>> overwritten(node_.types.size());
    for (const ir::Subgraph& branch : parts_.graphs) {
      for (std::size_t index = 0; index < overwritten.size(); ++index) {
        const auto input = input_behind(branch.graph(), branch.graph().outputs()[index]);
        if (input && !overwritten[index] && !outer_.is_read_only(parts_.captured[*input]) &&
            std::ranges::count(overwritten, input) == 0) {
          overwritten[index] = input;
        }
      }
    }
    return overwritten;
  }

  void lower_branch() {
    const auto overwritten = find_overwritten();
    for (std::size_t index = 0; index < overwritten.size(); ++index) {
      results_.push_back(overwritten[index]
                             ? starting_as(index, parts_.captured[*overwritten[index]])
                             : outer_.buffer_for(result(index), std::nullopt));
    }
    for (const ValueId operand : parts_.captured) {
      const auto index = std::ranges::find(overwritten, inputs_.size()) - overwritten.begin();
      inputs_.push_back(index < std::ssize(results_)
                            ? Input{row_major(graph_.type_of(operand)), {results_[index]}}
                            : read(operand));
    }
    const auto steps_of = [&](const ir::Subgraph& branch) {
      Body body = compile(branch.graph(), overwritten);
      place_inputs(body);
      for (std::size_t index = 0; index < results_.size(); ++index) {
        body.place_output(index, {results_[index]});
      }
      return body.steps();
    };
    const Input pred = read(parts_.pred.front());
    ir::If choice{.flag = storage_at(pred.layout, pred.at)};
    choice.if_true = steps_of(parts_.graphs.front());
    choice.if_false = steps_of(parts_.graphs.back());
    steps_.emplace_back(std::move(choice));
  }

  // Loops.

  /// Gives a carry two halves. Iteration n reads half n % 2, and writes the other.
  void add_swapped_carry(std::size_t index, const SymInt& counter, Body& body) {
    const TensorType layout = inputs_[index].layout;
    const std::int64_t alignment = context_.backend.traits.alignment;
    const SymInt half = ir::ceil_div(in_bytes(layout.numel(), layout.dtype), alignment) * alignment;
    const BufferId both = context_.new_storage(TensorType::contiguous(DType::u8, {half * 2}));
    const SymInt current = (counter - ir::floor_div(counter, 2) * 2) * half;
    outer_.fill(reads_.emplace_back(storage_at(layout, {both})), parts_.carry[index]);
    inputs_[index].at = {both, current};
    body.place_output(index, {both, half - current});
    results_.push_back(storage_at(layout, {both, current}));
  }

  void lower_loop() {
    ir::SymbolScope& scope = *ir::SymbolScope::current();
    ir::While loop{.counter = static_cast<int>(scope.examples().size())};
    const SymInt counter = scope.make_symbol(0);
    const SymInt count = ir::canonical(parts_.count);
    const SymInt index = parts_.reverse ? count - 1 - counter : counter;
    const bool is_counted = parts_.kind == prim::Kind::for_loop;
    const ir::Subgraph numbered = with_own_index(parts_, loop.counter);
    const Graph& first = numbered.graph();
    const Graph graph =
        is_counted ? with_index(first, index) : with_next_test(parts_.graphs.back().graph(), first);

    const std::size_t carried = parts_.carry.size();
    std::vector<std::optional<std::size_t>> overwritten(graph.outputs().size());
    for (std::size_t each = 0; each < carried; ++each) {
      overwritten[each] = each;
      inputs_.push_back({row_major(node_.types[each])});
    }
    for (const ValueId x : parts_.xs) {
      inputs_.push_back(row_of(read(x), index));
    }
    for (const ValueId operand : parts_.captured) {
      inputs_.push_back(read(operand));
    }
    std::optional<Body> test;
    if (!is_counted) {
      test.emplace(compile(first, {std::nullopt}));
    }
    const double outside =
        std::exchange(context_.costs.most_undivided_work, CostModel::most_undivided_work_in_loops);
    Body body = compile(graph, overwritten);
    context_.costs.most_undivided_work = outside;

    for (std::size_t each = 0; each < node_.types.size(); ++each) {
      if (each >= carried) {
        results_.push_back(outer_.buffer_for(result(each), std::nullopt));
        body.place_output(each,
                          row_of({row_major(node_.types[each]), {results_.back()}}, index).at);
      } else if (body.is_apart(each)) {
        add_swapped_carry(each, counter, body);
      } else {
        results_.push_back(starting_as(each, parts_.carry[each]));
        inputs_[each].at = {results_.back()};
      }
    }
    place_inputs(body);
    if (test) {
      loop.flag = context_.new_storage(TensorType::contiguous(DType::boolean, {}));
      body.place_output(carried, {loop.flag});
      add_first_test(*test, counter, loop.flag);
    } else {
      loop.count = count;
    }
    loop.body = body.steps();
    steps_.emplace_back(std::move(loop));
  }

  void add_first_test(Body& test, const SymInt& counter, BufferId flag) {
    for (Input& input : inputs_) {
      input.at.bytes = ir::substitute(input.at.bytes, [&](const ir::Atom& symbol) {
        return symbol.id == counter.as_atom()->id ? std::optional<SymInt>(0) : std::nullopt;
      });
    }
    place_inputs(test);
    test.place_output(0, {flag});
    steps_ = test.steps();
  }

  const Graph& graph_;
  const ir::Node& node_;
  OuterLowering& outer_;
  LoopContext& context_;
  const Parts parts_ = Parts::of(node_.call);

  std::vector<Input> inputs_;
  /// The buffers of the graph around the call.
  std::vector<BufferId> reads_;
  std::vector<BufferId> results_;
  ir::Steps steps_;
};

}  // namespace

void lower_control_flow(const Graph& graph, const ir::Node& node, OuterLowering& outer,
                        LoopContext& context) {
  // A size is bound by a step, so a loop that binds one cannot be a single kernel.
  if (ir::kind_of(node.call) == prim::Kind::cond || ir::binds_sizes(node) ||
      !context.backend.lower_loop(graph, node, outer, context)) {
    ControlLowering(graph, node, outer, context).run();
  }
}

bool is_read_from_memory(const ir::Call<ValueId>& call, std::size_t operand) {
  return ir::kind_of(call) == prim::Kind::cond || operand >= call.get<ir::OperandRange>(2).count;
}

}  // namespace frit::passes
