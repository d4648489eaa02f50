#include "passes/decompositions/requantization.h"

#include <cmath>
#include <ranges>
#include <vector>

#include "ir/graph/match.h"

namespace frit::passes {
namespace {

using ir::ValueId;

/// Beyond these, a product of a scale and a byte might lose bits or overflow.
constexpr double least_scale = 0x1p-100;
constexpr double greatest_scale = 0x1p100;

bool is_view(const ir::Call<ValueId>& call) {
  return ir::role_of(call) == prim::Role::view;
}

/// Whether the dtype holds every difference of two bytes.
bool is_wide(DType dtype) {
  return dtype == DType::i32 || dtype == DType::i64 || dtype == DType::f32 || dtype == DType::f64;
}

/// Gives nothing where it would have to wrap, or to round to a half.
std::optional<double> converted(double number, DType dtype) {
  const auto if_whole_in = [number](double low, double high) {
    const bool fits = number >= low && number <= high && number == std::trunc(number);
    return fits ? std::optional(number) : std::nullopt;
  };
  switch (dtype) {
    case DType::f64:
      return number;
    case DType::f32:
      return static_cast<float>(number);
    case DType::u8:
      return if_whole_in(0, 255);
    case DType::i8:
      return if_whole_in(-128, 127);
    default:
      return is_wide(dtype) ? if_whole_in(-128, 255) : std::nullopt;
  }
}

std::optional<double> constant_at(const ir::Graph& graph, ValueId value) {
  std::vector<DType> dtypes{graph.type_of(value).dtype};
  for (const ir::Call<ValueId>* call = &graph.node_of(value).call;
       is_view(*call) || ir::kind_of(*call) == prim::Kind::cast;
       call = &graph.node_of(value).call) {
    value = call->operands.front();
    dtypes.push_back(graph.type_of(value).dtype);
  }
  const auto constant = ir::made_by<prim::Constant>(graph, value);
  if (!constant) {
    return std::nullopt;
  }
  std::optional<double> number;
  if (const auto* real = std::get_if<double>(&constant->value)) {
    number = *real;
  } else if (const auto* integer = std::get_if<ir::SymInt>(&constant->value);
             integer != nullptr && integer->is_constant()) {
    number = converted(static_cast<double>(integer->constant()), DType::i64);
  }
  for (const DType dtype : std::views::reverse(dtypes)) {
    number = number ? converted(*number, dtype) : std::nullopt;
  }
  return number;
}

/// Walks back from a value through the ops that dequantised it, and remembers the views.
class Walk {
 public:
  explicit Walk(const Value& x) : builder_(x.builder()), value_(x.id()) {}

  [[nodiscard]] DType dtype() const { return builder_.graph().type_of(value_).dtype; }

  void skip_views() {
    while (is_view(call())) {
      views_.push_back(call());
      value_ = call().operands.front();
    }
  }

  /// Also the casts that change no byte, and no difference of two.
  void skip_views_and_casts() {
    for (skip_views(); ir::kind_of(call()) == prim::Kind::cast && is_wide(dtype()); skip_views()) {
      value_ = call().operands.front();
    }
  }

  /// Goes on only if the value is `operand <primitive> number`.
  bool skip(ir::Primitive primitive, double number) {
    const ir::Call<ValueId>* made = ir::made_by(builder_.graph(), primitive, value_);
    if (made == nullptr || !is_wide(dtype()) ||
        constant_at(builder_.graph(), made->operands[1]) != number) {
      return false;
    }
    value_ = made->operands[0];
    return true;
  }

  /// The value that it has come to, through the same views.
  [[nodiscard]] Value viewed() const {
    Value value(builder_, value_, builder_.graph().type_of(value_));
    for (const ir::Call<ValueId>& view : std::views::reverse(views_)) {
      value = builder_.emit(view.map([&](ValueId) { return value; })).front();
    }
    return value;
  }

 private:
  [[nodiscard]] const ir::Call<ValueId>& call() const {
    return builder_.graph().node_of(value_).call;
  }

  Builder& builder_;
  ValueId value_;
  std::vector<ir::Call<ValueId>> views_;
};

}  // namespace

std::optional<double> constant_behind(const Value& x) {
  return constant_at(x.builder().graph(), x.id());
}

std::optional<Value> bytes_behind(const Value& x, const Value& scale, double zero) {
  const double factor = constant_behind(scale).value_or(0);
  if (x.dtype() != DType::f32 || !(factor >= least_scale && factor <= greatest_scale)) {
    return std::nullopt;
  }
  Walk walk(x);
  walk.skip_views();
  if (!walk.skip(ir::Primitive::mul, factor)) {
    return std::nullopt;
  }
  walk.skip_views_and_casts();
  if (!walk.skip(ir::Primitive::sub, zero) && zero != 0) {
    return std::nullopt;
  }
  walk.skip_views_and_casts();
  const bool is_bytes = walk.dtype() == DType::u8 || walk.dtype() == DType::i8;
  return is_bytes ? std::optional(walk.viewed()) : std::nullopt;
}

}  // namespace frit::passes
