#include "passes/loops/lower_matmul.h"

#include <algorithm>

#include "passes/loops/elements.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

ir::Windows windows_of(const ir::Call<ir::ValueId>& call, const ir::Shape& images,
                       const ir::Shape& result) {
  const auto taps = call.get<ir::Axes>(5);
  const auto strides = call.get<ir::Axes>(6);
  const auto dilations = call.get<ir::Axes>(7);
  const auto padding = call.get<ir::Axes>(8);
  ir::Windows windows;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    windows.push_back({.size = images[axis + 1],
                       .places = result[axis + 1],
                       .taps = taps[axis],
                       .stride = strides[axis],
                       .dilation = dilations[axis],
                       .padding = padding[axis]});
  }
  return windows;
}

}  // namespace

bool is_matmul(const ir::Node& node) {
  const ir::Op op = node.call.op;
  return op != nullptr && (op->name == "prim.matmul" || op->name == "prim.packed_matmul" ||
                           op->name == "prim.convolution");
}

ir::LibraryCall matmul_call(const ir::Graph& graph, const ir::Node& node) {
  const ir::TensorType& right = graph.type_of(node.call.operands[1]);
  const ir::Shape left = canonical_sizes(graph.type_of(node.call.operands[0]).sizes);
  const ir::Shape result = canonical_sizes(node.types.front().sizes);
  ir::LibraryCall library_call{.dtype = node.types.front().dtype};
  ir::Matmul matmul{.m = result.end()[-2],
                    .n = result.back(),
                    .k = ir::canonical(right.sizes.end()[-2]),
                    .is_packed = node.call.op->name != "prim.matmul"};
  if (right.dtype != library_call.dtype) {
    matmul.narrow_right = right.dtype;
  }
  if (node.call.op->name == "prim.convolution") {
    matmul.m = ir::product(std::span(result).first(result.size() - 1));
    matmul.windows = windows_of(node.call, left, result);
    matmul.groups = right.sizes.front().constant();
    matmul.is_transposed = node.call.get<bool>(9);
  } else {
    library_call.batch.assign(result.begin(), result.end() - 2);
  }
  library_call.work = std::move(matmul);
  return library_call;
}

void require_epilogue_ends(const ir::Graph& graph, std::vector<Reason>& required) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const auto is_named = [](const ir::Node& node, std::initializer_list<std::string_view> names) {
    return node.call.op != nullptr && std::ranges::count(names, node.call.op->name) > 0;
  };
  const auto is_scalar = [](const ir::Node& node) {
    return node.call.op != nullptr && node.call.op->traits.primitive;
  };
  const auto is_one_to_one = [&](const ir::Node& node) {
    return is_scalar(node) || is_named(node, {"prim.reshape", "prim.permute"});
  };
  std::vector<bool> ends_chain(nodes.size());
  for (const ir::Node& node : nodes) {
    for (const ir::ValueId operand : node.call.operands) {
      ends_chain[operand.node] = ends_chain[operand.node] || !is_one_to_one(node);
    }
  }
  // For each node of a chain, the last that computes anything.
  std::vector<std::optional<std::size_t>> computed_at(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const ir::Node& node = nodes[id];
    if (is_matmul(node)) {
      computed_at[id] = id;
    }
    for (const ir::ValueId operand : node.call.operands) {
      const auto source = computed_at[operand.node];
      if (source && is_one_to_one(node) && !ends_chain[operand.node]) {
        computed_at[id] = is_scalar(node) ? id : *source;
      } else if (source && is_named(node, {"prim.concat", "prim.slice", "prim.gather"})) {
        required[*source] = stored::ends_epilogue;
      }
    }
  }
}

bool wants_channels_last(const ir::LibraryCall& library_call) {
  // A tile reads a cache line from each plane, and so few stay in cache for the next tile.
  constexpr double most_planes_in_place = 32;
  const ir::Matmul* matmul = library_call.matmul();
  if (matmul == nullptr || matmul->windows.empty()) {
    return false;
  }
  return typical(matmul->k) > most_planes_in_place ||
         std::ranges::any_of(matmul->windows, [](const auto& window) { return window.taps > 1; });
}

}  // namespace frit::passes
