#include "passes/graph/size_bindings.h"

#include <algorithm>

#include "ir/graph/bound_sizes.h"
#include "ir/graph/interpret.h"
#include "ir/sizes/bound_symbols.h"
#include "passes/graph/dead_code.h"

namespace frit::passes {
namespace {

using ir::Node;

// A guard such as s0 == 2*s1 makes one side stand for the other in all nodes, even earlier ones.
void require_bound_before_use(const ir::Graph& graph, std::span<const int> bound) {
  std::optional<int> latest;
  for (const Node& node : graph.nodes()) {
    latest = std::max(latest, ir::symbol_bound_by(node));
    if (ir::last_needed(node, bound) > latest) {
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

}  // namespace

ir::Graph drop_unused_bindings(ir::Graph graph) {
  require_bound_before_use(graph, ir::bound_symbols_of(graph));
  ir::Graph pruned(graph.form());
  ir::rewrite(graph, pruned, [&](const Node& node, const ir::Values<ir::ValueId>& values) {
    const std::optional<int> symbol = ir::symbol_bound_by(node);
    return symbol && !is_used(*symbol, graph) ? std::vector{values(node.call.operands.front())}
                                              : pruned.add_copy(node, values);
  });
  return remove_dead_code(std::move(pruned));
}

void place_guards(ir::Program& program, std::size_t planned) {
  const std::vector<ir::Guard>& guards = ir::SymbolScope::current()->guards();
  for (const ir::Guard& guard : std::span(guards).subspan(planned)) {
    if (ir::last_needed(guard, program.bound_symbols) &&
        std::ranges::any_of(program.boundary.destinations,
                            [](const ir::Destination& each) { return each.input.has_value(); })) {
      fail(Error::Kind::unsupported,
           "the code would need {}, on a size that depends on data, after it has written an input",
           to_string(guard));
    }
  }
  for (ir::Step& step : program.steps) {
    if (ir::size_binding_in(step) == nullptr) {
      continue;
    }
    auto& binding = std::get<ir::BindSize>(std::get<ir::LibraryCall>(step).work);
    for (const ir::Guard& guard : guards) {
      if (ir::last_needed(guard, program.bound_symbols) == binding.symbol) {
        binding.guards.push_back(guard);
      }
    }
  }
}

}  // namespace frit::passes
