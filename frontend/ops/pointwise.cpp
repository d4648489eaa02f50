#include <frit/ops/pointwise.h>

#include "frontend/dispatch/dispatch.h"
#include "ir/ops/promotion.h"

namespace frit {
namespace {

using frontend::dispatch;
using frontend::dispatch_in_place;

/// Two numbers would give a number, and callers get only tensors.
template <class... Rest>
Tensor binary(std::string_view name, const Operand& left, const Operand& right,
              const Rest&... rest) {
  Tensor result = dispatch(name, left, right, rest...);
  return left.is_tensor() || right.is_tensor() ? result
                                               : to(result, ir::default_dtype(result.dtype()));
}

}  // namespace

Tensor add(const Operand& input, const Operand& other, const std::optional<Scalar>& alpha) {
  return binary("add", input, other, alpha);
}
Tensor sub(const Operand& input, const Operand& other, const std::optional<Scalar>& alpha) {
  return binary("sub", input, other, alpha);
}
Tensor mul(const Operand& input, const Operand& other) {
  return binary("mul", input, other);
}
Tensor div(const Operand& input, const Operand& other,
           std::optional<std::string_view> rounding_mode) {
  return binary("div", input, other, rounding_mode);
}
Tensor floor_divide(const Operand& input, const Operand& other) {
  return binary("floor_divide", input, other);
}
Tensor remainder(const Operand& input, const Operand& other) {
  return binary("remainder", input, other);
}
Tensor fmod(const Operand& input, const Operand& other) {
  return binary("fmod", input, other);
}
Tensor pow(const Operand& input, const Operand& exponent) {
  return binary("pow", input, exponent);
}
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight) {
  return dispatch("lerp", input, end, weight);
}
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const std::optional<Scalar>& value) {
  return dispatch("addcmul", input, tensor1, tensor2, value);
}
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const std::optional<Scalar>& value) {
  return dispatch("addcdiv", input, tensor1, tensor2, value);
}

Tensor neg(const Tensor& input) {
  return dispatch("neg", input);
}
Tensor abs(const Tensor& input) {
  return dispatch("abs", input);
}
Tensor sign(const Tensor& input) {
  return dispatch("sign", input);
}
Tensor square(const Tensor& input) {
  return dispatch("square", input);
}
Tensor floor(const Tensor& input) {
  return dispatch("floor", input);
}
Tensor ceil(const Tensor& input) {
  return dispatch("ceil", input);
}
Tensor trunc(const Tensor& input) {
  return dispatch("trunc", input);
}
Tensor round(const Tensor& input, std::int64_t decimals) {
  return dispatch("round", input, decimals);
}

Tensor reciprocal(const Tensor& input) {
  return dispatch("reciprocal", input);
}
Tensor sqrt(const Tensor& input) {
  return dispatch("sqrt", input);
}
Tensor rsqrt(const Tensor& input) {
  return dispatch("rsqrt", input);
}
Tensor exp(const Tensor& input) {
  return dispatch("exp", input);
}
Tensor exp2(const Tensor& input) {
  return dispatch("exp2", input);
}
Tensor expm1(const Tensor& input) {
  return dispatch("expm1", input);
}
Tensor log(const Tensor& input) {
  return dispatch("log", input);
}
Tensor log2(const Tensor& input) {
  return dispatch("log2", input);
}
Tensor log10(const Tensor& input) {
  return dispatch("log10", input);
}
Tensor log1p(const Tensor& input) {
  return dispatch("log1p", input);
}
Tensor sin(const Tensor& input) {
  return dispatch("sin", input);
}
Tensor cos(const Tensor& input) {
  return dispatch("cos", input);
}
Tensor tan(const Tensor& input) {
  return dispatch("tan", input);
}
Tensor asin(const Tensor& input) {
  return dispatch("asin", input);
}
Tensor acos(const Tensor& input) {
  return dispatch("acos", input);
}
Tensor atan(const Tensor& input) {
  return dispatch("atan", input);
}
Tensor sinh(const Tensor& input) {
  return dispatch("sinh", input);
}
Tensor cosh(const Tensor& input) {
  return dispatch("cosh", input);
}
Tensor tanh(const Tensor& input) {
  return dispatch("tanh", input);
}
Tensor asinh(const Tensor& input) {
  return dispatch("asinh", input);
}
Tensor acosh(const Tensor& input) {
  return dispatch("acosh", input);
}
Tensor atanh(const Tensor& input) {
  return dispatch("atanh", input);
}
Tensor erf(const Tensor& input) {
  return dispatch("erf", input);
}
Tensor erfc(const Tensor& input) {
  return dispatch("erfc", input);
}
Tensor sigmoid(const Tensor& input) {
  return dispatch("sigmoid", input);
}
Tensor atan2(const Operand& input, const Operand& other) {
  return binary("atan2", input, other);
}
Tensor copysign(const Operand& input, const Operand& other) {
  return binary("copysign", input, other);
}

Tensor lgamma(const Tensor& input) {
  return dispatch("lgamma", input);
}
Tensor digamma(const Tensor& input) {
  return dispatch("digamma", input);
}
Tensor polygamma(std::int64_t n, const Tensor& input) {
  return dispatch("polygamma", n, input);
}
Tensor erfinv(const Tensor& input) {
  return dispatch("erfinv", input);
}
Tensor erfcx(const Tensor& input) {
  return dispatch("erfcx", input);
}
Tensor ndtri(const Tensor& input) {
  return dispatch("ndtri", input);
}
Tensor i0(const Tensor& input) {
  return dispatch("i0", input);
}
Tensor i1(const Tensor& input) {
  return dispatch("i1", input);
}
Tensor i0e(const Tensor& input) {
  return dispatch("i0e", input);
}
Tensor i1e(const Tensor& input) {
  return dispatch("i1e", input);
}

Tensor hypot(const Tensor& input, const Tensor& other) {
  return dispatch("hypot", input, other);
}
Tensor nextafter(const Tensor& input, const Tensor& other) {
  return dispatch("nextafter", input, other);
}
Tensor ldexp(const Tensor& input, const Tensor& other) {
  return dispatch("ldexp", input, other);
}
std::tuple<Tensor, Tensor> frexp(const Tensor& input) {
  const std::vector<Tensor> parts = frontend::dispatch_many("frexp", input);
  return {parts.at(0), parts.at(1)};
}

Tensor relu(const Tensor& input) {
  return dispatch("relu", input);
}
Tensor silu(const Tensor& input) {
  return dispatch("silu", input);
}
Tensor gelu(const Tensor& input, std::string_view approximate) {
  return dispatch("gelu", input, approximate);
}
Tensor leaky_relu(const Tensor& input, double negative_slope) {
  return dispatch("leaky_relu", input, negative_slope);
}
Tensor softplus(const Tensor& input, double beta, double threshold) {
  return dispatch("softplus", input, beta, threshold);
}
Tensor elu(const Tensor& input, double alpha) {
  return dispatch("elu", input, alpha);
}
Tensor hardtanh(const Tensor& input, double min_val, double max_val) {
  return dispatch("hardtanh", input, min_val, max_val);
}

Tensor minimum(const Operand& input, const Operand& other) {
  return binary("minimum", input, other);
}
Tensor maximum(const Operand& input, const Operand& other) {
  return binary("maximum", input, other);
}
Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max) {
  return dispatch("clamp", input, min, max);
}

Tensor eq(const Operand& input, const Operand& other) {
  return binary("eq", input, other);
}
Tensor ne(const Operand& input, const Operand& other) {
  return binary("ne", input, other);
}
Tensor lt(const Operand& input, const Operand& other) {
  return binary("lt", input, other);
}
Tensor le(const Operand& input, const Operand& other) {
  return binary("le", input, other);
}
Tensor gt(const Operand& input, const Operand& other) {
  return binary("gt", input, other);
}
Tensor ge(const Operand& input, const Operand& other) {
  return binary("ge", input, other);
}
Tensor isnan(const Tensor& input) {
  return dispatch("isnan", input);
}
Tensor isinf(const Tensor& input) {
  return dispatch("isinf", input);
}
Tensor isfinite(const Tensor& input) {
  return dispatch("isfinite", input);
}

Tensor logical_not(const Tensor& input) {
  return dispatch("logical_not", input);
}
Tensor logical_and(const Operand& input, const Operand& other) {
  return binary("logical_and", input, other);
}
Tensor logical_or(const Operand& input, const Operand& other) {
  return binary("logical_or", input, other);
}
Tensor logical_xor(const Operand& input, const Operand& other) {
  return binary("logical_xor", input, other);
}
Tensor bitwise_not(const Tensor& input) {
  return dispatch("bitwise_not", input);
}
Tensor bitwise_and(const Operand& input, const Operand& other) {
  return binary("bitwise_and", input, other);
}
Tensor bitwise_or(const Operand& input, const Operand& other) {
  return binary("bitwise_or", input, other);
}
Tensor bitwise_xor(const Operand& input, const Operand& other) {
  return binary("bitwise_xor", input, other);
}
Tensor bitwise_left_shift(const Operand& input, const Operand& other) {
  return binary("bitwise_left_shift", input, other);
}
Tensor bitwise_right_shift(const Operand& input, const Operand& other) {
  return binary("bitwise_right_shift", input, other);
}

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  return dispatch("where", condition, input, other);
}
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  return dispatch("masked_fill", input, mask, value);
}

Tensor to(const Tensor& input, DType dtype) {
  return dispatch("to", input, dtype);
}
Tensor Tensor::converted(DType dtype) const {
  return frit::to(*this, dtype);
}
Tensor clone(const Tensor& input) {
  return dispatch("clone", input);
}

Tensor add_(const Tensor& input, const Operand& other, const std::optional<Scalar>& alpha) {
  return dispatch_in_place("add", input, other, alpha);
}
Tensor sub_(const Tensor& input, const Operand& other, const std::optional<Scalar>& alpha) {
  return dispatch_in_place("sub", input, other, alpha);
}
Tensor mul_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("mul", input, other);
}
Tensor div_(const Tensor& input, const Operand& other,
            std::optional<std::string_view> rounding_mode) {
  return dispatch_in_place("div", input, other, rounding_mode);
}
Tensor remainder_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("remainder", input, other);
}
Tensor pow_(const Tensor& input, const Operand& exponent) {
  return dispatch_in_place("pow", input, exponent);
}
Tensor lerp_(const Tensor& input, const Tensor& end, const Operand& weight) {
  return dispatch_in_place("lerp", input, end, weight);
}
Tensor addcmul_(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
                const std::optional<Scalar>& value) {
  return dispatch_in_place("addcmul", input, tensor1, tensor2, value);
}
Tensor addcdiv_(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
                const std::optional<Scalar>& value) {
  return dispatch_in_place("addcdiv", input, tensor1, tensor2, value);
}
Tensor neg_(const Tensor& input) {
  return dispatch_in_place("neg", input);
}
Tensor abs_(const Tensor& input) {
  return dispatch_in_place("abs", input);
}
Tensor sqrt_(const Tensor& input) {
  return dispatch_in_place("sqrt", input);
}
Tensor exp_(const Tensor& input) {
  return dispatch_in_place("exp", input);
}
Tensor tanh_(const Tensor& input) {
  return dispatch_in_place("tanh", input);
}
Tensor sigmoid_(const Tensor& input) {
  return dispatch_in_place("sigmoid", input);
}
Tensor relu_(const Tensor& input) {
  return dispatch_in_place("relu", input);
}
Tensor clamp_(const Tensor& input, const std::optional<Operand>& min,
              const std::optional<Operand>& max) {
  return dispatch_in_place("clamp", input, min, max);
}
Tensor masked_fill_(const Tensor& input, const Tensor& mask, const Operand& value) {
  return dispatch_in_place("masked_fill", input, mask, value);
}
Tensor bitwise_and_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("bitwise_and", input, other);
}
Tensor bitwise_or_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("bitwise_or", input, other);
}
Tensor bitwise_xor_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("bitwise_xor", input, other);
}
Tensor bitwise_left_shift_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("bitwise_left_shift", input, other);
}
Tensor bitwise_right_shift_(const Tensor& input, const Operand& other) {
  return dispatch_in_place("bitwise_right_shift", input, other);
}

}  // namespace frit
