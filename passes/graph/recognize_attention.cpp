#include "passes/graph/recognize_attention.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <set>

#include "passes/decompositions/rewrite.h"
#include "passes/graph/simplify.h"
#include "passes/loops/estimates.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Graph;
using ir::Node;
using ir::Shape;
using ir::ValueId;
using Call = ir::Call<ValueId>;
using Found = std::optional<ValueId>;

/// Past this width, two plain products make better use of the caches.
constexpr double widest_head = 512;

/// Emits what stands for one node.
using Replacement = std::function<Value(const Values&)>;

/// Null unless the value comes from that op.
const Call* made_by(const Graph& graph, std::string_view op, Found value) {
  const Node* node = value ? &graph.node_of(*value) : nullptr;
  const bool matches =
      node != nullptr && node->kind == Node::Kind::call && node->call.op->name == op;
  return matches ? &node->call : nullptr;
}

/// Replaces each node for which `find` has a replacement.
void replace_nodes(Graph& graph, const std::function<Replacement(const Node&)>& find) {
  std::vector<Replacement> replacements;
  for (const Node& node : graph.nodes()) {
    replacements.push_back(node.kind == Node::Kind::call ? find(node) : nullptr);
  }
  if (std::ranges::all_of(replacements, std::logical_not())) {
    return;
  }
  const auto replace = [&](Builder& builder, const Node& node, const Values& moved) {
    const Replacement& replacement = replacements[graph.position_of(node)];
    return replacement ? std::vector{replacement(moved)} : builder.emit(node.call.map(moved));
  };
  graph = simplify(rewrite(graph, {}, replace));
}

/// The parts of a written-out attention.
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

/// Matches backwards from the product of weights and values.
class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<int>& uses) : graph_(graph), uses_(uses) {}

  std::optional<Parts> match(const Call& product) && {
    parts_.sizes = sizes_of(product.operands[0]);
    parts_.value = product.operands[1];
    const ValueId weights = past_reshapes(product.operands[0]);
    parts_.sizes = sizes_of(weights);
    const Found scores = input_of_safe_softmax(weights);
    const Call* first =
        scores ? take("prim.matmul", unscaled(unbiased(unfilled(*scores)))) : nullptr;
    if (first == nullptr || !is_private(product.operands[0]) ||
        std::max(typical(sizes_of(first->operands[0]).back()),
                 typical(sizes_of(parts_.value).back())) > widest_head) {
      return std::nullopt;
    }
    parts_.query = first->operands[0];
    parts_.transposed_key = first->operands[1];
    return std::move(parts_);
  }

 private:
  [[nodiscard]] const Shape& sizes_of(ValueId value) const { return graph_.type_of(value).sizes; }

  /// As `made_by`, and counts the node as part of the match.
  const Call* take(std::string_view op, Found value) {
    const Call* call = made_by(graph_, op, value);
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
    const Call* reshape = made_by(graph_, "prim.reshape", value);
    if (reshape == nullptr) {
      return value;
    }
    const Shape& sizes = sizes_of(reshape->operands[0]);
    const bool keeps_matrices =
        sizes.size() >= 2 &&
        std::equal(sizes.end() - 2, sizes.end(), parts_.sizes.end() - 2, ir::known_equal);
    return keeps_matrices ? take("prim.reshape", value)->operands[0] : value;
  }

  /// The tensor of rank 0 that the value repeats.
  [[nodiscard]] Found element_of(ValueId value) const {
    const Call* broadcast = made_by(graph_, "prim.broadcast", value);
    const ValueId source = broadcast != nullptr ? broadcast->operands[0] : value;
    return sizes_of(source).empty() ? Found(source) : std::nullopt;
  }

  [[nodiscard]] std::optional<double> constant_of(ValueId value) const {
    const Call* constant = made_by(graph_, "prim.constant", element_of(value));
    const double* real =
        constant != nullptr ? std::get_if<double>(constant->arguments.data()) : nullptr;
    return real != nullptr ? std::optional(*real) : std::nullopt;
  }

  /// What is repeated along each row of scores, if it has one element for each row, in order.
  Found per_row(ValueId value) {
    const Call* broadcast = take("prim.broadcast", value);
    if (broadcast == nullptr) {
      return std::nullopt;
    }
    const Axes axes = broadcast->get<Axes>(2);
    const std::int64_t last = std::ssize(parts_.sizes) - 1;
    for (std::int64_t axis = 0; axis <= last; ++axis) {
      const bool is_new = std::ranges::count(axes, axis) == 0;
      if (axis == last ? !is_new : is_new && parts_.sizes[axis] != 1) {
        return std::nullopt;
      }
    }
    return std::ranges::is_sorted(axes) ? Found(in_any_shape(broadcast->operands[0]))
                                        : std::nullopt;
  }

  ValueId in_any_shape(ValueId value) {
    const Call* reshape = take("prim.reshape", value);
    return reshape != nullptr ? reshape->operands[0] : value;
  }

  /// The input of a reduction of each row of scores.
  Found reduced(std::string_view reduction, Found value) {
    const Call* call = take("prim.reduce", value);
    const bool matches = call != nullptr && call->get<std::string>(1) == reduction &&
                         call->get<Axes>(2) == Axes{std::ssize(parts_.sizes) - 1};
    return matches ? Found(call->operands[0]) : std::nullopt;
  }

  /// Of exp(x - max(x)), over its sum or times the reciprocal of that.
  Found input_of_softmax(ValueId value) {
    const Call* quotient = take("prim.div", value);
    const Call* last = quotient != nullptr ? quotient : take("prim.mul", value);
    Found total = last != nullptr ? per_row(last->operands[1]) : std::nullopt;
    if (quotient == nullptr) {
      const Call* reciprocal = take("prim.div", total);
      const bool matches = reciprocal != nullptr && constant_of(reciprocal->operands[0]) == 1;
      total = matches ? Found(in_any_shape(reciprocal->operands[1])) : std::nullopt;
    }
    if (!total || reduced("sum", total) != last->operands[0]) {
      return std::nullopt;
    }
    const Call* power = take("prim.exp", last->operands[0]);
    const Call* shift = power != nullptr ? take("prim.sub", power->operands[0]) : nullptr;
    if (shift == nullptr || reduced("max", per_row(shift->operands[1])) != shift->operands[0]) {
      return std::nullopt;
    }
    return shift->operands[0];
  }

  /// The same, or of where(all(x == -inf), 0, softmax(x)).
  Found input_of_safe_softmax(ValueId value) {
    const Call* choice = take("prim.select", value);
    if (choice == nullptr) {
      return input_of_softmax(value);
    }
    parts_.zeroes_masked_rows = true;
    const Found input = input_of_softmax(choice->operands[2]);
    const Call* test = take("prim.eq", reduced("min", per_row(choice->operands[0])));
    const bool matches =
        test != nullptr && test->operands[0] == input &&
        constant_of(test->operands[1]) == -std::numeric_limits<double>::infinity() &&
        constant_of(choice->operands[1]) == 0;
    return matches ? input : std::nullopt;
  }

  // Each of these undoes one step, if it was taken, on the way from the dot products to the scores.

  ValueId unfilled(ValueId value) {
    value = past_reshapes(value);
    const Call* choice = made_by(graph_, "prim.select", value);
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
    const Call* sum = take("prim.add", value);
    if (sum == nullptr) {
      return value;
    }
    Matcher trial = *this;
    const ValueId left = trial.unscaled(trial.past_reshapes(sum->operands[0]));
    const std::size_t side = made_by(graph_, "prim.matmul", left) != nullptr ? 0 : 1;
    parts_.bias = sum->operands[1 - side];
    return past_reshapes(sum->operands[side]);
  }

  ValueId unscaled(ValueId value) {
    const Call* quotient = take("prim.div", value);
    const Call* call = quotient != nullptr ? quotient : take("prim.mul", value);
    if (call == nullptr) {
      return value;
    }
    const std::size_t side = quotient != nullptr || element_of(call->operands[1]) ? 1 : 0;
    parts_.divides = quotient != nullptr;
    parts_.factor = element_of(call->operands[side]);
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
  // Products may have flattened the batch, but the scores' own shape is where masks broadcast.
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
  // A product's right factor may have stayed narrow.
  const auto widened = [&](ValueId factor) { return batched(cast(moved(factor), query.dtype())); };
  const Value key = call("transpose", widened(parts.transposed_key), -1, -2);
  const Value value = widened(parts.value);
  std::optional<Value> bias;
  if (parts.bias) {
    bias = batched(moved(*parts.bias));
  }
  std::optional<Value> allowed;
  if (parts.mask) {
    allowed = batched(parts.fills_where_true ? ~moved(*parts.mask) : moved(*parts.mask));
  }
  return call("prim.attention", query, key, value, bias, /*is_causal=*/false, parts.scale, allowed,
              parts.fill, parts.zeroes_masked_rows);
}

/// The broadcast to [batch..., heads, group, length, width] that the value is a reshape of, if it
/// repeats each head.
const Call* repetition_of(const Graph& graph, ValueId value) {
  const Call* reshape = made_by(graph, "prim.reshape", value);
  const Call* copies =
      reshape != nullptr ? made_by(graph, "prim.broadcast", reshape->operands[0]) : nullptr;
  if (copies == nullptr) {
    return nullptr;
  }
  const Shape& merged = graph.type_of(value).sizes;
  const auto sizes = copies->get<Shape>(1);
  const bool repeats_heads =
      sizes.size() == merged.size() + 1 &&
      std::ranges::count(copies->get<Axes>(2), std::ssize(sizes) - 3) == 0 &&
      std::equal(merged.begin(), merged.end() - 3, sizes.begin(), ir::known_equal) &&
      std::equal(merged.end() - 2, merged.end(), sizes.end() - 2, ir::known_equal);
  return repeats_heads ? copies : nullptr;
}

Value without_repeats(const Call& copies, const Values& moved) {
  auto sizes = copies.get<Shape>(1);
  Axes axes = copies.get<Axes>(2);
  for (std::int64_t& axis : axes) {
    axis -= axis > std::ssize(sizes) - 3 ? 1 : 0;
  }
  sizes.erase(sizes.end() - 3);
  return call("prim.broadcast", moved(copies.operands[0]), sizes, axes);
}

Replacement with_shared_heads(const Graph& graph, const Call& attention) {
  const Call* keys = repetition_of(graph, attention.operands[1]);
  const Call* values = repetition_of(graph, attention.operands[2]);
  if (keys == nullptr || values == nullptr ||
      !ir::known_equal(keys->get<Shape>(1).end()[-3], values->get<Shape>(1).end()[-3])) {
    return nullptr;
  }
  return [=](const Values& moved) {
    ir::Call<Value> shared = attention.map(moved);
    shared.operands[1] = without_repeats(*keys, moved);
    shared.operands[2] = without_repeats(*values, moved);
    return builder_of(shared).emit(shared).front();
  };
}

}  // namespace

Graph recognize_attention(Graph graph) {
  std::vector<int> uses(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    for (const ValueId operand : node.call.operands) {
      ++uses[operand.node];
    }
  }
  replace_nodes(graph, [&](const Node& node) -> Replacement {
    const bool multiplies = node.call.op->name == "prim.matmul";
    const auto parts = multiplies ? Matcher(graph, uses).match(node.call) : std::nullopt;
    if (!parts) {
      return nullptr;
    }
    return [parts = *parts, &node](const Values& moved) {
      return reshape(emit_attention(parts, moved), node.types[0].sizes);
    };
  });
  replace_nodes(graph, [&](const Node& node) {
    return node.call.op->name == "prim.attention" ? with_shared_heads(graph, node.call) : nullptr;
  });
  return graph;
}

}  // namespace frit::passes
