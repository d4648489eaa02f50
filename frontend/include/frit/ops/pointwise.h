#pragma once

#include <frit/tensor.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>

// Ops that compute each element on its own. They broadcast and promote as PyTorch does.
namespace frit {

/// input + alpha * other, rounded once.
Tensor add(const Operand& input, const Operand& other,
           const std::optional<Scalar>& alpha = std::nullopt);
Tensor sub(const Operand& input, const Operand& other,
           const std::optional<Scalar>& alpha = std::nullopt);
Tensor mul(const Operand& input, const Operand& other);
/// True division, or with "trunc" or "floor" a rounded quotient. Like `floor_divide`, `remainder`
/// and `fmod`, that raises for an integer divisor of 0.
Tensor div(const Operand& input, const Operand& other,
           std::optional<std::string_view> rounding_mode = std::nullopt);
Tensor floor_divide(const Operand& input, const Operand& other);
/// Has the sign of the divisor.
Tensor remainder(const Operand& input, const Operand& other);
/// Has the sign of the dividend.
Tensor fmod(const Operand& input, const Operand& other);
Tensor pow(const Operand& input, const Operand& exponent);
/// input + weight * (end - input)
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight);
/// input + value * tensor1 * tensor2
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const std::optional<Scalar>& value = std::nullopt);
/// input + value * tensor1 / tensor2
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const std::optional<Scalar>& value = std::nullopt);

Tensor neg(const Tensor& input);
Tensor abs(const Tensor& input);
Tensor sign(const Tensor& input);
Tensor square(const Tensor& input);
Tensor floor(const Tensor& input);
Tensor ceil(const Tensor& input);
Tensor trunc(const Tensor& input);
/// Ties go to even.
Tensor round(const Tensor& input, std::int64_t decimals = 0);

// These turn integers and bools into f32.
Tensor reciprocal(const Tensor& input);
Tensor sqrt(const Tensor& input);
Tensor rsqrt(const Tensor& input);
Tensor exp(const Tensor& input);
Tensor exp2(const Tensor& input);
Tensor expm1(const Tensor& input);
Tensor log(const Tensor& input);
Tensor log2(const Tensor& input);
Tensor log10(const Tensor& input);
Tensor log1p(const Tensor& input);
Tensor sin(const Tensor& input);
Tensor cos(const Tensor& input);
Tensor tan(const Tensor& input);
Tensor asin(const Tensor& input);
Tensor acos(const Tensor& input);
Tensor atan(const Tensor& input);
Tensor sinh(const Tensor& input);
Tensor cosh(const Tensor& input);
Tensor tanh(const Tensor& input);
Tensor asinh(const Tensor& input);
Tensor acosh(const Tensor& input);
Tensor atanh(const Tensor& input);
Tensor erf(const Tensor& input);
Tensor erfc(const Tensor& input);
Tensor sigmoid(const Tensor& input);
Tensor atan2(const Operand& input, const Operand& other);
Tensor copysign(const Operand& input, const Operand& other);

// The functions of torch.special. They too turn integers and bools into f32.
Tensor lgamma(const Tensor& input);
Tensor digamma(const Tensor& input);
/// The derivative of `digamma` of order `n`, which is from 0 to 8.
Tensor polygamma(std::int64_t n, const Tensor& input);
Tensor erfinv(const Tensor& input);
/// exp(input * input) * erfc(input)
Tensor erfcx(const Tensor& input);
/// The quantiles of the standard normal distribution.
Tensor ndtri(const Tensor& input);
// The modified Bessel functions of the first kind. The last two are scaled by exp(-abs(input)).
Tensor i0(const Tensor& input);
Tensor i1(const Tensor& input);
Tensor i0e(const Tensor& input);
Tensor i1e(const Tensor& input);

// These are as in <cmath>.
Tensor hypot(const Tensor& input, const Tensor& other);
Tensor nextafter(const Tensor& input, const Tensor& other);
Tensor ldexp(const Tensor& input, const Tensor& other);
Tensor fmin(const Tensor& input, const Tensor& other);
Tensor fmax(const Tensor& input, const Tensor& other);
Tensor signbit(const Tensor& input);
/// The mantissas, and the exponents as i32.
std::tuple<Tensor, Tensor> frexp(const Tensor& input);

Tensor relu(const Tensor& input);
Tensor silu(const Tensor& input);
/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& input, std::string_view approximate = "none");
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
Tensor elu(const Tensor& input, double alpha = 1);
Tensor hardtanh(const Tensor& input, double min_val = -1, double max_val = 1);

// NaN passes through these.
Tensor minimum(const Operand& input, const Operand& other);
Tensor maximum(const Operand& input, const Operand& other);
Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max = std::nullopt);

Tensor eq(const Operand& input, const Operand& other);
Tensor ne(const Operand& input, const Operand& other);
Tensor lt(const Operand& input, const Operand& other);
Tensor le(const Operand& input, const Operand& other);
Tensor gt(const Operand& input, const Operand& other);
Tensor ge(const Operand& input, const Operand& other);
Tensor isnan(const Tensor& input);
Tensor isinf(const Tensor& input);
Tensor isfinite(const Tensor& input);

Tensor logical_not(const Tensor& input);
Tensor logical_and(const Operand& input, const Operand& other);
Tensor logical_or(const Operand& input, const Operand& other);
Tensor logical_xor(const Operand& input, const Operand& other);
Tensor bitwise_not(const Tensor& input);
Tensor bitwise_and(const Operand& input, const Operand& other);
Tensor bitwise_or(const Operand& input, const Operand& other);
Tensor bitwise_xor(const Operand& input, const Operand& other);
// A negative count, or one of the width or more, shifts every bit out.
Tensor bitwise_left_shift(const Operand& input, const Operand& other);
Tensor bitwise_right_shift(const Operand& input, const Operand& other);

Tensor where(const Tensor& condition, const Operand& input, const Operand& other);
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);

/// The input itself if it has that dtype.
Tensor to(const Tensor& input, DType dtype);
Tensor clone(const Tensor& input);

// These write the result into the input, and return the input.
Tensor add_(const Tensor& input, const Operand& other,
            const std::optional<Scalar>& alpha = std::nullopt);
Tensor sub_(const Tensor& input, const Operand& other,
            const std::optional<Scalar>& alpha = std::nullopt);
Tensor mul_(const Tensor& input, const Operand& other);
Tensor div_(const Tensor& input, const Operand& other,
            std::optional<std::string_view> rounding_mode = std::nullopt);
Tensor remainder_(const Tensor& input, const Operand& other);
Tensor pow_(const Tensor& input, const Operand& exponent);
Tensor lerp_(const Tensor& input, const Tensor& end, const Operand& weight);
Tensor addcmul_(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
                const std::optional<Scalar>& value = std::nullopt);
Tensor addcdiv_(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
                const std::optional<Scalar>& value = std::nullopt);
Tensor neg_(const Tensor& input);
Tensor abs_(const Tensor& input);
Tensor sqrt_(const Tensor& input);
Tensor exp_(const Tensor& input);
Tensor tanh_(const Tensor& input);
Tensor sigmoid_(const Tensor& input);
Tensor relu_(const Tensor& input);
Tensor clamp_(const Tensor& input, const std::optional<Operand>& min,
              const std::optional<Operand>& max = std::nullopt);
Tensor masked_fill_(const Tensor& input, const Tensor& mask, const Operand& value);
Tensor bitwise_and_(const Tensor& input, const Operand& other);
Tensor bitwise_or_(const Tensor& input, const Operand& other);
Tensor bitwise_xor_(const Tensor& input, const Operand& other);
Tensor bitwise_left_shift_(const Tensor& input, const Operand& other);
Tensor bitwise_right_shift_(const Tensor& input, const Operand& other);

namespace detail {

// Operators match their operands exactly, so that they apply only where one side is a tensor.
template <class Right, class Left>
concept Partner = (std::same_as<Left, Tensor> && std::convertible_to<Right, Operand>) ||
                  (std::same_as<Right, Tensor> && std::convertible_to<Left, Operand>);

}  // namespace detail

template <class Left, detail::Partner<Left> Right>
Tensor operator+(const Left& left, const Right& right) {
  return add(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator-(const Left& left, const Right& right) {
  return sub(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator*(const Left& left, const Right& right) {
  // Only as the second factor does a number keep f32 precision beside f16 or bf16.
  return std::same_as<Left, Tensor> ? mul(left, right) : mul(right, left);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator/(const Left& left, const Right& right) {
  return div(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator%(const Left& left, const Right& right) {
  return remainder(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator&(const Left& left, const Right& right) {
  return bitwise_and(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator|(const Left& left, const Right& right) {
  return bitwise_or(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator^(const Left& left, const Right& right) {
  return bitwise_xor(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator<<(const Left& left, const Right& right) {
  return bitwise_left_shift(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator>>(const Left& left, const Right& right) {
  return bitwise_right_shift(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator==(const Left& left, const Right& right) {
  return eq(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator!=(const Left& left, const Right& right) {
  return ne(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator<(const Left& left, const Right& right) {
  return lt(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator<=(const Left& left, const Right& right) {
  return le(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator>(const Left& left, const Right& right) {
  return gt(left, right);
}
template <class Left, detail::Partner<Left> Right>
Tensor operator>=(const Left& left, const Right& right) {
  return ge(left, right);
}

inline Tensor operator-(const Tensor& input) {
  return neg(input);
}
inline Tensor operator~(const Tensor& input) {
  return bitwise_not(input);
}

// As in PyTorch, these write in place, where every view of the left side sees it.
inline Tensor operator+=(const Tensor& left, const Operand& right) {
  return add_(left, right);
}
inline Tensor operator-=(const Tensor& left, const Operand& right) {
  return sub_(left, right);
}
inline Tensor operator*=(const Tensor& left, const Operand& right) {
  return mul_(left, right);
}
inline Tensor operator/=(const Tensor& left, const Operand& right) {
  return div_(left, right);
}
inline Tensor operator%=(const Tensor& left, const Operand& right) {
  return remainder_(left, right);
}
inline Tensor operator&=(const Tensor& left, const Operand& right) {
  return bitwise_and_(left, right);
}
inline Tensor operator|=(const Tensor& left, const Operand& right) {
  return bitwise_or_(left, right);
}
inline Tensor operator^=(const Tensor& left, const Operand& right) {
  return bitwise_xor_(left, right);
}
inline Tensor operator<<=(const Tensor& left, const Operand& right) {
  return bitwise_left_shift_(left, right);
}
inline Tensor operator>>=(const Tensor& left, const Operand& right) {
  return bitwise_right_shift_(left, right);
}

}  // namespace frit
