#include "passes/transforms/accumulate.h"

#include <algorithm>
#include <map>

#include "ir/graph/match.h"

namespace frit::passes {
namespace {

/// The part of a cotangent, along one axis, that is not zero.
struct Piece {
  Value values;
  ir::SymInt start;
};

Value zeros_along(const Value& like, std::int64_t axis, const ir::SymInt& length) {
  ir::Shape sizes = like.sizes();
  sizes[axis] = length;
  return like.builder().full(sizes, 0, like.dtype());
}

bool is_zero(const Value& value) {
  const ir::Graph& graph = value.builder().graph();
  const auto constant = ir::made_by<prim::Constant>(graph, ir::repeated_element(graph, value.id()));
  return constant && ir::identical(constant->value, ir::SymInt(0));
}

ir::Call<Value> call_behind(const Value& value) {
  const ir::Graph& graph = value.builder().graph();
  return graph.node_of(value.id()).call.map([&](ir::ValueId operand) {
    return Value(value.builder(), operand, graph.type_of(operand));
  });
}

/// Gives one term for the pieces that are known not to overlap, and one for each of the others.
ValueList concatenated(std::vector<Piece> pieces, std::int64_t axis, const ir::SymInt& size) {
  std::ranges::stable_sort(pieces, {}, [](const Piece& each) { return ir::estimate(each.start); });
  ValueList terms;
  ValueList row;
  ir::SymInt last_start;
  ir::SymInt end = 0;
  for (const auto& [values, start] : pieces) {
    if (!row.empty() && start == last_start && start + values.size(axis) == end) {
      row.back() = row.back() + values;
    } else if (row.empty() || ir::provably_nonnegative(start - end)) {
      row.insert(row.end(), {zeros_along(values, axis, start - end), values});
      last_start = start;
      end = start + values.size(axis);
    } else {
      terms.push_back(among_zeros(values, axis, start, size));
    }
  }
  row.push_back(zeros_along(row.back(), axis, size - end));
  terms.push_back(emit(prim::Concat{row, axis}));
  return terms;
}

}  // namespace

Value among_zeros(const Value& piece, std::int64_t axis, const ir::SymInt& start,
                  const ir::SymInt& size) {
  const Value before = zeros_along(piece, axis, start);
  const Value after = zeros_along(piece, axis, size - start - piece.size(axis));
  return emit(prim::Concat{ValueList{before, piece, after}, axis});
}

Value accumulate(const ValueList& terms) {
  if (terms.size() == 1) {
    return terms.front();
  }
  ValueList dense;
  std::map<std::int64_t, std::vector<Piece>> pieces_by_axis;
  std::vector<prim::Scatter<Value>> scatters;
  for (const Value& term : terms) {
    const ir::Call<Value> call = call_behind(term);
    const auto concat = ir::match<prim::Concat>(call);
    const auto scatter = ir::match<prim::Scatter>(call);
    if (concat && concat->pieces.size() == 3 && is_zero(concat->pieces[0]) &&
        is_zero(concat->pieces[2])) {
      const ValueList& parts = concat->pieces;
      pieces_by_axis[concat->axis].push_back({parts[1], parts[0].size(concat->axis)});
    } else if (scatter && scatter->reduction == ir::Reduction::sum && is_zero(scatter->base)) {
      scatters.push_back(*scatter);
    } else {
      dense.push_back(term);
    }
  }
  for (const auto& [axis, pieces] : pieces_by_axis) {
    dense = joined(std::move(dense), concatenated(pieces, axis, terms.front().size(axis)));
  }
  Value total = dense.empty() ? scatters.front().base : dense.front();
  for (std::size_t index = 1; index < dense.size(); ++index) {
    total = total + dense[index];
  }
  for (prim::Scatter<Value>& scatter : scatters) {
    scatter.base = total;
    total = emit(scatter);
  }
  return total;
}

}  // namespace frit::passes
