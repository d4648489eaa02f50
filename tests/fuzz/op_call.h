#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>

#include "fuzz/generator.h"
#include "ir/ops/op.h"

namespace frit::fuzz {

/// A call of any op. A recipe gives the arguments that it cares about, by their names in the
/// schema, and the rest are drawn to suit their kinds. A name that the op lacks is ignored, so one
/// recipe serves a family. The step's operands are in the order in which they were given.
class OpCall {
 public:
  using Value = std::variant<std::nullopt_t, Tensor, Tensors, Scalar, Sizes, DType, std::string>;
  using Rule = std::function<Value(const Operands& x)>;

  /// `first` becomes x[0], and stands for the op's first tensor unless that is given too.
  OpCall(Draft& draft, std::string_view op, Slot first);

  OpCall& tensor(const std::string& name, Slot slot);
  OpCall& value(const std::string& name, const Value& value);
  OpCall& derived(const std::string& name, Rule rule);
  /// Makes a slot an operand for rules to read, and gives its position.
  std::size_t operand(Slot slot);

  /// The axis of `first` that the op's first axis parameter gets.
  [[nodiscard]] std::int64_t axis() const { return axis_; }

  /// Without this, any of the op's results may be the step's.
  OpCall& result(std::size_t index);
  /// For the extremes, which may give either of two zeros that tie.
  OpCall& without_negative_zero();

  /// It may be the op's in-place form.
  Step step(ErrorBound bound);

 private:
  using Parameter = ir::Parameter;

  Rule draw(const Parameter& parameter);
  Rule draw_tensor(const Parameter& parameter);
  Rule draw_tensors();
  Rule draw_operand(const Parameter& parameter);
  Rule draw_number();
  std::function<Size(const Operands&)> draw_integer();
  Rule draw_integers(const std::string& name);
  Rule draw_axes();
  Rule read(Slot slot);

  Draft& draft_;
  Random& random_;
  ir::Op op_;
  std::vector<Slot> operands_;
  std::map<std::string, Rule> given_;
  std::int64_t axis_;
  /// Of the lists that are drawn, which often must agree.
  std::int64_t list_length_;
  std::optional<std::size_t> result_;
  bool drops_negative_zero_ = false;
  bool has_first_tensor_ = false;
  bool has_first_axis_ = false;
};

/// Whether the tensors broadcast to one that is small enough.
bool broadcast(const Tensor& left, const Tensor& right);
/// Whether `source` broadcasts to the shape of `target`.
bool fits_into(const Tensor& target, const Tensor& source);

}  // namespace frit::fuzz
