#include "passes/graph/recognize_attention.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "ir/graph/match.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/simplify.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Graph;
using ir::Node;
using ir::Primitive;
using ir::Reduction;
using ir::Shape;
using ir::ValueId;
using Call = ir::Call<ValueId>;
using Found = std::optional<ValueId>;

/// Past this width, two plain matmuls make better use of the caches.
constexpr double widest_head = 512;

/// The parts of an attention that the user spelled out.
struct Parts {
  /// Of the scores, where their softmax is taken.
  Shape sizes;
  ValueId query;
  ValueId transposed_key;
  ValueId value;
  double scale = 1;
  /// A scale of rank 0 that is not known until the call.
  Found factor;
  bool divides = false;
  Found bias;
  Found mask;
  bool fills_where_true = false;
  double fill = 0;
  bool zeroes_masked_rows = false;
};

/// Matches backwards from the matmul of weights and values.
class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<int>& uses) : graph_(graph), uses_(uses) {}

  std::optional<Parts> match(const prim::Matmul<ValueId>& last) && {
    parts_.sizes = sizes_of(last.left);
    parts_.value = last.right;
    const ValueId weights = past_reshapes(last.left);
    parts_.sizes = sizes_of(weights);
    const Found scores = input_of_safe_softmax(weights);
    const auto first =
        scores ? take<prim::Matmul>(unscaled(unbiased(unfilled(*scores)))) : std::nullopt;
    if (!first || !is_private(last.left) ||
        std::max(typical(sizes_of(first->left).back()), typical(sizes_of(parts_.value).back())) >
            widest_head) {
      return std::nullopt;
    }
    parts_.query = first->left;
    parts_.transposed_key = first->right;
    return std::move(parts_);
  }

 private:
  [[nodiscard]] const Shape& sizes_of(ValueId value) const { return graph_.type_of(value).sizes; }

  // As `made_by`, but these also count the node as part of the match.

  template <template <class> class Prim>
  std::optional<Prim<ValueId>> take(Found value) {
    auto found = ir::made_by<Prim>(graph_, value);
    if (found && value) {
      taken_.insert(*value);
    }
    return found;
  }

  const Call* take(Primitive scalar, Found value) {
    const Call* call = ir::made_by(graph_, scalar, value);
    if (call != nullptr && value) {
      taken_.insert(*value);
    }
    return call;
  }

  /// Whether the nodes of the match are read only by each other and, once, as `weights`.
  [[nodiscard]] bool is_private(ValueId weights) const {
    std::map<ValueId, int> inner_uses{{weights, 1}};
    for (const ValueId value : taken_) {
      for (const ValueId operand : graph_.node_of(value).call.operands) {
        ++inner_uses[operand];
      }
    }
    return std::ranges::all_of(
        taken_, [&](ValueId value) { return inner_uses[value] == uses_[value.node]; });
  }

  /// Skips a reshape that only regroups the batch.
  ValueId past_reshapes(ValueId value) {
    const auto reshape = ir::made_by<prim::Reshape>(graph_, value);
    if (!reshape) {
      return value;
    }
    const Shape& sizes = sizes_of(reshape->input);
    const bool keeps_matrices =
        sizes.size() >= 2 &&
        std::equal(sizes.end() - 2, sizes.end(), parts_.sizes.end() - 2, ir::known_equal);
    return keeps_matrices ? in_any_shape(value) : value;
  }

  [[nodiscard]] std::optional<double> constant_of(ValueId value) const {
    const auto constant = ir::made_by<prim::Constant>(graph_, ir::repeated_element(graph_, value));
    const double* real = constant ? std::get_if<double>(&constant->value) : nullptr;
    return real != nullptr ? std::optional(*real) : std::nullopt;
  }

  /// What is repeated along each row of scores, if it has one element for each row, in order.
  Found per_row(ValueId value) {
    const auto broadcast = take<prim::Broadcast>(value);
    if (!broadcast) {
      return std::nullopt;
    }
    const Axes& axes = broadcast->axes;
    const std::int64_t last = std::ssize(parts_.sizes) - 1;
    for (std::int64_t axis = 0; axis <= last; ++axis) {
      const bool is_new = std::ranges::count(axes, axis) == 0;
      if (axis == last ? !is_new : is_new && parts_.sizes[axis] != 1) {
        return std::nullopt;
      }
    }
    return std::ranges::is_sorted(axes) ? Found(in_any_shape(broadcast->input)) : std::nullopt;
  }

  ValueId in_any_shape(ValueId value) {
    const auto reshape = take<prim::Reshape>(value);
    return reshape ? reshape->input : value;
  }

  /// The input of a reduction of each row of scores.
  Found reduced(Reduction reduction, Found value) {
    const auto reduce = take<prim::Reduce>(value);
    const bool matches = reduce && reduce->reduction == reduction &&
                         reduce->axes == Axes{std::ssize(parts_.sizes) - 1};
    return matches ? Found(reduce->input) : std::nullopt;
  }

  /// Finds x, if the value is e / sum(e) or e * (1 / sum(e)), where e is exp(x - max(x)).
  Found input_of_softmax(ValueId value) {
    const Call* quotient = take(Primitive::div, value);
    const Call* last = quotient != nullptr ? quotient : take(Primitive::mul, value);
    Found total = last != nullptr ? per_row(last->operands[1]) : std::nullopt;
    if (quotient == nullptr) {
      const Call* reciprocal = take(Primitive::div, total);
      const bool matches = reciprocal != nullptr && constant_of(reciprocal->operands[0]) == 1;
      total = matches ? Found(in_any_shape(reciprocal->operands[1])) : std::nullopt;
    }
    if (!total || reduced(Reduction::sum, total) != last->operands[0]) {
      return std::nullopt;
    }
    const Call* power = take(Primitive::exp, last->operands[0]);
    const Call* shift = power != nullptr ? take(Primitive::sub, power->operands[0]) : nullptr;
    if (shift == nullptr ||
        reduced(Reduction::max, per_row(shift->operands[1])) != shift->operands[0]) {
      return std::nullopt;
    }
    return shift->operands[0];
  }

  /// Also finds x in where(all(x == -inf), 0, softmax(x)).
  Found input_of_safe_softmax(ValueId value) {
    const Call* choice = take(Primitive::select, value);
    if (choice == nullptr) {
      return input_of_softmax(value);
    }
    parts_.zeroes_masked_rows = true;
    const Found input = input_of_softmax(choice->operands[2]);
    const Call* test = take(Primitive::eq, reduced(Reduction::min, per_row(choice->operands[0])));
    const bool matches =
        test != nullptr && test->operands[0] == input &&
        constant_of(test->operands[1]) == -std::numeric_limits<double>::infinity() &&
        constant_of(choice->operands[1]) == 0;
    return matches ? input : std::nullopt;
  }

  // Each of these undoes one step, if it was taken, on the way from the dot products to the scores.

  ValueId unfilled(ValueId value) {
    value = past_reshapes(value);
    const Call* choice = ir::made_by(graph_, Primitive::select, value);
    for (std::size_t side = 1; choice != nullptr && side <= 2; ++side) {
      if (const auto fill = constant_of(choice->operands[side])) {
        taken_.insert(value);
        parts_.mask = choice->operands[0];
        parts_.fills_where_true = side == 1;
        parts_.fill = *fill;
        return past_reshapes(choice->operands[3 - side]);
      }
    }
    return value;
  }

  ValueId unbiased(ValueId value) {
    const Call* sum = take(Primitive::add, value);
    if (sum == nullptr) {
      return value;
    }
    Matcher trial = *this;
    const ValueId left = trial.unscaled(trial.past_reshapes(sum->operands[0]));
    const std::size_t side = ir::made_by<prim::Matmul>(graph_, left) ? 0 : 1;
    parts_.bias = sum->operands[1 - side];
    return past_reshapes(sum->operands[side]);
  }

  ValueId unscaled(ValueId value) {
    const Call* quotient = take(Primitive::div, value);
    const Call* call = quotient != nullptr ? quotient : take(Primitive::mul, value);
    if (call == nullptr) {
      return value;
    }
    const std::size_t side =
        quotient != nullptr || ir::repeated_element(graph_, call->operands[1]) ? 1 : 0;
    parts_.divides = quotient != nullptr;
    parts_.factor = ir::repeated_element(graph_, call->operands[side]);
    if (!parts_.factor) {
      return value;
    }
    if (const auto known = constant_of(*parts_.factor)) {
      parts_.scale = parts_.divides ? 1 / *known : *known;
      parts_.factor.reset();
    }
    return past_reshapes(call->operands[1 - side]);
  }

  const Graph& graph_;
  const std::vector<int>& uses_;
  std::set<ValueId> taken_;
  Parts parts_;
};

Value emit_attention(const Parts& parts, const Values& moved) {
  // Matmuls may have flattened the batch, but the scores' own shape is where masks broadcast.
  const auto batched = [&](const Value& x) {
    Shape sizes =
        parts.sizes.size() > 2 ? Shape(parts.sizes.begin(), parts.sizes.end() - 2) : Shape{1};
    sizes.insert(sizes.end(), {x.size(-2), x.size(-1)});
    return reshape(x, sizes);
  };
  Value query = batched(moved(parts.query));
  if (parts.factor) {
    query = parts.divides ? query / moved(*parts.factor) : query * moved(*parts.factor);
  }
  prim::Attention<Value> attention{
      .query = query,
      .key = call("transpose", batched(moved(parts.transposed_key)), -1, -2),
      .value = batched(moved(parts.value)),
      .scale = parts.scale,
      .fill = parts.fill,
      .zeroes_masked_rows = parts.zeroes_masked_rows};
  if (parts.bias) {
    attention.bias = batched(moved(*parts.bias));
  }
  if (parts.mask) {
    attention.allowed = batched(parts.fills_where_true ? ~moved(*parts.mask) : moved(*parts.mask));
  }
  return emit(attention);
}

Replacements find_attentions(const Graph& graph) {
  std::vector<int> uses(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId operand : node.call.operands) {
      ++uses[operand.node];
    }
  }
  Replacements found;
  for (const Node& node : graph.nodes()) {
    const auto matmul = ir::match<prim::Matmul>(node.call);
    if (const auto parts = matmul ? Matcher(graph, uses).match(*matmul) : std::nullopt) {
      found[&node] = [parts = *parts, &node](const Values& moved) {
        return std::vector{reshape(emit_attention(parts, moved), node.types[0].sizes)};
      };
    }
  }
  return found;
}

/// The broadcast to [batch..., heads, group, length, width] that the value is a reshape of, if it
/// repeats each head.
std::optional<prim::Broadcast<ValueId>> repetition_of(const Graph& graph, ValueId value) {
  const auto reshape = ir::made_by<prim::Reshape>(graph, value);
  auto copies = reshape ? ir::made_by<prim::Broadcast>(graph, reshape->input) : std::nullopt;
  if (!copies) {
    return std::nullopt;
  }
  const Shape& merged = graph.type_of(value).sizes;
  const Shape& sizes = copies->sizes;
  const bool repeats_heads =
      sizes.size() == merged.size() + 1 &&
      std::ranges::count(copies->axes, std::ssize(sizes) - 3) == 0 &&
      std::equal(merged.begin(), merged.end() - 3, sizes.begin(), ir::known_equal) &&
      std::equal(merged.end() - 2, merged.end(), sizes.end() - 2, ir::known_equal);
  return repeats_heads ? copies : std::nullopt;
}

Value without_repeats(prim::Broadcast<ValueId> copies, const Values& moved) {
  auto& [input, sizes, axes] = copies;
  for (std::int64_t& axis : axes) {
    axis -= axis > std::ssize(sizes) - 3 ? 1 : 0;
  }
  sizes.erase(sizes.end() - 3);
  return emit(prim::Broadcast{moved(input), sizes, axes});
}

Replacements find_repeated_heads(const Graph& graph) {
  Replacements found;
  for (const Node& node : graph.nodes()) {
    const auto attention = ir::match<prim::Attention>(node.call);
    const auto keys = attention ? repetition_of(graph, attention->key) : std::nullopt;
    const auto values = attention ? repetition_of(graph, attention->value) : std::nullopt;
    if (keys && values && ir::known_equal(keys->sizes.end()[-3], values->sizes.end()[-3])) {
      found[&node] = [keys = *keys, values = *values, &node](const Values& moved) {
        auto shared = ir::as<prim::Attention>(node.call.map(moved));
        shared.key = without_repeats(keys, moved);
        shared.value = without_repeats(values, moved);
        return emit_many(shared);
      };
    }
  }
  return found;
}

}  // namespace

Graph recognize_attention(Graph graph) {
  for (const auto find : {find_attentions, find_repeated_heads}) {
    if (const Replacements found = find(graph); !found.empty()) {
      graph = simplify(replace_calls(graph, found));
    }
  }
  return graph;
}

}  // namespace frit::passes
