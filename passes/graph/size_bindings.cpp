#include "passes/graph/size_bindings.h"

#include <algorithm>

#include "ir/graph/bound_sizes.h"
#include "ir/graph/interpret.h"
#include "ir/graph/nesting.h"
#include "ir/sizes/bound_symbols.h"
#include "passes/graph/dead_code.h"

namespace frit::passes {
namespace {

using ir::Node;

// A guard such as s0 == 2*s1 makes one side stand for the other in all nodes, even earlier ones.
void require_bound_before_use(const ir::Graph& graph, std::vector<int> unbound) {
  for (const Node& node : graph.nodes()) {
    if (const std::optional<int> symbol = ir::symbol_bound_by(node)) {
      std::erase(unbound, *symbol);
    }
    std::vector<int> unbound_inside = unbound;
    for (const ir::Subgraph* inner : node.call.subgraphs()) {
      require_bound_before_use(inner->graph(), unbound);
      for (const int symbol : ir::bound_symbols_of(inner->graph())) {
        std::erase(unbound_inside, symbol);
      }
    }
    if (ir::last_needed(node, unbound_inside)) {
      fail(Error::Kind::unsupported,
           "the function needs the size of an input to equal a formula of a size that depends on "
           "data, which cannot be compiled; give the op that size, as nonzero_static takes it");
    }
  }
}

bool is_used(int symbol, const ir::Graph& graph) {
  const auto mentions = [symbol](const auto& user) {
    return ir::last_needed(user, {&symbol, 1}).has_value();
  };
  return std::ranges::any_of(ir::SymbolScope::current()->guards(), mentions) ||
         std::ranges::any_of(graph.nodes(), mentions);
}

ir::Graph without_unused(const ir::Graph& graph) {
  ir::Graph pruned(graph.form());
  ir::rewrite(graph, pruned, [&](const Node& node, const ir::Values<ir::ValueId>& values) {
    if (const std::optional<int> symbol = ir::symbol_bound_by(node);
        symbol && !is_used(*symbol, graph)) {
      return std::vector{values(node.call.operands.front())};
    }
    ir::Call<ir::ValueId> call = node.call.map(values);
    return pruned.add_call(ir::binds_sizes(node) ? ir::with_graphs(call, without_unused) : call,
                           node.source);
  });
  return remove_dead_code(std::move(pruned));
}

void add_guards(ir::Steps& steps, std::span<const int> bound) {
  for (ir::Step& step : steps) {
    if (auto* choice = std::get_if<ir::If>(&step)) {
      add_guards(choice->if_true, bound);
      add_guards(choice->if_false, bound);
    } else if (auto* loop = std::get_if<ir::While>(&step)) {
      add_guards(loop->body, bound);
    } else if (ir::size_binding_in(step) != nullptr) {
      auto& binding = std::get<ir::BindSize>(std::get<ir::LibraryCall>(step).work);
      std::ranges::copy_if(
          ir::SymbolScope::current()->guards(), std::back_inserter(binding.guards),
          [&](const ir::Guard& guard) { return ir::last_needed(guard, bound) == binding.symbol; });
    }
  }
}

}  // namespace

ir::Graph drop_unused_bindings(const ir::Graph& graph) {
  require_bound_before_use(graph, ir::bound_symbols_of(graph));
  return without_unused(graph);
}

void place_guards(ir::Program& program, std::size_t planned) {
  const bool writes_input =
      std::ranges::any_of(program.boundary.destinations,
                          [](const ir::Destination& each) { return each.input.has_value(); });
  for (const ir::Guard& guard : std::span(ir::SymbolScope::current()->guards()).subspan(planned)) {
    const std::optional<int> symbol = ir::last_needed(guard, program.bound_symbols);
    const auto binds_it = [symbol](const ir::Step& step) {
      return ir::size_binding_in(step) != nullptr && ir::size_binding_in(step)->symbol == symbol;
    };
    // A guard inside a loop or a branch raises, and never starts the call again.
    if (writes_input && std::ranges::any_of(program.steps, binds_it)) {
      fail(Error::Kind::unsupported,
           "the code would need {}, on a size that depends on data, after it has written an input",
           to_string(guard));
    }
  }
  add_guards(program.steps, program.bound_symbols);
}

}  // namespace frit::passes
