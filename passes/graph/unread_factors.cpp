#include "passes/graph/unread_factors.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "passes/decompositions/linalg/matrices.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/simplify.h"

namespace frit::passes {
namespace {

/// A cheaper method, and the results of the original that it gives, in order.
struct Shortcut {
  Method method;
  std::vector<std::uint32_t> kept;
};

/// `parts` is 2 for complex matrices, each of which is two results.
std::optional<Shortcut> shortcut_for(Method method, std::uint32_t parts) {
  switch (method) {
    case Method::eigh:
      return Shortcut{Method::eigvalsh, {0, 1 + parts}};
    case Method::eig:
      return Shortcut{Method::eigvals, {0, 1, 4}};
    case Method::svd:
    case Method::svd_full:
      return Shortcut{Method::svdvals, {parts, (2 * parts) + 1}};
    case Method::qr:
    case Method::qr_complete:
      return Shortcut{Method::geqrf, parts == 1 ? std::vector{1U} : std::vector{2U, 3U}};
    default:
      return std::nullopt;
  }
}

/// The results that nothing reads become zeros, which are then removed.
std::vector<Value> emit_shortcut(const ir::Node& node, const Shortcut& shortcut,
                                 const Values& values) {
  const std::vector<Value> parts = node.call.map(values).operands;
  const std::vector<Value> found =
      emit_many(prim::Linalg{parts, std::string(prim::name_of(shortcut.method))});
  std::vector<Value> results;
  results.reserve(node.types.size());
  for (const ir::TensorType& type : node.types) {
    results.push_back(parts.front().builder().full(type.sizes, 0, type.dtype));
  }
  for (std::size_t index = 0; index < shortcut.kept.size(); ++index) {
    Value& result = results[shortcut.kept[index]];
    result = shortcut.method == Method::geqrf
                 ? call("triu", first_rows(found[index], result.size(-2)))
                 : found[index];
  }
  return results;
}

bool is_factorisation(const ir::Node& node) {
  return ir::kind_of(node.call) == prim::Kind::linalg;
}

}  // namespace

ir::Graph drop_unread_factors(ir::Graph graph) {
  std::map<std::uint32_t, std::unordered_set<std::uint32_t>> read;
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId operand : node.call.operands) {
      if (is_factorisation(graph.node_of(operand))) {
        read[operand.node].insert(operand.result);
      }
    }
  }
  Replacements replacements;
  for (const auto& entry : read) {
    const ir::Node* const node = &graph.nodes()[entry.first];
    const auto linalg = ir::as<prim::Linalg>(node->call);
    const auto shortcut = shortcut_for(prim::method_named(linalg.method), linalg.parts.size());
    const auto is_kept = [&](std::uint32_t result) {
      return std::ranges::count(shortcut->kept, result) > 0;
    };
    if (shortcut && std::ranges::all_of(entry.second, is_kept)) {
      replacements[node] = std::bind_front(emit_shortcut, std::cref(*node), *shortcut);
    }
  }
  return replacements.empty() ? std::move(graph) : simplify(replace_calls(graph, replacements));
}

}  // namespace frit::passes
