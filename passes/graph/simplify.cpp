#include "passes/graph/simplify.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/graph/equality.h"
#include "ir/graph/interpret.h"
#include "ir/graph/match.h"
#include "ir/ops/axes.h"
#include "passes/graph/constants.h"
#include "passes/graph/dead_code.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;
using ir::Argument;
using ir::Axes;
using ir::Graph;
using ir::Node;
using ir::Primitive;
using ir::Shape;
using ir::SymInt;
using ir::ValueId;
using Call = ir::Call<ValueId>;
/// A simpler value that may stand for a call, if there is one.
using Rewrite = std::optional<ValueId>;

void canonicalize(Argument& argument) {
  if (auto* integer = std::get_if<SymInt>(&argument)) {
    *integer = ir::canonical(*integer);
  } else if (auto* shape = std::get_if<Shape>(&argument)) {
    std::ranges::transform(*shape, shape->begin(), ir::canonical);
  }
}

bool same_sizes(const Shape& left, const Shape& right) {
  return std::ranges::equal(left, right, ir::known_equal);
}

/// table[picks[0]], table[picks[1]], ...
template <class Item>
std::vector<Item> picked(const std::vector<Item>& table, const Axes& picks) {
  std::vector<Item> items;
  for (const std::int64_t pick : picks) {
    items.push_back(table[pick]);
  }
  return items;
}

/// Whether x op value, for this right operand, has the bits of x for every x.
bool is_neutral(Primitive primitive, DType dtype, const Argument& value) {
  const bool floating = ir::is_floating(dtype);
  const auto is = [&](double number) {
    return ir::identical(value, floating ? Argument(number) : SymInt(static_cast<int>(number)));
  };
  switch (primitive) {
    case Primitive::add:
      return is(-0.0);  // Adding 0.0 would turn -0.0 into 0.0.
    case Primitive::sub:
    case Primitive::bit_or:
    case Primitive::bit_xor:
      return is(0.0);
    case Primitive::mul:
    case Primitive::div:
      return is(1.0);
    case Primitive::bit_and:
      return dtype == DType::boolean && is(1.0);
    default:
      return false;
  }
}

/// The reciprocal of a power of two, if `dtype` holds it as a normal number.
std::optional<double> exact_reciprocal(double divisor, DType dtype) {
  int exponent = 0;
  const int limit = dtype == DType::f32 ? 125 : 1021;
  if (std::fabs(std::frexp(divisor, &exponent)) != 0.5 || std::abs(exponent) > limit) {
    return std::nullopt;
  }
  return 1 / divisor;
}

/// Copies a graph of primitives one node at a time. A node's operands are already as simple as they
/// get, so each rewrite looks one level down and no more.
class Simplifier {
 public:
  Graph run(const Graph& input) && {
    ir::rewrite(input, graph_, [this](const Node& node, const ir::Values<ValueId>& values) {
      source_ = node.source;
      const ValueId first = add(node.call.map(values));
      std::vector<ValueId> results(node.types.size(), first);
      // No rewrite applies to a call that has several results, so they all come from one node.
      for (std::uint32_t result = 1; result < node.types.size(); ++result) {
        results[result].result = result;
      }
      return results;
    });
    return std::move(graph_);
  }

 private:
  template <template <class> class Prim>
  ValueId emit(const Prim<ValueId>& primitive) {
    return add(ir::call_of(primitive));
  }

  /// Gives the call's first result.
  ValueId add(Call call) {
    std::ranges::for_each(call.arguments, canonicalize);
    if (const Rewrite simpler = rewrite(call)) {
      return *simpler;
    }
    const std::size_t hash = ir::structural_hash(call);
    for (auto [entry, end] = seen_.equal_range(hash); entry != end; ++entry) {
      if (ir::identical(graph_.node_of(entry->second).call, call)) {
        if (!source_.empty() && graph_.node_of(entry->second).source.empty()) {
          graph_.set_source(entry->second.node, source_);
        }
        return entry->second;
      }
    }
    const ValueId value{static_cast<std::uint32_t>(graph_.nodes().size())};
    graph_.add_call(std::move(call), source_);
    seen_.emplace(hash, value);
    return value;
  }

  Rewrite rewrite(const Call& call) {
    if (call.op->traits.primitive) {
      const Rewrite simpler = rewrite_scalar(*call.op->traits.primitive, call);
      return simpler ? simpler : ahead_of_broadcast(call);
    }
    switch (ir::kind_of(call)) {
      case prim::Kind::constant:
        return rewrite(ir::as<prim::Constant>(call));
      case prim::Kind::check:
        return rewrite(ir::as<prim::Check>(call));
      case prim::Kind::reshape:
        return rewrite(ir::as<prim::Reshape>(call));
      case prim::Kind::permute:
        return rewrite(ir::as<prim::Permute>(call));
      case prim::Kind::broadcast:
        return rewrite(ir::as<prim::Broadcast>(call));
      case prim::Kind::slice:
        return rewrite(ir::as<prim::Slice>(call));
      case prim::Kind::scatter:
        return rewrite(ir::as<prim::Scatter>(call));
      case prim::Kind::concat:
        return rewrite(ir::as<prim::Concat>(call));
      default:
        return std::nullopt;
    }
  }

  // What is known of a value. These return copies, because emitting a node moves the others.

  [[nodiscard]] Shape sizes_of(ValueId value) const { return graph_.type_of(value).sizes; }
  [[nodiscard]] DType dtype_of(ValueId value) const { return graph_.type_of(value).dtype; }

  /// The value of every element, as the dtype holds it.
  [[nodiscard]] std::optional<Argument> constant_of(ValueId value) const {
    const auto constant = ir::made_by<prim::Constant>(graph_, ir::repeated_element(graph_, value));
    return constant ? held_as(constant->value, constant->dtype) : std::nullopt;
  }

  [[nodiscard]] bool is_true(ValueId condition) const {
    return constant_of(condition) == Argument(SymInt(1));
  }

  /// Whether one i64 is below another, or may also equal it, because of the constants that clamp
  /// them. An index that was clamped then needs no check.
  [[nodiscard]] bool is_clamped_below(ValueId low, ValueId high, bool may_equal,
                                      int depth = 2) const {
    const auto integer = [this](ValueId value) {
      const std::optional<Argument> held = constant_of(value);
      const auto* size = held ? std::get_if<SymInt>(&*held) : nullptr;
      return size != nullptr && size->is_constant() ? std::optional(size->constant())
                                                    : std::nullopt;
    };
    if (const auto left = integer(low), right = integer(high); left && right) {
      return may_equal ? *left <= *right : *left < *right;
    }
    if (depth == 0) {
      return false;
    }
    const auto is_below = [&](ValueId x) {
      return is_clamped_below(x, high, may_equal, depth - 1);
    };
    const auto is_above = [&](ValueId x) { return is_clamped_below(low, x, may_equal, depth - 1); };
    const auto operands = [this](Primitive primitive, ValueId value) {
      const Call* call = ir::made_by(graph_, primitive, value);
      return call != nullptr ? std::span(call->operands) : std::span<const ValueId>();
    };
    const auto holds_for_both = [](std::span<const ValueId> pair, const auto& holds) {
      return !pair.empty() && std::ranges::all_of(pair, holds);
    };
    return std::ranges::any_of(operands(Primitive::min, low), is_below) ||
           std::ranges::any_of(operands(Primitive::max, high), is_above) ||
           holds_for_both(operands(Primitive::max, low), is_below) ||
           holds_for_both(operands(Primitive::min, high), is_above);
  }

  ValueId repeat(ValueId element, const Shape& sizes) {
    return emit(prim::Broadcast{element, sizes, Axes{}});
  }

  ValueId fill(const Shape& sizes, const Argument& value, DType dtype) {
    return repeat(emit(prim::Constant<ValueId>{value, dtype}), sizes);
  }

  // Scalar primitives.

  /// Gives equal constants one spelling, so that they merge.
  Rewrite rewrite(const prim::Constant<ValueId>& constant) {
    const std::optional<Argument> held = held_as(constant.value, constant.dtype);
    if (!held || ir::identical(*held, constant.value)) {
      return std::nullopt;
    }
    return emit(prim::Constant<ValueId>{*held, constant.dtype});
  }

  /// An index that is expanded along a row is checked once, and not for each element of the row.
  Rewrite rewrite(const prim::Check<ValueId>& check) {
    if (is_true(check.valid)) {
      return check.input;
    }
    auto input = ir::made_by<prim::Broadcast>(graph_, check.input);
    const auto valid = ir::made_by<prim::Broadcast>(graph_, check.valid);
    if (!input || !valid || input->axes != valid->axes ||
        input->axes.size() == input->sizes.size()) {
      return std::nullopt;
    }
    // With no copies there is nothing to check, and the result is 0, as for a failed check.
    SymInt copies = 1;
    for (const std::int64_t axis : ir::other_axes(input->axes, std::ssize(input->sizes))) {
      copies = ir::min(copies, input->sizes[axis]);
    }
    const Shape sizes = sizes_of(input->input);
    const ValueId is_read = fill(sizes, copies, DType::boolean);
    const auto if_read = [&](ValueId value, std::int64_t otherwise) {
      const ValueId other = fill(sizes, SymInt(otherwise), dtype_of(value));
      return add(ir::call_of(Primitive::select, std::vector{is_read, value, other}));
    };
    const ValueId given = if_read(input->input, 0);
    input->input = emit(prim::Check{given, if_read(valid->input, 1), check.message, check.limit});
    return emit(*input);
  }

  Rewrite rewrite_scalar(Primitive primitive, const Call& call) {
    const std::vector<ValueId>& operands = call.operands;
    if (primitive == Primitive::cast) {
      return rewrite(ir::as<prim::Cast>(call));
    }
    if (primitive == Primitive::select) {
      if (is_true(operands[0]) || operands[1] == operands[2]) {
        return operands[1];
      }
      return constant_of(operands[0]) ? Rewrite(operands[2]) : std::nullopt;
    }
    if (operands.size() > 2) {
      return std::nullopt;
    }
    const DType dtype = dtype_of(operands[0]);
    const std::optional<Argument> left = constant_of(operands.front());
    const std::optional<Argument> right = constant_of(operands.back());
    if (left && right) {
      if (const auto folded = fold(primitive, dtype, std::array{*left, *right})) {
        return fill(sizes_of(operands[0]), *folded,
                    is_comparison(primitive) ? DType::boolean : dtype);
      }
    }
    const bool is_own_equal = primitive == Primitive::eq && operands[0] == operands[1] &&
                              ir::category_of(dtype) <= ir::Category::integer;
    const bool is_ordered = (primitive == Primitive::lt || primitive == Primitive::le) &&
                            dtype == DType::i64 &&
                            is_clamped_below(operands[0], operands[1], primitive == Primitive::le);
    if (is_own_equal || is_ordered ||
        (primitive == Primitive::bit_or && dtype == DType::boolean &&
         (is_true(operands[0]) || is_true(operands[1])))) {
      return fill(sizes_of(operands[0]), SymInt(1), DType::boolean);
    }
    if (right && is_neutral(primitive, dtype, *right)) {
      return operands[0];
    }
    const bool commutes = primitive != Primitive::sub && primitive != Primitive::div;
    if (left && commutes && is_neutral(primitive, dtype, *left)) {
      return operands[1];
    }
    if (right && primitive == Primitive::div && ir::is_floating(dtype)) {
      if (const auto reciprocal = exact_reciprocal(std::get<double>(*right), dtype)) {
        const ValueId factor = fill(sizes_of(operands[0]), *reciprocal, dtype);
        return add(ir::call_of(Primitive::mul, std::vector{operands[0], factor}));
      }
    }
    return std::nullopt;
  }

  Rewrite rewrite(const prim::Cast<ValueId>& cast) {
    const auto [x, dtype] = cast;
    if (dtype_of(x) == dtype) {
      return x;
    }
    // The literal of a u64 holds its bits, which a float would take for a signed number.
    const bool is_misread =
        dtype_of(x) == DType::u64 && ir::category_of(dtype) > ir::Category::integer;
    if (const std::optional<Argument> value = constant_of(x); value && !is_misread) {
      return fill(sizes_of(x), *value, dtype);
    }
    // A half that was only widened, as around an op that turned out to do nothing.
    return ir::is_half(dtype) && dtype_of(x) == DType::f32 ? before_widening(x, dtype)
                                                           : std::nullopt;
  }

  /// The value as a half, if it is one that was widened, and then perhaps reshaped or permuted.
  Rewrite before_widening(ValueId value, DType half, int most_views = 3) {
    Call call = graph_.node_of(value).call;
    const prim::Kind kind = ir::kind_of(call);
    if (kind == prim::Kind::cast && dtype_of(call.operands[0]) == half) {
      return call.operands[0];
    }
    const bool is_view = kind == prim::Kind::reshape || kind == prim::Kind::permute;
    const Rewrite input = is_view && most_views > 0
                              ? before_widening(call.operands[0], half, most_views - 1)
                              : std::nullopt;
    if (!input) {
      return std::nullopt;
    }
    call.operands[0] = *input;
    return add(std::move(call));
  }

  /// Along the axes that every operand repeats, the result is computed once.
  Rewrite ahead_of_broadcast(const Call& call) {
    const Shape sizes = sizes_of(call.operands.front());
    std::vector<prim::Broadcast<ValueId>> broadcasts;
    Axes varying;
    for (const ValueId operand : call.operands) {
      auto broadcast = ir::made_by<prim::Broadcast>(graph_, operand);
      if (!broadcast) {
        return std::nullopt;
      }
      std::ranges::copy(broadcast->axes, std::back_inserter(varying));
      broadcasts.push_back(*std::move(broadcast));
    }
    std::ranges::sort(varying);
    varying.erase(std::unique(varying.begin(), varying.end()), varying.end());
    if (varying.size() == sizes.size()) {
      return std::nullopt;
    }
    Call smaller = call;
    for (std::size_t index = 0; index < broadcasts.size(); ++index) {
      prim::Broadcast<ValueId>& broadcast = broadcasts[index];
      broadcast.sizes = picked(sizes, varying);
      for (std::int64_t& axis : broadcast.axes) {
        axis = std::ranges::find(varying, axis) - varying.begin();
      }
      smaller.operands[index] = emit(broadcast);
    }
    return emit(prim::Broadcast{add(std::move(smaller)), sizes, varying});
  }

  // Scatters.

  /// The broadcast without one of the axes along which it repeats, if `axis` is such an axis.
  [[nodiscard]] std::optional<prim::Broadcast<ValueId>> without_axis(ValueId value,
                                                                     std::int64_t axis) const {
    auto broadcast = ir::made_by<prim::Broadcast>(graph_, value);
    if (!broadcast || std::ranges::count(broadcast->axes, axis) > 0) {
      return std::nullopt;
    }
    broadcast->sizes.erase(broadcast->sizes.begin() + axis);
    for (std::int64_t& kept : broadcast->axes) {
      kept -= kept > axis ? 1 : 0;
    }
    return broadcast;
  }

  /// A scatter that does the same to each column of its base, as one that counts does, is done for
  /// one column.
  Rewrite rewrite(const prim::Scatter<ValueId>& scatter) {
    const Shape sizes = sizes_of(scatter.base);
    const std::int64_t rank = std::ssize(sizes);
    for (std::int64_t axis = 0; axis < rank && rank > 1; ++axis) {
      const auto columns = ir::made_by<prim::Broadcast>(graph_, scatter.indices[axis]);
      const auto iota = columns ? ir::made_by<prim::Iota>(graph_, columns->input) : std::nullopt;
      if (!columns || !iota || !ir::known_equal(iota->size, sizes[axis])) {
        continue;
      }
      const Axes others = ir::other_axes({axis}, rank);
      std::vector parts{without_axis(scatter.base, axis),
                        without_axis(scatter.values, columns->axes.front())};
      for (const ValueId index : picked(scatter.indices, others)) {
        parts.push_back(without_axis(index, columns->axes.front()));
      }
      std::vector<ValueId> operands;
      for (const auto& part : parts) {
        if (part) {
          operands.push_back(emit(*part));
        }
      }
      if (operands.size() == parts.size()) {
        const std::vector indices(operands.begin() + 2, operands.end());
        const ValueId column =
            emit(prim::Scatter{operands[0], operands[1], indices, scatter.reduction});
        return emit(prim::Broadcast{column, sizes, others});
      }
    }
    return std::nullopt;
  }

  // Views.

  Rewrite rewrite(const prim::Reshape<ValueId>& reshape) {
    const auto& [x, sizes] = reshape;
    if (same_sizes(sizes_of(x), sizes)) {
      return x;
    }
    if (const auto element = ir::repeated_element(graph_, x)) {
      return repeat(*element, sizes);
    }
    const auto inner = ir::made_by<prim::Reshape>(graph_, x);
    return inner ? Rewrite(emit(prim::Reshape{inner->input, sizes})) : std::nullopt;
  }

  Rewrite rewrite(const prim::Permute<ValueId>& permute) {
    const auto& [x, order] = permute;
    if (std::ranges::is_sorted(order)) {
      return x;
    }
    if (const auto element = ir::repeated_element(graph_, x)) {
      return repeat(*element, picked(sizes_of(x), order));
    }
    if (const auto inner = ir::made_by<prim::Permute>(graph_, x)) {
      return emit(prim::Permute{inner->input, picked(inner->order, order)});
    }
    return std::nullopt;
  }

  Rewrite rewrite(const prim::Broadcast<ValueId>& broadcast) {
    const auto& [x, sizes, axes] = broadcast;
    if (axes.size() == sizes.size() && std::ranges::is_sorted(axes)) {
      return x;
    }
    if (const auto inner = ir::made_by<prim::Broadcast>(graph_, x)) {
      return emit(prim::Broadcast{inner->input, sizes, picked(axes, inner->axes)});
    }
    return std::nullopt;
  }

  Rewrite rewrite(const prim::Slice<ValueId>& slice) {
    Shape sizes = sizes_of(slice.input);
    // All the elements are in range, so a whole axis taken forwards starts at 0.
    if (slice.step == 1 && ir::known_equal(sizes[slice.axis], slice.length)) {
      return slice.input;
    }
    sizes[slice.axis] = slice.length;
    const auto element = ir::repeated_element(graph_, slice.input);
    return element ? Rewrite(repeat(*element, sizes)) : std::nullopt;
  }

  Rewrite rewrite(const prim::Concat<ValueId>& concat) {
    prim::Concat<ValueId> kept = concat;
    const std::size_t dropped = std::erase_if(kept.pieces, [&](ValueId piece) {
      return ir::known_equal(graph_.type_of(piece).sizes[concat.axis], 0);
    });
    if (kept.pieces.size() <= 1) {
      return kept.pieces.empty() ? concat.pieces.front() : kept.pieces.front();
    }
    return dropped > 0 ? Rewrite(emit(kept)) : std::nullopt;
  }

  Graph graph_{Graph::Form::functional};
  std::unordered_multimap<std::size_t, ValueId> seen_;
  std::string source_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  return remove_dead_code(Simplifier().run(graph));
}

}  // namespace frit::passes
