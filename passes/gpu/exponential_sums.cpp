#include "passes/gpu/exponential_sums.h"

#include <limits>
#include <map>

#include "ir/graph/match.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/rewrite.h"
#include "passes/gpu/cost_model.h"
#include "passes/graph/simplify.h"

namespace frit::passes::gpu {
namespace {

using Costs = GpuCostModel;
using ir::Reduction;
using ir::ValueId;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The input of a node that reduces long rows, which lie along the last axis.
std::optional<ValueId> long_rows_of(const ir::Graph& graph, const ir::Node& node, Reduction kind) {
  const auto reduce = ir::match<prim::Reduce>(node.call);
  if (!reduce || reduce->reduction != kind) {
    return std::nullopt;
  }
  const ir::TensorType& type = graph.type_of(reduce->input);
  if (reduce->axes != ir::Axes{type.rank() - 1} || !type.sizes.back().is_constant()) {
    return std::nullopt;
  }
  // If all the rows stay in the cache, one block's second pass is quicker than another launch.
  const bool is_cached = type.numel().bounds().high <= Costs::cached_elements;
  const std::int64_t longest = is_cached ? Costs::work_of_one_block : Costs::longest_register_row;
  return type.sizes.back().constant() > longest ? std::optional(reduce->input) : std::nullopt;
}

bool is_same_along_rows(const ir::Graph& graph, ValueId value) {
  const auto broadcast = ir::made_by<prim::Broadcast>(graph, value);
  if (!broadcast) {
    return false;
  }
  const auto last = std::ranges::find(broadcast->axes, std::ssize(broadcast->sizes) - 1);
  return last == broadcast->axes.end() ||
         graph.type_of(broadcast->input).sizes[last - broadcast->axes.begin()] == 1;
}

/// Gives `x` an axis of parts before its last. What pads the last part adds nothing.
Value in_parts(const Value& x) {
  const std::int64_t length = x.size(-1).constant();
  const std::int64_t count = ir::ceil_div(length, Costs::exponential_part).constant();
  // Each part should start on a whole vector.
  constexpr std::int64_t lanes = 8;
  const std::int64_t part = ir::ceil_div(length, count * lanes).constant() * lanes;
  ir::Shape sizes = x.sizes();
  sizes.back() = (count * part) - length;
  const Value padding = x.builder().full(sizes, -infinity, x.dtype());
  sizes.back() = count;
  sizes.push_back(part);
  return reshape(emit(prim::Concat<Value>{{x, padding}, x.rank() - 1}), sizes);
}

Value peak_of(const Value& x) {
  return reduce(Reduction::max, reduce(Reduction::max, in_parts(x), {x.rank()}), {x.rank() - 1});
}

Value total_of(const Value& x, const Value& shift) {
  const Value parts = in_parts(x);
  const Value peaks = reduce(Reduction::max, parts, {x.rank()});
  // A part that is wholly masked must add 0, and not NaN.
  const Value own_shifts = where(abs(peaks) == infinity, 0, peaks);
  const Value terms = exp(parts - reshape(own_shifts, ir::joined(peaks.sizes(), ir::Shape{1})));
  const Value totals = reduce(Reduction::sum, terms, {x.rank()});
  const Value row_shifts = emit(prim::Slice{shift, x.rank() - 1, 0, peaks.size(-1)});
  return reduce(Reduction::sum, totals * exp(peaks - row_shifts), {x.rank() - 1});
}

}  // namespace

std::optional<ir::Graph> split_exponential_sums(const ir::Graph& graph) {
  std::map<ValueId, const ir::Node*> maxima;
  Replacements replacements;
  for (const ir::Node& node : graph.nodes()) {
    if (const auto x = long_rows_of(graph, node, Reduction::max)) {
      maxima.emplace(*x, &node);
    }
    const auto* terms =
        ir::made_by(graph, ir::Primitive::exp, long_rows_of(graph, node, Reduction::sum));
    const auto* shifted =
        terms != nullptr ? ir::made_by(graph, ir::Primitive::sub, terms->operands[0]) : nullptr;
    if (shifted == nullptr) {
      continue;
    }
    const ValueId x = shifted->operands[0];
    const ValueId shift = shifted->operands[1];
    if (maxima.contains(x) && is_same_along_rows(graph, shift)) {
      replacements[maxima.at(x)] = [x](const Values& values) {
        return std::vector{peak_of(values(x))};
      };
      replacements[&node] = [x, shift](const Values& values) {
        return std::vector{total_of(values(x), values(shift))};
      };
    }
  }
  if (replacements.empty()) {
    return std::nullopt;
  }
  return simplify(replace_calls(graph, replacements));
}

}  // namespace frit::passes::gpu
