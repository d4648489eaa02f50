#include "passes/loops/short_sizes.h"

#include <algorithm>
#include <ranges>

#include "ir/ops/primitives/primitives.h"
#include "ir/sizes/guards.h"
#include "passes/loops/cost_model.h"

namespace frit::passes {
namespace {

double example_elements(const ir::Shape& sizes) {
  double elements = 1;
  for (const ir::SymInt& size : sizes) {
    elements *= static_cast<double>(ir::example_of(size));
  }
  return elements;
}

void add_if_symbolic(const ir::SymInt& given, ir::Shape& sizes) {
  const ir::SymInt size = ir::canonical(given);
  if (!size.is_constant() && std::ranges::count(sizes, size) == 0) {
    sizes.push_back(size);
  }
}

void add_short_sizes(const ir::TensorType& type, ir::Shape& sizes) {
  if (example_elements(type.sizes) < CostModel::fewest_versioned_elements) {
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
    add_if_symbolic(size, sizes);
  }
}

void add_sides_of_tiny_matmul(const ir::Shape& left, const ir::Shape& result, ir::Shape& sizes) {
  const ir::Shape sides{result.end()[-2], left.back(), result.back()};
  const auto is_short = [](const ir::SymInt& side) {
    return ir::example_of(side) <= CostModel::longest_short_axis;
  };
  if (example_elements({result.begin(), result.end() - 2}) >=
          CostModel::fewest_versioned_matrices &&
      std::ranges::all_of(sides, is_short)) {
    std::ranges::for_each(sides, [&](const ir::SymInt& side) { add_if_symbolic(side, sizes); });
  }
}

void add_sizes_of_small_state(const ir::Graph& body, ir::Shape& sizes) {
  for (const ir::ValueId input : body.inputs()) {
    for (const ir::SymInt& size : body.type_of(input).sizes) {
      if (ir::example_of(size) <= CostModel::longest_versioned_state_axis) {
        add_if_symbolic(size, sizes);
      }
    }
  }
}

}  // namespace

ir::Shape find_short_sizes(const ir::Graph& traced, const ir::Graph& decomposed) {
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
  for (const ir::Node& node : decomposed.nodes()) {
    const ir::prim::Kind kind = ir::kind_of(node.call);
    if (const auto matmul = ir::match<ir::prim::Matmul>(node.call)) {
      add_sides_of_tiny_matmul(decomposed.type_of(matmul->left).sizes, node.types[0].sizes, sizes);
    } else if (kind == ir::prim::Kind::for_loop || kind == ir::prim::Kind::while_loop) {
      add_sizes_of_small_state(node.call.subgraphs().back()->graph(), sizes);
    }
  }
  return sizes;
}

}  // namespace frit::passes
