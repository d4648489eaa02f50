#include "passes/graph/roll_loops.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/graph/nesting.h"
#include "ir/ops/control_flow.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/dead_code.h"
#include "passes/graph/repeats.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;
using Integers = std::vector<std::int64_t>;

// Unrolled code fuses across iterations, so a loop is rolled only where that saves much compiling.
constexpr std::size_t fewest_nodes = 1000;
constexpr std::uint32_t fewest_iterations = 32;
constexpr std::size_t fewest_nodes_in_huge_graph = 10'000;
constexpr std::uint32_t fewest_iterations_in_huge_graph = 8;
constexpr int deepest_nest = 4;

Value sliced_from(const prim::Slice<Value>& slice, const Value& start, const ir::Shape& sizes) {
  Builder& builder = start.builder();
  std::vector<Value> indices;
  indices.reserve(sizes.size());
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    indices.push_back(builder.iota(sizes, axis));
  }
  Value& moved = indices[slice.axis];
  moved = slice.length == 1 ? broadcast_to(start, sizes) : (moved * slice.step) + start;
  return emit(prim::Gather{slice.input, indices});
}

Value updated_from(const prim::Update<Value>& update, const std::vector<Value>& start) {
  const ir::Shape& sizes = update.values.sizes();
  std::vector<Value> indices;
  std::ranges::transform(start, std::back_inserter(indices),
                         [&](const Value& each) { return broadcast_to(each, sizes); });
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 1) {
      continue;
    }
    const Value position = update.values.builder().iota(sizes, axis);
    const Integers step =
        index_at(update.strides[axis].constant(), update.base.sizes(), update.base_strides);
    for (std::size_t along = 0; along < indices.size(); ++along) {
      indices[along] = indices[along] + (position * step[along]);
    }
  }
  return emit(prim::Scatter{update.base, update.values, indices});
}

/// Makes the loop for one repeat. Its body is the repeat's first iteration.
class Roller {
 public:
  Roller(const Graph& graph, const Repeat& repeat, const ir::ValueMap<std::uint32_t>& last_uses)
      : graph_(graph),
        repeat_(repeat),
        first_(std::span(graph.nodes()).subspan(repeat.begin, repeat.period)) {
    has_advancing_offsets_ =
        std::ranges::any_of(first_, [this](const Node& node) { return advances(node); });
    for (const Node& node : first_) {
      find_inputs(node);
    }
    find_results(last_uses);
    if (carried_.empty()) {
      // Its checks alone keep this loop alive, but a loop needs a result.
      const auto check = std::ranges::find_if(first_, &ir::Call<ValueId>::may_raise, &Node::call);
      carried_.insert({{static_cast<std::uint32_t>(graph.position_of(*check))}, 1});
    }
  }

  /// Sets the values of the last iterations that are read after the loop.
  void emit_into(Builder& outer, Values& values) && {
    std::vector<Value> carry;
    for (const auto& [value, lag] : carried_) {
      const ir::TensorType& type = graph_.type_of(value);
      // A carry that the body never reads may start as anything.
      carry.push_back(is_read_.contains({value, lag})
                          ? values({value.node - (lag * repeat_.period), value.result})
                          : outer.full(type.sizes, 0, type.dtype));
    }
    std::vector<Value> captured;
    std::ranges::transform(captured_, std::back_inserter(captured), std::cref(values));
    for (const Node& node : first_) {
      for (const std::int64_t offset :
           takes_offsets(node) ? offsets_of(graph_, node) : Integers()) {
        captured.push_back(outer.constant(offset, DType::i64));
      }
    }
    outer.set_source(first_.front().source);
    const std::vector<Value> results = outer.emit(ir::call_of(prim::For<Value>{
        ir::as_subgraph(body(carry, captured)), repeat_.count, carry, {}, captured}));
    auto result = results.begin();
    for (const auto& [value, lag] : carried_) {
      values.set({value.node + ((repeat_.count - lag) * repeat_.period), value.result}, *result++);
    }
  }

 private:
  /// A value of the first iteration, and how many iterations ago it was made.
  using Carried = std::pair<ValueId, std::uint32_t>;

  [[nodiscard]] const Node& next_of(const Node& node) const {
    return graph_.nodes()[graph_.position_of(node) + repeat_.period];
  }

  [[nodiscard]] bool advances(const Node& node) const {
    return offsets_of(graph_, node) != offsets_of(graph_, next_of(node));
  }

  /// Whether the node's first offsets are operands of the loop. A loop around this one may move a
  /// position that this one leaves in place, and can be rolled only if the bodies are identical.
  [[nodiscard]] bool takes_offsets(const Node& node) const {
    const auto slice = ir::match<prim::Slice>(node.call);
    const bool picks =
        (slice && slice->length == 1) || ir::kind_of(node.call) == prim::Kind::update;
    return advances(node) || (has_advancing_offsets_ && picks && !offsets_of(graph_, node).empty());
  }

  [[nodiscard]] bool is_captured(const Node& node, std::size_t operand) const {
    return node.call.operands[operand] == next_of(node).call.operands[operand];
  }

  /// For an operand of the first iteration that is not captured.
  [[nodiscard]] Carried origin_of(ValueId operand) const {
    const std::uint32_t lag = (repeat_.begin + repeat_.period - 1 - operand.node) / repeat_.period;
    return {{operand.node + (lag * repeat_.period), operand.result}, lag};
  }

  static void add_with_shorter_lags(std::set<Carried>& set, Carried carried) {
    for (; carried.second > 0; --carried.second) {
      set.insert(carried);
    }
  }

  void find_inputs(const Node& node) {
    for (std::size_t number = 0; number < node.call.operands.size(); ++number) {
      const ValueId operand = node.call.operands[number];
      if (!is_captured(node, number)) {
        add_with_shorter_lags(is_read_, origin_of(operand));
      } else if (std::ranges::count(captured_, operand) == 0) {
        captured_.push_back(operand);
      }
    }
  }

  void find_results(const ir::ValueMap<std::uint32_t>& last_uses) {
    carried_ = is_read_;
    const std::uint32_t lags = std::min(Repeat::longest_lag + 1, repeat_.count);
    for (std::uint32_t node = repeat_.end() - (lags * repeat_.period); node < repeat_.end();
         ++node) {
      const std::uint32_t iteration = (node - repeat_.begin) / repeat_.period;
      for (std::uint32_t result = 0; result < graph_.nodes()[node].types.size(); ++result) {
        if (last_uses[{node, result}] >= repeat_.end()) {
          add_with_shorter_lags(
              carried_, {{node - (iteration * repeat_.period), result}, repeat_.count - iteration});
        }
      }
    }
  }

  [[nodiscard]] Graph body(const std::vector<Value>& carry,
                           const std::vector<Value>& captured) const {
    Graph graph(Graph::Form::functional);
    Builder builder(graph, Builder::Mode::decompose);
    const auto input = [&](const Value& outside) {
      return builder.placeholder("", ir::TensorType::contiguous(outside.dtype(), outside.sizes()));
    };
    const Value index = builder.placeholder("", ir::TensorType::contiguous(DType::i64, {}));
    // The values of the current iteration have a lag of 0.
    std::map<Carried, Value> known;
    for (auto first = carry.begin(); const Carried& each : carried_) {
      known.emplace(each, input(*first++));
    }
    std::vector<Value> inside;
    std::ranges::transform(captured, std::back_inserter(inside), input);

    auto first_offset = inside.begin() + std::ssize(captured_);
    for (const Node& node : first_) {
      builder.set_source(node.source);
      std::size_t number = 0;
      const ir::Call<Value> call = node.call.map([&](ValueId operand) {
        return is_captured(node, number++)
                   ? inside[std::ranges::find(captured_, operand) - captured_.begin()]
                   : known.at(origin_of(operand));
      });
      std::vector<Value> offsets;
      if (takes_offsets(node)) {
        const Integers now = offsets_of(graph_, node);
        const Integers next = offsets_of(graph_, next_of(node));
        for (std::size_t each = 0; each < now.size(); ++each) {
          const Value start = *first_offset++;
          offsets.push_back(now[each] == next[each] ? start
                                                    : start + (index * (next[each] - now[each])));
        }
      }
      ValueId value{static_cast<std::uint32_t>(graph_.position_of(node))};
      for (const Value& result :
           offsets.empty() ? builder.emit(call) : std::vector{with_offsets(call, offsets, node)}) {
        known.emplace(Carried{value, 0}, result);
        ++value.result;
      }
    }
    std::vector<ValueId> outputs;
    outputs.reserve(carried_.size());
    for (const auto& [value, lag] : carried_) {
      outputs.push_back(known.at({value, lag - 1}).id());
    }
    graph.add_output(std::move(outputs));
    return graph;
  }

  static Value with_offsets(const ir::Call<Value>& call, const std::vector<Value>& offsets,
                            const Node& node) {
    if (const auto slice = ir::match<prim::Slice>(call)) {
      return sliced_from(*slice, offsets.front(), node.types.front().sizes);
    }
    const auto update = ir::match<prim::Update>(call);
    return update ? updated_from(*update, offsets)
                  : cast(offsets.front(), node.types.front().dtype);
  }

  const Graph& graph_;
  Repeat repeat_;
  std::span<const Node> first_;
  bool has_advancing_offsets_ = false;
  std::set<Carried> carried_;
  /// Those of the carried values that the body reads.
  std::set<Carried> is_read_;
  std::vector<ValueId> captured_;
};

Graph rolled(const Graph& graph, const std::vector<Repeat>& repeats) {
  const ir::ValueMap<std::uint32_t> last_uses = ir::last_uses(graph);
  Graph result(Graph::Form::functional);
  Builder builder(result, Builder::Mode::decompose);
  Values values(graph);
  auto repeat = repeats.begin();
  for (std::uint32_t position = 0; position + 1 < graph.nodes().size(); ++position) {
    const Node& node = graph.nodes()[position];
    builder.set_source(node.source);
    if (repeat != repeats.end() && repeat->begin == position) {
      Roller(graph, *repeat, last_uses).emit_into(builder, values);
      position = (repeat++)->end() - 1;
    } else if (node.kind == Node::Kind::placeholder) {
      values.set({position}, builder.placeholder(node.name, node.types.front()));
    } else {
      for (ValueId value{position}; const Value& each : builder.emit(node.call.map(values))) {
        values.set(value, each);
        ++value.result;
      }
    }
  }
  result.add_output(ids_of(graph.nodes().back().call.map(values).operands));
  return result;
}

}  // namespace

std::optional<Graph> roll_loops(const Graph& graph) {
  if (graph.nodes().size() < fewest_nodes) {
    return std::nullopt;
  }
  const std::uint32_t fewest = graph.nodes().size() < fewest_nodes_in_huge_graph
                                   ? fewest_iterations
                                   : fewest_iterations_in_huge_graph;
  std::optional<Graph> result;
  for (int depth = 0; depth < deepest_nest; ++depth) {
    const Graph live = remove_dead_code(result ? *result : graph);
    const std::vector<Repeat> repeats =
        find_repeats(live, depth == 0 ? fewest : fewest_iterations_in_huge_graph);
    if (repeats.empty()) {
      break;
    }
    result = rolled(live, repeats);
  }
  return result;
}

}  // namespace frit::passes
