#include "passes/graph/guard_sizes.h"

#include <algorithm>

#include "ir/sizes/guards.h"

namespace frit::passes {
namespace {

void guard_against_overflow(const ir::SymInt& given) {
  const ir::SymInt value = ir::canonical(given);
  const ir::Atom* const atom = value.as_atom();
  if (!value.is_constant() && (atom == nullptr || !atom->is_variable())) {
    ir::SymbolScope::current()->assume({value, ir::Guard::Relation::at_most, INT64_MAX});
  }
}

}  // namespace

void guard_sizes(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::Argument& argument : node.call.arguments) {
      if (const auto* integer = std::get_if<ir::SymInt>(&argument)) {
        guard_against_overflow(*integer);
      } else if (const auto* shape = std::get_if<ir::Shape>(&argument)) {
        std::ranges::for_each(*shape, guard_against_overflow);
      } else if (const auto* subgraph = std::get_if<ir::Subgraph>(&argument)) {
        guard_sizes(subgraph->graph());
      }
    }
  }
}

}  // namespace frit::passes
