#include "passes/rolling/roll_loops.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/graph/nesting.h"
#include "ir/ops/primitives/control_flow.h"
#include "passes/decompositions/rewrite.h"
#include "passes/rolling/constant_tables.h"
#include "passes/rolling/rolled_loop.h"

namespace frit::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;

// Unrolled code fuses across iterations, so a loop is rolled only where that saves much compiling.
constexpr std::size_t fewest_nodes = 100;
constexpr std::size_t fewest_nodes_in_long_graph = 400;
constexpr std::uint32_t fewest_iterations_in_long_graph = 32;
constexpr std::size_t fewest_nodes_in_huge_graph = 4000;
constexpr int deepest_nest = 4;

bool is_rolled_loop(const Node& node) {
  const auto loop = ir::match<prim::For>(node.call);
  return loop && loop->index;
}

/// `nodes` is the size of the graph before any of its loops were rolled.
bool is_worth_rolling(const Graph& graph, const Repeat& repeat, std::size_t nodes) {
  if (nodes >= fewest_nodes_in_huge_graph ||
      (nodes >= fewest_nodes_in_long_graph && repeat.count >= fewest_iterations_in_long_graph)) {
    return true;
  }
  // Loops do not fuse with each other, and iterations of different sizes share no kernels.
  return std::ranges::any_of(
      std::views::iota(repeat.begin, repeat.begin + repeat.period), [&](std::uint32_t node) {
        return is_rolled_loop(graph.nodes()[node]) || changes_size(graph, node, repeat.period);
      });
}

/// Copies a graph, with loops in the place of their repeats.
class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph), values_(graph) {}

  Graph run(std::vector<RolledLoop> loops) && {
    auto loop = loops.begin();
    for (std::uint32_t position = 0; position + 1 < graph_.nodes().size(); ++position) {
      const Node& node = graph_.nodes()[position];
      builder_.set_source(node.source);
      if (loop != loops.end() && loop->repeat.begin == position) {
        position = loop->repeat.end() - 1;
        add_loop(std::move(*loop++));
      } else if (node.kind == Node::Kind::placeholder) {
        values_.set({position}, builder_.placeholder(node.name, node.types.front()));
      } else if (collects(node)) {
        values_.set({position}, collection(node));
      } else {
        for (ValueId value{position}; const Value& each : builder_.emit(node.call.map(values_))) {
          values_.set(value, each);
          ++value.result;
        }
      }
    }
    result_.add_output(ids_of(graph_.nodes().back().call.map(values_).operands));
    return std::move(result_);
  }

 private:
  /// A row of a loop's ys.
  struct Row {
    Value ys;
    std::uint32_t number;
  };

  /// An operand of a later loop. If that loop's body stacks it, it may exist only as a row.
  Value operand_of_loop(ValueId value) {
    const auto row = rows_.find(value);
    if (row == rows_.end()) {
      return values_(value);
    }
    const Value selected = call("select", row->second.ys, 0, row->second.number);
    return graph_.type_of(value).is_number ? call("as_number", selected) : selected;
  }

  /// Sets the values that are read after the loop.
  void add_loop(RolledLoop loop) {
    const Repeat& repeat = loop.repeat;
    std::vector<Value> carry;
    for (const std::optional<ValueId>& first : loop.first_values) {
      const ir::TensorType& type = graph_.type_of(loop.carried[carry.size()].first);
      carry.push_back(first ? operand_of_loop(*first) : builder_.full(type.sizes, 0, type.dtype));
    }
    std::vector<Value> captured;
    std::ranges::transform(loop.captured, std::back_inserter(captured),
                           [this](ValueId each) { return operand_of_loop(each); });
    const std::vector<Value> results =
        emit_many(prim::For<Value>{ir::as_subgraph(std::move(loop.body)),
                                   repeat.count,
                                   carry,
                                   {},
                                   captured,
                                   false,
                                   loop.index});
    auto result = results.begin();
    for (const auto& [value, lag] : loop.carried) {
      values_.set({value.node + ((repeat.count - lag) * repeat.period), value.result},
                  graph_.type_of(value).is_number ? call("as_number", *result) : *result);
      ++result;
    }
    for (const ValueId value : loop.collected) {
      for (std::uint32_t row = 0; row < repeat.count; ++row) {
        rows_.emplace(ValueId{value.node + (row * repeat.period), value.result}, Row{*result, row});
      }
      ++result;
    }
  }

  /// A stack, in which rows that follow each other in a loop's ys make one piece.
  Value collection(const Node& node) {
    const std::vector<ValueId>& operands = node.call.operands;
    if (std::ranges::none_of(operands, [this](ValueId each) { return rows_.contains(each); })) {
      return builder_.emit(node.call.map(values_)).front();
    }
    std::vector<Value> pieces;
    for (std::size_t position = 0; position < operands.size();) {
      const auto row = rows_.find(operands[position]);
      if (row == rows_.end()) {
        pieces.push_back(call("unsqueeze", values_(operands[position++]), 0));
        continue;
      }
      const auto& [ys, first] = row->second;
      std::uint32_t length = 0;
      for (; position < operands.size(); ++position, ++length) {
        const auto next = rows_.find(operands[position]);
        if (next == rows_.end() || next->second.ys.id() != ys.id() ||
            next->second.number != first + length) {
          break;
        }
      }
      pieces.push_back(emit(prim::Slice{ys, 0, first, length}));
    }
    const std::int64_t axis = node.call.get<std::int64_t>(1);
    return call("movedim", call("cat", pieces, 0), ir::Axes{0}, ir::Axes{axis});
  }

  const Graph& graph_;
  Graph result_{Graph::Form::functional};
  Builder builder_{result_, Builder::Mode::record};
  Values values_;
  std::unordered_map<ValueId, Row> rows_;
};

/// Rolls the innermost loops that are left.
std::optional<Graph> roll_once(const Graph& graph, std::size_t traced_nodes) {
  const std::vector<Repeat> repeats = find_repeats(
      graph, [&](const Repeat& repeat) { return is_worth_rolling(graph, repeat, traced_nodes); });
  if (repeats.empty()) {
    return std::nullopt;
  }
  // These loops do not nest, so they can share the number of their index.
  const int symbol = ir::SymbolScope::current()->make_symbol(0).as_atom()->id;
  const LastUses uses(graph);
  std::vector<RolledLoop> loops;
  for (const Repeat& repeat : repeats) {
    if (std::optional<RolledLoop> loop = roll(graph, repeat, uses, symbol)) {
      loops.push_back(*std::move(loop));
    }
  }
  return loops.empty() ? std::nullopt : std::optional(Writer(graph).run(std::move(loops)));
}

std::optional<Graph> roll_nests(const Graph& graph) {
  std::optional<Graph> result;
  for (int depth = 0; depth < deepest_nest && graph.nodes().size() >= fewest_nodes; ++depth) {
    std::optional<Graph> next = roll_once(result ? *result : graph, graph.nodes().size());
    if (!next) {
      break;
    }
    result = std::move(next);
  }
  return result;
}

}  // namespace

std::optional<Graph> roll_loops(const Graph& graph) {
  std::optional<Graph> rolled = roll_nests(graph);
  const std::size_t nodes_left = (rolled ? *rolled : graph).nodes().size();
  if (nodes_left < fewest_nodes_in_long_graph) {
    return rolled;
  }
  // Constants fold and loads do not, so tables must earn their place by halving what is left.
  if (const std::optional<TabulatedGraph> tabulated = tabulate_constants(graph)) {
    std::optional<Graph> shorter = roll_nests(tabulated->graph);
    if (shorter && shorter->nodes().size() < tabulated->entries + (nodes_left / 2)) {
      return shorter;
    }
  }
  return rolled;
}

}  // namespace frit::passes
