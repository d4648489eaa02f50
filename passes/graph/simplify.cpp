#include "passes/graph/simplify.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/base/dtypes.h"
#include "ir/base/hash.h"
#include "ir/graph/interpret.h"
#include "passes/graph/constants.h"
#include "passes/graph/dead_code.h"

namespace frit::passes {
namespace {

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

std::size_t hash_call(const Call& call) {
  std::size_t hash = ir::hash_of(call.op);
  for (const ValueId operand : call.operands) {
    hash = ir::hash_of(hash, operand.node, operand.result);
  }
  for (const Argument& argument : call.arguments) {
    if (const auto* integer = std::get_if<SymInt>(&argument)) {
      hash = ir::hash_of(hash, *integer);
    } else if (const auto* real = std::get_if<double>(&argument)) {
      hash = ir::hash_of(hash, *real);
    } else if (const auto* shape = std::get_if<Shape>(&argument)) {
      for (const SymInt& size : *shape) {
        hash = ir::hash_of(hash, size);
      }
    }
  }
  return hash;
}

bool same_call(const Call& left, const Call& right) {
  return left.op == right.op && left.operands == right.operands &&
         std::ranges::equal(left.arguments, right.arguments, ir::identical);
}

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
      ensure(node.call.op->is_primitive() && node.types.size() == 1,
             "decomposition leaves only primitives, with one result each");
      source_ = node.source;
      return std::array{add(node.call.map(values))};
    });
    return std::move(graph_);
  }

 private:
  template <class... Given>
  ValueId emit(std::string_view op, const Given&... given) {
    return add(ir::make_call<ValueId>(op, given...));
  }

  ValueId add(Call call) {
    std::ranges::for_each(call.arguments, canonicalize);
    if (const Rewrite simpler = rewrite(call)) {
      return *simpler;
    }
    const std::size_t hash = hash_call(call);
    for (auto [entry, end] = seen_.equal_range(hash); entry != end; ++entry) {
      if (same_call(graph_.node_of(entry->second).call, call)) {
        if (!source_.empty() && graph_.node_of(entry->second).source.empty()) {
          graph_.set_source(entry->second.node, source_);
        }
        return entry->second;
      }
    }
    const ValueId value = graph_.add_call(std::move(call), source_).front();
    seen_.emplace(hash, value);
    return value;
  }

  Rewrite rewrite(const Call& call) {
    if (call.op->traits.primitive) {
      const Rewrite simpler = rewrite_scalar(*call.op->traits.primitive, call);
      return simpler ? simpler : ahead_of_broadcast(call);
    }
    const std::string_view name = call.op->name;
    if (name == "prim.constant") {
      return rewrite_constant(call.arguments[0], call.get<DType>(1));
    }
    if (name == "prim.reshape") {
      return rewrite_reshape(call.operands[0], call.get<Shape>(1));
    }
    if (name == "prim.permute") {
      return rewrite_permute(call.operands[0], call.get<Axes>(1));
    }
    if (name == "prim.broadcast") {
      return rewrite_broadcast(call.operands[0], call.get<Shape>(1), call.get<Axes>(2));
    }
    if (name == "prim.slice") {
      return rewrite_slice(call);
    }
    if (name == "prim.concat") {
      return rewrite_concat(call.operands, call.get<std::int64_t>(1));
    }
    if (name == "prim.check" && is_true(call.operands[1])) {
      return call.operands[0];
    }
    return std::nullopt;
  }

  // What is known of a value. These return copies, because emitting a node moves the others.

  [[nodiscard]] Shape sizes_of(ValueId value) const { return graph_.type_of(value).sizes; }
  [[nodiscard]] DType dtype_of(ValueId value) const { return graph_.type_of(value).dtype; }

  [[nodiscard]] std::optional<Call> made_by(std::string_view op, ValueId value) const {
    const Node& node = graph_.node_of(value);
    const bool matches = node.kind == Node::Kind::call && node.call.op->name == op;
    return matches ? std::optional(node.call) : std::nullopt;
  }

  /// The tensor of rank 0 that the value repeats, if it is that simple.
  [[nodiscard]] std::optional<ValueId> repeated_element(ValueId value) const {
    if (const auto broadcast = made_by("prim.broadcast", value)) {
      value = broadcast->operands[0];
    }
    return graph_.type_of(value).rank() == 0 ? std::optional(value) : std::nullopt;
  }

  /// The value of every element, as the dtype holds it.
  [[nodiscard]] std::optional<Argument> constant_of(ValueId value) const {
    const auto element = repeated_element(value);
    const auto constant = element ? made_by("prim.constant", *element) : std::nullopt;
    return constant ? held_as(constant->arguments[0], dtype_of(value)) : std::nullopt;
  }

  [[nodiscard]] bool is_true(ValueId condition) const {
    return constant_of(condition) == Argument(SymInt(1));
  }

  ValueId repeat(ValueId element, const Shape& sizes) {
    return emit("prim.broadcast", element, sizes, Axes{});
  }

  ValueId fill(const Shape& sizes, const Argument& value, DType dtype) {
    return repeat(emit("prim.constant", value, dtype), sizes);
  }

  // Scalar primitives.

  /// Gives equal constants one spelling, so that they merge.
  Rewrite rewrite_constant(const Argument& literal, DType dtype) {
    const std::optional<Argument> held = held_as(literal, dtype);
    if (!held || ir::identical(*held, literal)) {
      return std::nullopt;
    }
    return emit("prim.constant", *held, dtype);
  }

  Rewrite rewrite_scalar(Primitive primitive, const Call& call) {
    const std::vector<ValueId>& operands = call.operands;
    if (primitive == Primitive::cast) {
      return rewrite_cast(operands[0], call.get<DType>(1));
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
    if (right && is_neutral(primitive, dtype, *right)) {
      return operands[0];
    }
    const bool commutes = primitive != Primitive::sub && primitive != Primitive::div;
    if (left && commutes && is_neutral(primitive, dtype, *left)) {
      return operands[1];
    }
    if (right && primitive == Primitive::div && ir::is_floating(dtype)) {
      if (const auto reciprocal = exact_reciprocal(std::get<double>(*right), dtype)) {
        return emit("prim.mul", operands[0], fill(sizes_of(operands[0]), *reciprocal, dtype));
      }
    }
    return std::nullopt;
  }

  Rewrite rewrite_cast(ValueId x, DType dtype) {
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
    const auto widening = made_by("prim.cast", x);
    if (widening && ir::is_half(dtype) && dtype_of(x) == DType::f32 &&
        dtype_of(widening->operands[0]) == dtype) {
      return widening->operands[0];
    }
    return std::nullopt;
  }

  /// Along the axes that every operand repeats, the result is computed once.
  Rewrite ahead_of_broadcast(const Call& call) {
    const Shape sizes = sizes_of(call.operands.front());
    std::vector<Call> broadcasts;
    Axes varying;
    for (const ValueId operand : call.operands) {
      std::optional<Call> broadcast = made_by("prim.broadcast", operand);
      if (!broadcast) {
        return std::nullopt;
      }
      std::ranges::copy(broadcast->get<Axes>(2), std::back_inserter(varying));
      broadcasts.push_back(*std::move(broadcast));
    }
    std::ranges::sort(varying);
    varying.erase(std::unique(varying.begin(), varying.end()), varying.end());
    if (varying.size() == sizes.size()) {
      return std::nullopt;
    }
    Call smaller = call;
    for (std::size_t index = 0; index < broadcasts.size(); ++index) {
      Axes axes = broadcasts[index].get<Axes>(2);
      for (std::int64_t& axis : axes) {
        axis = std::ranges::find(varying, axis) - varying.begin();
      }
      smaller.operands[index] =
          emit("prim.broadcast", broadcasts[index].operands[0], picked(sizes, varying), axes);
    }
    return emit("prim.broadcast", add(std::move(smaller)), sizes, varying);
  }

  // Views.

  Rewrite rewrite_reshape(ValueId x, const Shape& sizes) {
    if (same_sizes(sizes_of(x), sizes)) {
      return x;
    }
    if (const auto element = repeated_element(x)) {
      return repeat(*element, sizes);
    }
    const auto inner = made_by("prim.reshape", x);
    return inner ? Rewrite(emit("prim.reshape", inner->operands[0], sizes)) : std::nullopt;
  }

  Rewrite rewrite_permute(ValueId x, const Axes& order) {
    if (std::ranges::is_sorted(order)) {
      return x;
    }
    if (const auto element = repeated_element(x)) {
      return repeat(*element, picked(sizes_of(x), order));
    }
    if (const auto inner = made_by("prim.permute", x)) {
      return emit("prim.permute", inner->operands[0], picked(inner->get<Axes>(1), order));
    }
    return std::nullopt;
  }

  Rewrite rewrite_broadcast(ValueId x, const Shape& sizes, const Axes& axes) {
    if (axes.size() == sizes.size() && std::ranges::is_sorted(axes)) {
      return x;
    }
    if (const auto inner = made_by("prim.broadcast", x)) {
      return emit("prim.broadcast", inner->operands[0], sizes, picked(axes, inner->get<Axes>(2)));
    }
    return std::nullopt;
  }

  Rewrite rewrite_slice(const Call& call) {
    const ValueId x = call.operands[0];
    Shape sizes = sizes_of(x);
    SymInt& size = sizes[call.get<std::int64_t>(1)];
    const auto length = call.get<SymInt>(3);
    // All the elements are in range, so a whole axis taken forwards starts at 0.
    if (call.get<SymInt>(4) == 1 && ir::known_equal(size, length)) {
      return x;
    }
    size = length;
    const auto element = repeated_element(x);
    return element ? Rewrite(repeat(*element, sizes)) : std::nullopt;
  }

  Rewrite rewrite_concat(const std::vector<ValueId>& pieces, std::int64_t axis) {
    std::vector<ValueId> kept;
    std::ranges::copy_if(pieces, std::back_inserter(kept), [&](ValueId piece) {
      return !ir::known_equal(graph_.type_of(piece).sizes[axis], 0);
    });
    if (kept.size() <= 1) {
      return kept.empty() ? pieces.front() : kept.front();
    }
    return kept.size() < pieces.size() ? Rewrite(emit("prim.concat", kept, axis)) : std::nullopt;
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
