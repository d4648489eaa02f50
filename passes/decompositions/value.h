#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/ops/primitives/primitives.h"

// The vocabulary of decompositions. Operators and helpers promote and broadcast as users' ops do.
namespace frit::passes {

namespace prim = ir::prim;

class Builder;
class Operand;

/// A tensor in the graph that is being built.
class Value {
 public:
  Value(Builder& builder, ir::ValueId id, ir::TensorType type);

  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] ir::ValueId id() const { return id_; }
  [[nodiscard]] const ir::TensorType& type() const { return *type_; }
  [[nodiscard]] DType dtype() const { return type_->dtype; }
  [[nodiscard]] const ir::Shape& sizes() const { return type_->sizes; }
  [[nodiscard]] std::int64_t rank() const { return type_->rank(); }
  /// A negative axis counts from the end.
  [[nodiscard]] const ir::SymInt& size(std::int64_t axis) const;
  /// The value of a number that is known at compile time.
  [[nodiscard]] std::optional<double> known_number() const;

  // Declared only here, so that they apply only where one side is a Value.
  friend Value operator+(const Operand& left, const Operand& right);
  friend Value operator-(const Operand& left, const Operand& right);
  friend Value operator*(const Operand& left, const Operand& right);
  friend Value operator/(const Operand& left, const Operand& right);  ///< True division.
  friend Value operator==(const Operand& left, const Operand& right);
  friend Value operator!=(const Operand& left, const Operand& right);
  friend Value operator<(const Operand& left, const Operand& right);
  friend Value operator<=(const Operand& left, const Operand& right);
  friend Value operator>(const Operand& left, const Operand& right);
  friend Value operator>=(const Operand& left, const Operand& right);
  friend Value operator&(const Operand& left, const Operand& right);
  friend Value operator|(const Operand& left, const Operand& right);
  friend Value operator^(const Operand& left, const Operand& right);
  friend Value operator<<(const Operand& left, const Operand& right);
  friend Value operator>>(const Operand& left, const Operand& right);
  Value operator-() const;
  Value operator~() const;

 private:
  Builder* builder_;
  ir::ValueId id_;
  std::shared_ptr<const ir::TensorType> type_;
};

/// A bool, an integer, which may be symbolic, or a float.
struct Literal {
  ir::Argument value;

  Literal(bool flag) : value(flag) {}
  template <std::integral Integer>
  Literal(Integer integer) : value(ir::SymInt(integer)) {}
  Literal(double real) : value(real) {}
  Literal(ir::SymInt size) : value(std::move(size)) {}
  Literal(ir::Argument argument) : value(std::move(argument)) {}
};

/// A value, or a literal that stands for a number.
class Operand {
 public:
  Operand(Value value) : held_(std::move(value)) {}
  template <std::convertible_to<Literal> Number>
  Operand(Number number) : held_(Literal(std::move(number))) {}

  /// Null for a literal.
  [[nodiscard]] const Value* value() const { return std::get_if<Value>(&held_); }
  [[nodiscard]] Value in(Builder& builder) const;

 private:
  std::variant<Value, Literal> held_;
};

/// Appends calls to a graph.
class Builder {
 public:
  /// What becomes of a call that is not a primitive.
  enum class Mode : std::uint8_t { decompose, record };

  Builder(ir::Graph& graph, Mode mode) : graph_(graph), mode_(mode) {}

  /// Defaults may be left out, and a literal may be given for an `Operand` parameter.
  std::vector<Value> emit(ir::Call<Value> call);

  /// Emits an op that has no tensor to find the builder by.
  template <class... Given>
  Value call(std::string_view name, const Given&... given);

  Value placeholder(std::string name, const ir::TensorType& type);
  /// A number, which promotes by its category alone.
  Value number(const Literal& value);
  /// A tensor of rank 0.
  Value constant(const Literal& value, DType dtype);
  Value full(const ir::Shape& sizes, const Literal& value, DType dtype);
  /// 0, 1, 2 and so on, as i64.
  Value iota(const ir::SymInt& size);
  /// Each element's index along `axis`, as i64.
  Value iota(const ir::Shape& sizes, std::int64_t axis);

  [[nodiscard]] const ir::Graph& graph() const { return graph_; }
  /// Given to every node from now on.
  void set_source(std::string source) { source_ = std::move(source); }

 private:
  ir::Graph& graph_;
  Mode mode_;
  std::string source_;
};

/// The builder of the first operand.
Builder& builder_of(const ir::Call<Value>& call);

/// Emits a primitive that has an operand, and gives all of its results.
template <template <class> class Prim>
std::vector<Value> emit_many(const Prim<Value>& primitive) {
  ir::Call<Value> made = ir::call_of(primitive);
  Builder& builder = builder_of(made);
  return builder.emit(std::move(made));
}

/// `emit(prim::Slice{x, axis, start, length})`: the same, for its first result.
template <template <class> class Prim>
Value emit(const Prim<Value>& primitive) {
  return emit_many(primitive).front();
}

/// `emit(ir::Primitive::fma, {a, b, c})`: a scalar primitive.
Value emit(ir::Primitive scalar, const std::vector<Value>& operands);

/// `call_many("split", x, 2, -1)`: any of the users' ops.
template <class... Given>
std::vector<Value> call_many(std::string_view name, const Given&... given) {
  ir::Call<Value> made{ir::op_named(name)};
  (made.push(given), ...);
  Builder& builder = builder_of(made);
  return builder.emit(std::move(made));
}

/// `call("sum", x, axes, true)`: the same, for an op that has one result.
template <class... Given>
Value call(std::string_view name, const Given&... given) {
  return call_many(name, given...).at(0);
}

template <class... Given>
Value Builder::call(std::string_view name, const Given&... given) {
  ir::Call<Value> made{ir::op_named(name)};
  (made.push(given), ...);
  return emit(std::move(made)).at(0);
}

// These emit primitives, so any decomposition may use them.
/// The result is a tensor, even if `x` is a number.
Value cast(const Value& x, DType dtype);
/// Casts f16 and bf16 to f32, and leaves other dtypes as they are.
Value widened(const Value& x);
/// A constant with the dtype and the sizes of `x`.
Value full_like(const Value& x, const Literal& value);
Value broadcast_to(const Value& x, const ir::Shape& sizes);
/// The sizes hold no -1.
Value reshape(const Value& x, const ir::Shape& sizes);

// These call the users' op of the same name.
Value permute(const Value& x, const ir::Axes& order);
Value where(const Value& condition, const Operand& if_true, const Operand& if_false);
Value minimum(const Operand& left, const Operand& right);
Value maximum(const Operand& left, const Operand& right);
Value abs(const Value& x);
Value floor(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value isnan(const Value& x);

inline constexpr bool keep_dims = true;
Value sum(const Value& x, const ir::Axes& axes, bool keepdim = false);
Value amax(const Value& x, const ir::Axes& axes, bool keepdim = false);
Value amin(const Value& x, const ir::Axes& axes, bool keepdim = false);

}  // namespace frit::passes
