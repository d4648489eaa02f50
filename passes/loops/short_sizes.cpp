#include "passes/loops/short_sizes.h"

#include <algorithm>
#include <ranges>

#include "ir/sizes/guards.h"
#include "passes/loops/cost_model.h"

namespace frit::passes {
namespace {

void add_short_sizes(const ir::TensorType& type, ir::Shape& sizes) {
  double elements = 1;
  for (const ir::SymInt& size : type.sizes) {
    elements *= static_cast<double>(ir::example_of(size));
  }
  if (elements < CostModel::fewest_versioned_elements) {
    return;
  }
  const ir::Axes order = ir::stride_order(type);
  std::int64_t length = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    if (type.strides[axis] == 0) {
      continue;
    }
    const ir::SymInt size = ir::canonical(type.sizes[axis]);
    if (ir::example_of(size) > CostModel::longest_short_axis / length) {
      return;
    }
    length *= ir::example_of(size);
    if (!size.is_constant() && std::ranges::count(sizes, size) == 0) {
      sizes.push_back(size);
    }
  }
}

}  // namespace

ir::Shape find_short_sizes(const ir::Graph& traced) {
  ir::Shape sizes;
  if (traced.nodes().size() > CostModel::most_versioned_nodes) {
    return sizes;
  }
  for (const ir::Node& node : traced.nodes()) {
    for (const ir::TensorType& type : node.types) {
      if (!std::ranges::all_of(type.sizes, &ir::SymInt::is_constant)) {
        add_short_sizes(type, sizes);
      }
    }
  }
  return sizes;
}

std::vector<int> symbols_in(const ir::Shape& sizes) {
  std::vector<int> symbols;
  for (const ir::SymInt& size : sizes) {
    ir::for_each_atom(ir::canonical(size), [&](const ir::SymInt& atom) {
      if (atom.as_atom()->kind == ir::Atom::Kind::symbol) {
        symbols.push_back(atom.as_atom()->id);
      }
    });
  }
  return symbols;
}

}  // namespace frit::passes
