#include "passes/lowering/lower_matmul.h"

#include <algorithm>

#include "passes/loops/estimates.h"
#include "passes/lowering/elements.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using prim::Kind;

ir::Windows windows_of(const prim::PackedConvolution<ir::ValueId>& convolution,
                       const ir::Shape& input, const ir::Shape& result) {
  ir::Windows windows;
  for (std::size_t axis = 0; axis < convolution.taps.size(); ++axis) {
    windows.push_back({.size = input[axis + 1],
                       .outputs = result[axis + 1],
                       .taps = convolution.taps[axis],
                       .stride = convolution.strides[axis],
                       .dilation = convolution.dilations[axis],
                       .padding = convolution.padding[axis]});
  }
  return windows;
}

bool is_packed(const ir::Node& node) {
  const Kind kind = ir::kind_of(node.call);
  return kind == Kind::packed_matmul || kind == Kind::packed_convolution;
}

}  // namespace

bool is_matmul(const ir::Node& node) {
  const Kind kind = ir::kind_of(node.call);
  return kind == Kind::matmul || kind == Kind::mixed_matmul || is_packed(node);
}

ir::LibraryCall matmul_call(const ir::Graph& graph, const ir::Node& node) {
  const bool is_grouped = ir::kind_of(node.call) == Kind::grouped_matmul;
  ensure(is_matmul(node) || is_grouped,
         "the selection of library calls leaves only those that can be lowered");
  // In each of these primitives, the first two operands are the left and the right one.
  const ir::TensorType& left = graph.type_of(node.call.operands[0]);
  const ir::TensorType& right = graph.type_of(node.call.operands[1]);
  const ir::Shape result = canonical_sizes(node.types.front().sizes);
  ir::LibraryCall library_call{.dtype = node.types.front().dtype};
  ir::Matmul matmul{.m = result.end()[-2],
                    .n = result.back(),
                    .k = ir::canonical(left.sizes.back()),
                    .is_packed = is_packed(node)};
  if (left.dtype != library_call.dtype) {
    matmul.narrow_left = left.dtype;
    matmul.narrow_right = left.dtype == DType::u8 ? DType::i8 : left.dtype;
  } else if (right.dtype != library_call.dtype) {
    matmul.narrow_right = right.dtype;
  }
  if (const auto convolution = ir::match<prim::PackedConvolution>(node.call)) {
    matmul.m = ir::product(std::span(result).first(result.size() - 1));
    matmul.windows = windows_of(*convolution, canonical_sizes(left.sizes), result);
    matmul.is_packed = right.rank() == 4;
    matmul.k = ir::canonical(right.sizes.end()[-2]) *
               (matmul.is_packed ? ir::elements_in_word(left.dtype) : right.sizes.front());
    matmul.groups = matmul.is_packed ? right.sizes.front().constant() : 1;
    matmul.is_transposed = convolution->is_transposed;
    matmul.has_winograd_panels = convolution->winograd_panels.has_value();
  } else if (is_grouped) {
    const ir::TensorType& ends = graph.type_of(ir::as<prim::GroupedMatmul>(node.call).ends);
    matmul.segments = {ir::canonical(ends.sizes.front()), right.rank() == 2};
  } else {
    library_call.batch.assign(result.begin(), result.end() - 2);
  }
  library_call.work = std::move(matmul);
  return library_call;
}

void require_epilogue_ends(const ir::Graph& graph, std::vector<Reason>& required) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const auto is_scalar = [](const ir::Node& node) {
    return node.call.op != nullptr && node.call.op->traits.primitive;
  };
  const auto is_one_to_one = [&](const ir::Node& node) {
    const Kind kind = ir::kind_of(node.call);
    return is_scalar(node) || kind == Kind::reshape || kind == Kind::permute;
  };
  const auto picks_elements = [](const ir::Node& node) {
    return ir::role_of(node.call) == prim::Role::selection || ir::kind_of(node.call) == Kind::slice;
  };
  std::vector<bool> ends_chain(nodes.size());
  for (const ir::Node& node : nodes) {
    for (const ir::ValueId operand : node.call.operands) {
      ends_chain[operand.node] = ends_chain[operand.node] || !is_one_to_one(node);
    }
  }
  struct Chain {
    std::size_t matmul;
    /// The last node that computes anything, and the last that computes bytes.
    std::size_t computed;
    std::optional<std::size_t> bytes;
  };
  std::vector<std::optional<Chain>> chains(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const ir::Node& node = nodes[id];
    std::optional<Chain>& own = chains[id];
    if (is_matmul(node)) {
      own = {id, id};
    }
    for (const ir::ValueId operand : node.call.operands) {
      std::optional<Chain> source = chains[operand.node];
      if (source && is_one_to_one(node) && !ends_chain[operand.node]) {
        // Only the later of two matmuls can have this node in its epilogue.
        if (!own || own->matmul <= source->matmul) {
          std::swap(own, source);
        }
        if (source && source->bytes && source->matmul != own.value().matmul &&
            required[source->computed].empty()) {
          required[*source->bytes] = stored::narrows_epilogue;
        }
      } else if (source && picks_elements(node)) {
        required[source->computed] = stored::ends_epilogue;
      }
    }
    if (own && is_scalar(node)) {
      const DType dtype = node.types.front().dtype;
      own->computed = id;
      own->bytes = dtype == DType::u8 || dtype == DType::i8 ? id : own->bytes;
    }
  }
}

bool wants_channels_last(const ir::LibraryCall& library_call) {
  // A tile reads a cache line from each plane, and so few stay in cache for the next tile.
  constexpr double most_planes_in_output = 32;
  const ir::Matmul* matmul = library_call.matmul();
  if (matmul == nullptr || matmul->windows.empty()) {
    return false;
  }
  return matmul->narrow_left || typical(matmul->k) > most_planes_in_output ||
         std::ranges::any_of(matmul->windows, [](const auto& window) { return window.taps > 1; });
}

}  // namespace frit::passes
