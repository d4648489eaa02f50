#pragma once

#include <frit/detail/small_vector.h>
#include <frit/tensor.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/call.h"

namespace frit::frontend {

/// Hands the call to this thread's innermost mode, which runs or records it. See `Mode::call`.
std::vector<Tensor> dispatch_call(const ir::Call<Tensor>& call,
                                  std::span<const detail::Origin> origins = {});

/// The key for a random op, which is an input of a compiled function and is otherwise drawn now.
Tensor random_key();

/// The rank-0 tensor, with `is_number` set, as which a scalar reaches an op.
Tensor number_of(const Scalar& scalar);
/// The same for a rank-0 tensor of bool, i64 or f64.
Tensor as_number(const Tensor& tensor);

/// Turns public values into an op's arguments, in the order of its schema. A number becomes what
/// its parameter asks for, and a random op's key is drawn here: callers leave it out.
class CallBuilder {
 public:
  explicit CallBuilder(ir::Op op);

  void push(const Tensor& tensor);
  void push(const std::vector<Tensor>& tensors);
  void push(const Operand& operand);
  void push(const Sizes& sizes);
  void push(const std::vector<std::int64_t>& integers);
  /// Names are looked up in the first tensor.
  void push(const Dim& dim);
  void push(const Dims& dims);
  void push(DType dtype);
  template <std::convertible_to<std::string_view> Text>
  void push(const Text& text) {
    push_text(text);
  }
  void push(std::nullopt_t none);
  template <detail::ScalarLike Number>
  void push(const Number& number) {
    push_scalar(number);
  }
  template <class Given>
  void push(const std::optional<Given>& given) {
    given ? push(*given) : push(std::nullopt);
  }

  /// Parameters left out take their defaults.
  std::vector<Tensor> dispatch();

 private:
  void push_scalar(const Scalar& scalar);
  void push_text(std::string_view text);
  [[nodiscard]] std::int64_t position_of(const Dim& dim) const;
  /// Notes where an integer of the last argument comes from. `later` of them follow it.
  void note_origin(detail::Origin origin, std::size_t later = 0);

  ir::Call<Tensor> call_;
  detail::SmallVector<detail::Origin, 8> origins_;
};

/// Calls an op with public values, and gives all of its results.
template <class... Given>
std::vector<Tensor> dispatch_many(ir::Op op, const Given&... given) {
  CallBuilder call(op);
  (call.push(given), ...);
  return call.dispatch();
}

template <class... Given>
std::vector<Tensor> dispatch_many(std::string_view name, const Given&... given) {
  return dispatch_many(ir::op_named(name), given...);
}

/// `dispatch("sum", x, dims, keepdim)`
template <class... Given>
Tensor dispatch(std::string_view name, const Given&... given) {
  return std::move(dispatch_many(name, given...).front());
}

/// Copies the result of op `name` into `target`, which must have its sizes and a dtype of at least
/// its category, and returns the target.
Tensor write_in_place(std::string_view name, const Tensor& target, const Tensor& result);

/// The in-place form of an op: for the row of `add`, this is `add_`.
template <class... Given>
Tensor dispatch_in_place(ir::Op op, const Tensor& target, const Given&... given) {
  return write_in_place(op->name, target, dispatch_many(op, target, given...).front());
}

}  // namespace frit::frontend
