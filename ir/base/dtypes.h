#pragma once

#include <frit/dtype.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace frit::ir {

/// Ordered so that promotion never moves down.
enum class Category : std::uint8_t { boolean, integer, floating, complex };

inline constexpr std::size_t dtype_count = 15;

Category category_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

inline bool is_integer(DType dtype) {
  return category_of(dtype) == Category::integer;
}
inline bool is_floating(DType dtype) {
  return category_of(dtype) == Category::floating;
}
inline bool is_complex(DType dtype) {
  return category_of(dtype) == Category::complex;
}
inline bool is_half(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16;
}
/// False for bool and the unsigned integers.
bool is_signed(DType dtype);

/// The smallest dtype that holds both, as torch.promote_types. Raises for u64 and a signed integer.
DType promote(DType left, DType right);

/// The dtype in which arithmetic is done: f32 for the halves, otherwise `dtype` itself.
inline DType widened(DType dtype) {
  return is_half(dtype) ? DType::f32 : dtype;
}

/// The dtype of a complex number's parts; any other dtype is returned as it is.
DType real_dtype(DType dtype);

/// The signed dtype, i32 or i64, to which a float is truncated on its way to this integer dtype.
DType truncation_dtype(DType integer);

/// The value as bool or an integer dtype holds it. A u64 of 2^63 or more is given by its bits.
std::int64_t wrapped(std::int64_t value, DType dtype);

}  // namespace frit::ir
