#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ir/ops/op.h"
#include "ir/types/tensor_type.h"

// Which dtypes an op takes, and how its operands decide the dtype and layout of its result.
namespace frit::ir {

inline constexpr DType default_float = DType::f32;

/// bool, i64 or f64, for a literal.
DType number_dtype(const Argument& literal);

/// The dtype of a tensor that is made from a number: bool, i64, f32 or c64.
DType default_dtype(DType number);

/// As torch.result_type: tensors with axes outrank those without, which outrank numbers, and the
/// lower ranks count only where their category is higher. Numbers alone keep their precision.
DType result_type(std::span<const TensorType> operands);

/// A dense tensor whose axes are ordered as the operands' are; earlier operands count for more.
TensorType laid_out_like(std::span<const TensorType> operands, DType dtype, Shape sizes);

/// The side from which a number limits a tensor. Past the dtype's own end on that side, it limits
/// nothing, and is taken to be that end.
enum class Limit : std::uint8_t { none, lower, upper };

struct FittingValues {
  std::int64_t low;
  std::int64_t high;
  /// The least float that is too large. For u64 it lies far beyond `high`.
  double end;
};

/// The values that a number may have when it fills or bounds a tensor of `dtype`, if not all.
std::optional<FittingValues> fitting_values(const TensorType& number, DType dtype,
                                            Limit limit = Limit::none);

/// The precision of a floating dtype, the leading bit included.
int significand_bits(DType dtype);

/// The result of a sum or product: `requested`, or else the input's dtype with integers as i64.
DType total_dtype(DType input, std::optional<DType> requested);

void require_floating(DType dtype);
void require_floating_or_complex(DType dtype);
void require_same_dtype(const TensorType& left, const TensorType& right);

}  // namespace frit::ir
