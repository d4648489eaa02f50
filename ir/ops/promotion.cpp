#include "ir/ops/promotion.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstdlib>
#include <numeric>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "ir/sizes/guards.h"

namespace frit::ir {
namespace {

using MaybeDType = std::optional<DType>;

MaybeDType outranking(MaybeDType higher, MaybeDType lower) {
  if (!higher || !lower) {
    return higher ? higher : lower;
  }
  if (category_of(*lower) <= category_of(*higher)) {
    return higher;
  }
  return is_floating(*higher) ? promote(*higher, DType::c64) : *lower;
}

/// Guarded only where a wrong layout could be seen.
std::strong_ordering compare_magnitudes(const SymInt& left, const SymInt& right) {
  const SymbolScope* scope = SymbolScope::current();
  if (scope == nullptr || !scope->exact_layouts) {
    return std::abs(estimate(canonical(left))) <=> std::abs(estimate(canonical(right)));
  }
  const SymInt a = guard_less(left, 0) ? -left : left;
  const SymInt b = guard_less(right, 0) ? -right : right;
  if (guard_less(a, b)) {
    return std::strong_ordering::less;
  }
  return guard_less(b, a) ? std::strong_ordering::greater : std::strong_ordering::equal;
}

SymInt broadcast_stride(const TensorType& operand, const Shape& sizes, std::int64_t axis) {
  const std::int64_t own = axis - (std::ssize(sizes) - operand.rank());
  if (own < 0 || (canonical(operand.sizes[own]) == 1 && canonical(sizes[axis]) != 1)) {
    return 0;
  }
  return canonical(operand.strides[own]);
}

/// `greater` if the first operand that has a preference would put `inner` outside `outer`.
std::strong_ordering compare_axes(std::span<const TensorType> operands, const Shape& sizes,
                                  std::int64_t inner, std::int64_t outer) {
  for (const TensorType& operand : operands) {
    const SymInt inner_stride = broadcast_stride(operand, sizes, inner);
    const SymInt outer_stride = broadcast_stride(operand, sizes, outer);
    if (inner_stride == 0 || outer_stride == 0) {
      continue;
    }
    if (const auto order = compare_magnitudes(inner_stride, outer_stride); std::is_neq(order)) {
      return order;
    }
    if (std::is_gt(compare_magnitudes(sizes[inner], sizes[outer]))) {
      return std::strong_ordering::greater;
    }
  }
  return std::strong_ordering::equal;
}

}  // namespace

DType number_dtype(const Argument& literal) {
  if (std::holds_alternative<bool>(literal)) {
    return DType::boolean;
  }
  return std::holds_alternative<SymInt>(literal) ? DType::i64 : DType::f64;
}

DType default_dtype(DType number) {
  if (is_complex(number)) {
    return DType::c64;
  }
  return is_floating(number) ? default_float : number;
}

DType result_type(std::span<const TensorType> operands) {
  MaybeDType with_axes;
  MaybeDType without_axes;
  MaybeDType numbers;
  for (const TensorType& operand : operands) {
    MaybeDType& tensors = operand.rank() > 0 ? with_axes : without_axes;
    MaybeDType& peers = operand.is_number ? numbers : tensors;
    peers = promote(peers.value_or(DType::boolean), operand.dtype);
  }
  if (numbers && (with_axes || without_axes)) {
    numbers = default_dtype(*numbers);
  }
  return outranking(with_axes, outranking(without_axes, numbers)).value_or(default_float);
}

TensorType laid_out_like(std::span<const TensorType> operands, DType dtype, Shape sizes) {
  if (sizes.size() < 2 || std::ranges::all_of(operands, is_contiguous)) {
    return TensorType::contiguous(dtype, std::move(sizes));
  }
  // Broadcast axes compare equal to all others, so this is no strict order, and the result is that
  // of PyTorch only with its sort: by insertion, from the innermost axis outward.
  const std::int64_t rank = std::ssize(sizes);
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t next = rank - 2; next >= 0; --next) {
    std::int64_t outer = next;
    for (std::int64_t inner = next + 1; inner < rank; ++inner) {
      const auto preference = compare_axes(operands, sizes, order[inner], order[outer]);
      if (std::is_lt(preference)) {
        break;
      }
      if (std::is_gt(preference)) {
        std::swap(order[inner], order[outer]);
        outer = inner;
      }
    }
  }
  return TensorType::dense(dtype, std::move(sizes), order);
}

std::optional<FittingValues> fitting_values(const TensorType& number, DType dtype, Limit limit) {
  const bool is_real = is_integer(number.dtype) || is_floating(number.dtype);
  if (!number.is_number || !is_real || !is_integer(dtype) || number.dtype == dtype) {
    return std::nullopt;
  }
  const int bits = static_cast<int>(8 * size_of(dtype)) - (is_signed(dtype) ? 1 : 0);
  const std::int64_t high = INT64_MAX >> std::max(63 - bits, 0);
  const double end = std::ldexp(1.0, bits);
  if (is_signed(dtype)) {
    return FittingValues{-high - 1, high, end};
  }
  // PyTorch lets a negative number wrap, unless it is a limit.
  return FittingValues{limit == Limit::none ? -high : 0, high, end};
}

int significand_bits(DType dtype) {
  if (is_half(dtype)) {
    return dtype == DType::f16 ? 11 : 8;
  }
  return dtype == DType::f32 ? 24 : 53;
}

DType total_dtype(DType input, std::optional<DType> requested) {
  return requested.value_or(category_of(input) <= Category::integer ? DType::i64 : input);
}

void require_floating(DType dtype) {
  if (!is_floating(dtype)) {
    fail(Error::Kind::dtype, "expected a floating dtype, got {}", name_of(dtype));
  }
}

void require_floating_or_complex(DType dtype) {
  if (!is_floating(dtype) && !is_complex(dtype)) {
    fail(Error::Kind::dtype, "expected a floating or complex dtype, got {}", name_of(dtype));
  }
}

void require_same_dtype(const TensorType& left, const TensorType& right) {
  if (left.dtype != right.dtype) {
    fail(Error::Kind::dtype, "the operands must have one dtype, got {} and {}", name_of(left.dtype),
         name_of(right.dtype));
  }
}

}  // namespace frit::ir
