#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/base/target.h"
#include "ir/graph/graph.h"
#include "passes/decompositions/rewrite.h"

namespace frit::passes {

/// A call of a library primitive in a simplified graph, as the rows of a library see it.
struct Candidate {
  const ir::Graph& graph;
  const ir::Node& node;
  const ir::Target& target;
  /// As `find_fixed` gives it. It is empty if no input is frozen.
  std::span<const std::optional<double>> fixed;
  /// For each node, the one that reads it. It is null if there are several, or none.
  std::span<const ir::Node* const> only_readers;

  template <template <class> class Prim>
  [[nodiscard]] Prim<ir::ValueId> as() const {
    return ir::as<Prim>(node.call);
  }
  [[nodiscard]] ir::Call<ir::TensorType> types() const {
    return node.call.map([this](ir::ValueId operand) { return graph.type_of(operand); });
  }
  [[nodiscard]] ir::ValueId result() const {
    return {static_cast<std::uint32_t>(graph.position_of(node))};
  }
  /// Whether the value comes from frozen inputs and constants alone, so that whatever is made of it
  /// is computed once and not in each call.
  [[nodiscard]] bool is_frozen(ir::ValueId value) const {
    return !fixed.empty() && fixed[value.node] > 0;
  }
};

/// One way in which a backend serves a library primitive.
struct LibraryRow {
  prim::Kind kind;
  /// If null, the row takes every call of its kind.
  bool (*supports)(const Candidate& call) = nullptr;
  /// Emits the call's results, with primitives that the backend lowers as they are. `values` maps
  /// any earlier value of `call.graph` to the new graph. If null, the call stays as it is.
  std::vector<Value> (*rewrite)(const Candidate& call, const Values& values) = nullptr;
  /// Whether the rewrite is the backend's own fallback: rows are then chosen for what it emits.
  bool decomposes = false;
};

/// Takes a simplified graph, which is the same for every target, and gives a simplified graph whose
/// library calls the backend can run. Each call is rewritten by the first row that supports it. If
/// none does, its fallback replaces it, and rows are then chosen for the calls that this emitted.
///
///   prim.matmul(x, prim.cast(w, f32))  ->  prim.matmul(x, w)  on a CPU, if w is a half
///   prim.attention(q, k, v)            ->  two prim.matmul and a softmax, for f32 on a GPU
///
/// If the library has attention, `recognize_attention` runs first. `is_frozen` marks inputs.
ir::Graph select_library_calls(ir::Graph graph, std::span<const LibraryRow> library,
                               const ir::Target& target, const std::vector<bool>& is_frozen = {});

}  // namespace frit::passes
