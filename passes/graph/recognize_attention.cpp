#include "passes/graph/recognize_attention.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <set>

#include "ir/graph/match.h"
#include "passes/decompositions/rewrite.h"
#include "passes/graph/score_function.h"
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
  /// If set, it takes the place of the scale.
  std::optional<ScoreFunction> function;
  /// The softmax's maxima and sums that later nodes read, with the attention's result for each.
  std::map<ValueId, std::size_t> statistics;

  [[nodiscard]] std::vector<ValueId> operands() const {
    std::vector operands{query, transposed_key, value};
    for (const Found& each : {factor, bias, mask}) {
      if (each) {
        operands.push_back(*each);
      }
    }
    if (function) {
      operands.insert(operands.end(), function->captured.begin(), function->captured.end());
    }
    return operands;
  }
};

/// Matches backwards from the matmul of weights and values.
class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<int>& uses, bool has_score_functions)
      : graph_(graph), uses_(uses), has_score_functions_(has_score_functions) {}

  std::optional<Parts> match(const Node& node) && {
    const auto last = ir::as<prim::Matmul>(node.call);
    parts_.sizes = sizes_of(last.left);
    parts_.value = last.right;
    const ValueId weights = past_reshapes(last.left);
    parts_.sizes = sizes_of(weights);
    const Found scores = input_of_safe_softmax(weights);
    const auto first = scores ? take<prim::Matmul>(dots_behind(unfilled(*scores))) : std::nullopt;
    if (!first || !is_private(last.left, graph_.position_of(node)) ||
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

  /// Whether the nodes of the match are read only by each other and, once, as `weights`. Calls
  /// after the one at `end` may also read the statistics. Those that none reads are forgotten.
  bool is_private(ValueId weights, std::size_t end) {
    take_reshaped_statistics(end);
    std::map<ValueId, int> inner_uses{{weights, 1}};
    for (const ValueId value : taken_) {
      for (const ValueId operand : graph_.node_of(value).call.operands) {
        ++inner_uses[operand];
      }
    }
    const auto is_hidden = [&](ValueId value) { return inner_uses[value] == uses_[value.node]; };
    std::erase_if(parts_.statistics, [&](const auto& entry) { return is_hidden(entry.first); });
    return std::ranges::all_of(taken_, [&](ValueId value) {
      return is_hidden(value) ||
             (parts_.statistics.contains(value) && uses_up_to(end, value) == inner_uses[value] &&
              std::ranges::count(graph_.outputs(), value) == 0);
    });
  }

  void take_reshaped_statistics(std::size_t end) {
    for (ValueId value = parts_.statistics.begin()->first; value.node < end; ++value.node) {
      const auto reshape = ir::made_by<prim::Reshape>(graph_, value);
      if (reshape && parts_.statistics.contains(reshape->input)) {
        parts_.statistics[value] = parts_.statistics.at(reshape->input);
        taken_.insert(value);
      }
    }
  }

  [[nodiscard]] std::int64_t uses_up_to(std::size_t end, ValueId value) const {
    std::int64_t count = 0;
    for (std::size_t position = value.node; position <= end; ++position) {
      count += std::ranges::count(graph_.nodes()[position].call.operands, value);
    }
    return count;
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
    const Found peak = shift != nullptr ? per_row(shift->operands[1]) : std::nullopt;
    if (!peak || reduced(Reduction::max, peak) != shift->operands[0]) {
      return std::nullopt;
    }
    parts_.statistics = {{*peak, 1}, {*total, 2}};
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

  /// Undoes a bias and a scale or, where those do not lead to a matmul, any pointwise function.
  Found dots_behind(ValueId scores) {
    Matcher plain = *this;
    const ValueId dots = plain.unscaled(plain.unbiased(scores));
    const bool is_plain = ir::made_by<prim::Matmul>(graph_, dots).has_value();
    const Found bias = plain.parts_.bias;
    const bool stores_bias = bias && is_worth_storing(graph_, *bias, parts_.sizes);
    if (has_score_functions_ && (!is_plain || (bias && !stores_bias))) {
      parts_.function =
          ScoreFunction::find(graph_, stores_bias ? unbiased(scores) : scores, parts_.sizes);
    }
    if (!parts_.function) {
      taken_ = std::move(plain.taken_);
      parts_ = std::move(plain.parts_);
      return dots;
    }
    taken_.insert(parts_.function->dependents.begin(), parts_.function->dependents.end());
    return parts_.function->dots;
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
    const bool is_left = ir::made_by<prim::Matmul>(graph_, left) ||
                         ScoreFunction::find(graph_, sum->operands[0], parts_.sizes);
    const std::size_t side = is_left ? 0 : 1;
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
  bool has_score_functions_;
  std::set<ValueId> taken_;
  Parts parts_;
};

std::vector<Value> emit_attention(const Graph& graph, const Parts& parts,
                                  const std::function<Value(ValueId)>& moved) {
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
      .zeroes_masked_rows = parts.zeroes_masked_rows,
      .gives_statistics = !parts.statistics.empty()};
  if (parts.function) {
    Shape sizes = query.sizes();
    sizes.back() = parts.sizes.back();
    attention.score_function = parts.function->outline(graph, sizes);
    std::ranges::transform(parts.function->captured, std::back_inserter(attention.captured), moved);
  }
  if (parts.bias) {
    attention.bias = batched(moved(*parts.bias));
  }
  if (parts.mask) {
    attention.allowed = batched(parts.fills_where_true ? ~moved(*parts.mask) : moved(*parts.mask));
  }
  return emit_many(attention);
}

/// By the position of their last matmul.
using Matches = std::map<std::size_t, Parts>;

Matches find_attentions(const Graph& graph, bool has_score_functions) {
  std::vector<int> uses(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId operand : node.call.operands) {
      ++uses[operand.node];
    }
  }
  Matches found;
  for (const Node& node : graph.nodes()) {
    if (ir::kind_of(node.call) != prim::Kind::matmul) {
      continue;
    }
    if (auto parts = Matcher(graph, uses, has_score_functions).match(node)) {
      found.emplace(graph.position_of(node), *std::move(parts));
    }
  }
  return found;
}

/// The nodes that stay once the matches are replaced. Dead code elimination would also keep the
/// checks that have moved into score functions, and with them an index for every score.
std::vector<bool> find_remaining(const Graph& graph, const Matches& matches) {
  std::set<ValueId> outlined;
  std::set<ValueId> statistics;
  for (const auto& [position, parts] : matches) {
    if (parts.function) {
      outlined.insert(parts.function->nodes.begin(), parts.function->nodes.end());
    }
    std::ranges::copy(std::views::keys(parts.statistics),
                      std::inserter(statistics, statistics.end()));
  }
  std::vector<bool> remains(graph.nodes().size());
  for (auto position = static_cast<std::uint32_t>(remains.size()); position-- > 0;) {
    const Node& node = graph.nodes()[position];
    const bool is_root =
        node.kind != Node::Kind::call || (node.call.may_raise() && !outlined.contains({position}));
    remains[position] = (remains[position] || is_root) && !statistics.contains({position});
    const auto match = matches.find(position);
    if (match != matches.end() || remains[position]) {
      for (const ValueId operand :
           match != matches.end() ? match->second.operands() : node.call.operands) {
        remains[operand.node] = true;
      }
    }
  }
  return remains;
}

Graph replace_matches(const Graph& graph, const Matches& matches) {
  const std::vector<bool> remains = find_remaining(graph, matches);
  std::map<ValueId, Value> statistics;
  return rewrite(graph, [&](Builder& builder, const Node& node, const Values& values) {
    const auto moved = [&](ValueId value) {
      return statistics.contains(value) ? statistics.at(value) : values(value);
    };
    const auto match = matches.find(graph.position_of(node));
    if (match == matches.end()) {
      return remains[graph.position_of(node)] ? builder.emit(node.call.map(moved))
                                              : std::vector<Value>();
    }
    const std::vector<Value> results = emit_attention(graph, match->second, moved);
    for (const auto& [value, result] : match->second.statistics) {
      statistics.emplace(value, reshape(results[result], graph.type_of(value).sizes));
    }
    return std::vector{reshape(results.front(), node.types[0].sizes)};
  });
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

Graph recognize_attention(Graph graph, bool has_score_functions) {
  if (const Matches matches = find_attentions(graph, has_score_functions); !matches.empty()) {
    graph = simplify(replace_matches(graph, matches));
  }
  if (const Replacements found = find_repeated_heads(graph); !found.empty()) {
    graph = simplify(replace_calls(graph, found));
  }
  return graph;
}

}  // namespace frit::passes
