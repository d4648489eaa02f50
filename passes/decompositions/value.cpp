#include "passes/decompositions/value.h"

#include "ir/base/dtypes.h"
#include "ir/ops/promotion.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Argument;
using ir::Axes;
using ir::Shape;

bool is_literal(const Argument& argument) {
  return std::holds_alternative<bool>(argument) || std::holds_alternative<ir::SymInt>(argument) ||
         std::holds_alternative<double>(argument);
}

/// The literal from which a number was made, if it was.
const Argument* literal_of(const Value& x) {
  const ir::Call<ir::ValueId>& call = x.builder().graph().node_of(x.id()).call;
  if (!x.type().is_number || call.op == nullptr ||
      (ir::kind_of(call) != prim::Kind::constant && call.op->name != "number")) {
    return nullptr;
  }
  const Argument& literal = call.arguments.front();
  return ir::number_dtype(literal) == x.dtype() ? &literal : nullptr;
}

/// Makes operands of the literals that were given for `Operand` parameters.
ir::Call<Value> with_numbers(Builder& builder, const ir::Call<Value>& given) {
  const std::vector<ir::Parameter>& parameters = given.op->parameters;
  ir::Call<Value> call{given.op};
  for (std::size_t index = 0; index < given.arguments.size(); ++index) {
    const Argument& argument = given.arguments[index];
    const bool takes_number =
        index < parameters.size() && parameters[index].kind == ir::Parameter::Kind::operand;
    if (std::holds_alternative<ir::OperandRange>(argument)) {
      call.push(given.get<std::vector<Value>>(index));
    } else if (takes_number && is_literal(argument)) {
      call.push(builder.number(argument));
    } else {
      call.push(argument);
    }
  }
  return call;
}

Value binary(std::string_view name, const Operand& left, const Operand& right) {
  const Value* either = left.value() != nullptr ? left.value() : right.value();
  ensure(either != nullptr, "one operand is a value");
  const Value first = left.in(either->builder());
  return call(name, first, right.in(either->builder()));
}

}  // namespace

Value::Value(Builder& builder, ir::ValueId id, ir::TensorType type)
    : builder_(&builder), id_(id), type_(std::make_shared<ir::TensorType>(std::move(type))) {}

const ir::SymInt& Value::size(std::int64_t axis) const {
  return sizes().at(ir::wrap_axis(axis, rank()));
}

std::optional<double> Value::known_number() const {
  const Argument* literal = literal_of(*this);
  if (literal == nullptr) {
    return std::nullopt;
  }
  if (const auto* integer = std::get_if<ir::SymInt>(literal)) {
    const auto value = static_cast<double>(integer->constant());
    const bool is_exact = integer->is_constant() && value > -0x1p53 && value < 0x1p53;
    return is_exact ? std::optional(value) : std::nullopt;
  }
  if (const auto* flag = std::get_if<bool>(literal)) {
    return *flag ? 1 : 0;
  }
  return std::get<double>(*literal);
}

Value Operand::in(Builder& builder) const {
  return value() != nullptr ? *value() : builder.number(std::get<Literal>(held_));
}

std::vector<Value> Builder::emit(ir::Call<Value> call) {
  if (!call.op->is_primitive()) {
    call = with_numbers(*this, call);
  }
  ir::complete_arguments(call.op, call.arguments, call.operands.size());
  if (mode_ == Mode::decompose && !call.op->is_primitive()) {
    return apply_decomposition(*this, call);
  }
  std::vector<Value> values;
  for (const auto id : graph_.add_call(call.map([](const Value& x) { return x.id(); }), source_)) {
    values.emplace_back(*this, id, graph_.type_of(id));
  }
  return values;
}

Value Builder::placeholder(std::string name, const ir::TensorType& type) {
  const ir::ValueId id = graph_.add_placeholder(std::move(name), type);
  return {*this, id, graph_.type_of(id)};
}

Value Builder::number(const Literal& value) {
  if (mode_ == Mode::record) {
    return call("number", value.value);
  }
  const DType dtype = ir::number_dtype(value.value);
  return {*this, constant(value, dtype).id(), ir::TensorType::number(dtype)};
}

Value Builder::constant(const Literal& value, DType dtype) {
  return emit(ir::call_of(prim::Constant<Value>{value.value, dtype})).front();
}

Value Builder::full(const Shape& sizes, const Literal& value, DType dtype) {
  return broadcast_to(constant(value, dtype), sizes);
}

Value Builder::iota(const ir::SymInt& size) {
  return emit(ir::call_of(prim::Iota<Value>{size})).front();
}

Value Builder::iota(const Shape& sizes, std::int64_t axis) {
  axis = ir::wrap_axis(axis, std::ssize(sizes));
  return passes::emit(prim::Broadcast{iota(sizes.at(axis)), sizes, Axes{axis}});
}

Builder& builder_of(const ir::Call<Value>& call) {
  ensure(!call.operands.empty(), "an op with no tensor is emitted by Builder::call");
  return call.operands.front().builder();
}

Value emit(ir::Primitive scalar, const std::vector<Value>& operands) {
  return operands.at(0).builder().emit(ir::call_of(scalar, operands)).front();
}

Value cast(const Value& x, DType dtype) {
  if (const Argument* literal = literal_of(x)) {
    return x.builder().constant(*literal, dtype);
  }
  return x.dtype() == dtype && !x.type().is_number ? x : emit(prim::Cast{x, dtype});
}

Value widened(const Value& x) {
  return cast(x, ir::widened(x.dtype()));
}

Value full_like(const Value& x, const Literal& value) {
  return x.builder().full(x.sizes(), value, x.dtype());
}

Value broadcast_to(const Value& x, const Shape& sizes) {
  const std::int64_t added = std::ssize(sizes) - x.rank();
  ensure(added >= 0, "broadcasting drops no axis");
  Shape kept_sizes;
  Axes kept_axes;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const ir::SymInt& size = x.sizes()[axis];
    const ir::SymInt& wanted = sizes[added + axis];
    // A constant 1 serves every size, where asking for equality would record a guard.
    if (ir::canonical(size) == 1 ? ir::known_equal(wanted, 1) : ir::guard_equal(size, wanted)) {
      kept_sizes.push_back(size);
      kept_axes.push_back(added + axis);
    } else {
      ensure(ir::guard_equal(size, 1), "only an axis of size 1 is broadcast");
    }
  }
  if (kept_axes.size() == sizes.size()) {
    return x;
  }
  return emit(prim::Broadcast{reshape(x, kept_sizes), sizes, kept_axes});
}

Value reshape(const Value& x, const Shape& sizes) {
  return x.sizes() == sizes ? x : emit(prim::Reshape{x, sizes});
}

Value operator+(const Operand& left, const Operand& right) {
  return binary("add", left, right);
}
Value operator-(const Operand& left, const Operand& right) {
  return binary("sub", left, right);
}
Value operator*(const Operand& left, const Operand& right) {
  return binary("mul", left, right);
}
Value operator/(const Operand& left, const Operand& right) {
  return binary("div", left, right);
}
Value operator==(const Operand& left, const Operand& right) {
  return binary("eq", left, right);
}
Value operator!=(const Operand& left, const Operand& right) {
  return binary("ne", left, right);
}
Value operator<(const Operand& left, const Operand& right) {
  return binary("lt", left, right);
}
Value operator<=(const Operand& left, const Operand& right) {
  return binary("le", left, right);
}
Value operator>(const Operand& left, const Operand& right) {
  return binary("gt", left, right);
}
Value operator>=(const Operand& left, const Operand& right) {
  return binary("ge", left, right);
}
Value operator&(const Operand& left, const Operand& right) {
  return binary("bitwise_and", left, right);
}
Value operator|(const Operand& left, const Operand& right) {
  return binary("bitwise_or", left, right);
}
Value operator^(const Operand& left, const Operand& right) {
  return binary("bitwise_xor", left, right);
}
Value operator<<(const Operand& left, const Operand& right) {
  return binary("bitwise_left_shift", left, right);
}
Value operator>>(const Operand& left, const Operand& right) {
  return binary("bitwise_right_shift", left, right);
}
Value Value::operator-() const {
  return call("neg", *this);
}
Value Value::operator~() const {
  return call("bitwise_not", *this);
}

Value permute(const Value& x, const Axes& order) {
  return call("permute", x, order);
}
Value where(const Value& condition, const Operand& if_true, const Operand& if_false) {
  const Value first = if_true.in(condition.builder());
  return call("where", condition, first, if_false.in(condition.builder()));
}
Value minimum(const Operand& left, const Operand& right) {
  return binary("minimum", left, right);
}
Value maximum(const Operand& left, const Operand& right) {
  return binary("maximum", left, right);
}
Value abs(const Value& x) {
  return call("abs", x);
}
Value floor(const Value& x) {
  return call("floor", x);
}
Value sqrt(const Value& x) {
  return call("sqrt", x);
}
Value rsqrt(const Value& x) {
  return call("rsqrt", x);
}
Value exp(const Value& x) {
  return call("exp", x);
}
Value log(const Value& x) {
  return call("log", x);
}
Value isnan(const Value& x) {
  return call("isnan", x);
}
Value sum(const Value& x, const Axes& axes, bool keepdim) {
  return call("sum", x, axes, keepdim);
}
Value amax(const Value& x, const Axes& axes, bool keepdim) {
  return call("amax", x, axes, keepdim);
}
Value amin(const Value& x, const Axes& axes, bool keepdim) {
  return call("amin", x, axes, keepdim);
}

}  // namespace frit::passes
