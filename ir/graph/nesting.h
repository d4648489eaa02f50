#pragma once

// Tools for the passes that work on calls with graphs as arguments.

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/ops/primitives/control_flow.h"

namespace frit::ir {

Subgraph as_subgraph(Graph graph);

/// The same call, with each of its graphs passed through `convert`.
template <class T>
Call<T> with_graphs(Call<T> call, const std::function<Graph(const Graph&)>& convert) {
  for (Argument& argument : call.arguments) {
    if (auto* subgraph = std::get_if<Subgraph>(&argument)) {
      *subgraph = as_subgraph(convert(subgraph->graph()));
    }
  }
  return call;
}

/// Copies the calls of `graph` into another, with `inputs` for its inputs, and gives its outputs.
std::vector<ValueId> inline_graph(Graph& into, const Graph& graph, std::span<const ValueId> inputs);

/// A branch or a loop, in one form for all three primitives. Each graph takes (index, carry...,
/// x..., captured...), where only a counted loop has the index. Each but a `keep_going` gives
/// (carry..., y...). The operands of a branch count as captured, and its results as ys.
template <class T>
struct ControlParts {
  prim::Kind kind;
  /// if_true and if_false; keep_going and the body; or the body alone.
  std::vector<Subgraph> graphs;
  std::vector<T> carry = {};
  std::vector<T> xs = {};
  std::vector<T> captured = {};
  /// A branch's one pred.
  std::vector<T> pred = {};
  SymInt count = {};
  bool reverse = false;
  std::optional<SymInt> index = {};

  static ControlParts of(const Call<T>& call) {
    if (const auto cond = match<prim::Cond>(call)) {
      return {cond->kind, {cond->if_true, cond->if_false}, {}, {}, cond->operands, {cond->pred}};
    }
    if (const auto loop = match<prim::While>(call)) {
      return {loop->kind, {loop->keep_going, loop->body}, loop->carry, {}, loop->captured};
    }
    const auto loop = as<prim::For>(call);
    return {loop.kind, {loop.body}, loop.carry,   loop.xs,   loop.captured,
            {},        loop.count,  loop.reverse, loop.index};
  }

  [[nodiscard]] Call<T> call() const {
    if (kind == prim::Kind::cond) {
      return call_of(prim::Cond{pred.front(), graphs.front(), graphs.back(), captured});
    }
    if (kind == prim::Kind::while_loop) {
      return call_of(prim::While{graphs.front(), graphs.back(), carry, captured});
    }
    return call_of(prim::For{graphs.front(), count, carry, xs, captured, reverse, index});
  }

  [[nodiscard]] bool is_loop() const { return kind != prim::Kind::cond; }
  [[nodiscard]] bool gives_flag(std::size_t graph) const {
    return kind == prim::Kind::while_loop && graph == 0;
  }

  // Positions among the inputs of the graphs.
  [[nodiscard]] std::size_t first_carry() const { return kind == prim::Kind::for_loop ? 1 : 0; }
  [[nodiscard]] std::size_t first_x() const { return first_carry() + carry.size(); }
  [[nodiscard]] std::size_t first_captured() const { return first_x() + xs.size(); }
};

}  // namespace frit::ir
