// Random ops. Each element is a pure function of the key and of its logical position.

#include "ir/base/dtypes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using MaybeDType = std::optional<DType>;

TensorType random_bits(const TensorType& key, const Shape& sizes) {
  if (key.dtype != DType::i64 || key.rank() != 0) {
    fail(Error::Kind::argument, "the key must be one i64");
  }
  return TensorType::contiguous(DType::i64, sizes);
}

TensorType continuous(const TensorType& key, const Shape& sizes, MaybeDType dtype) {
  TensorType result = random_bits(key, sizes);
  result.dtype = dtype.value_or(default_float);
  if (!is_floating(result.dtype) && !is_complex(result.dtype)) {
    fail(Error::Kind::dtype, "does not take {}", name_of(result.dtype));
  }
  return result;
}

TensorType continuous_like(const TensorType& key, const TensorType& input, MaybeDType dtype) {
  const TensorType result = continuous(key, input.sizes, dtype.value_or(input.dtype));
  return laid_out_like({&input, 1}, result.dtype, input.sizes);
}

/// The widest range in which `dtype` holds every integer.
Interval exact_integers(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return {0, 1};
    case DType::u8:
      return {0, UINT8_MAX};
    case DType::u16:
      return {0, UINT16_MAX};
    case DType::u32:
      return {0, UINT32_MAX};
    case DType::u64:
      return {0, INT64_MAX};
    case DType::i8:
      return {INT8_MIN, INT8_MAX};
    case DType::i16:
      return {INT16_MIN, INT16_MAX};
    case DType::i32:
      return {INT32_MIN, INT32_MAX};
    case DType::i64:
      return {};
    case DType::f16:
    case DType::bf16:
    case DType::f32:
    case DType::f64:
      return {-(std::int64_t{1} << significand_bits(dtype)),
              std::int64_t{1} << significand_bits(dtype)};
    default:
      fail(Error::Kind::dtype, "does not take {}", name_of(dtype));
  }
}

TensorType randint(const TensorType& key, const SymInt& low, const SymInt& high, const Shape& sizes,
                   MaybeDType dtype) {
  TensorType result = random_bits(key, sizes);
  result.dtype = dtype.value_or(DType::i64);
  if (!guard_less(low, high)) {
    fail(Error::Kind::argument, "low must be below high, got {} and {}", example_of(low),
         example_of(high));
  }
  const Interval exact = exact_integers(result.dtype);
  if (result.dtype != DType::i64 &&
      (guard_less(low, exact.low) || guard_less(exact.high, high - 1))) {
    fail(Error::Kind::argument, "{} does not hold every integer in [{}, {})", name_of(result.dtype),
         example_of(low), example_of(high));
  }
  return result;
}

TensorType randperm(const TensorType& key, const SymInt& count, MaybeDType dtype) {
  return randint(key, 0, max(count, 1), {count}, dtype);
}

TensorType multinomial(const TensorType& key, const TensorType& input, const SymInt& count,
                       bool replacement) {
  require_floating(input.dtype);
  if ((input.rank() != 1 && input.rank() != 2) || !guard_less(0, input.sizes.back())) {
    fail(Error::Kind::shape, "the weights must be a vector or a matrix, and no row may be empty");
  }
  if (guard_less(count, 1) || (!replacement && guard_less(input.sizes.back(), count))) {
    fail(Error::Kind::argument, "cannot draw {} samples {} replacement", example_of(count),
         replacement ? "with" : "without");
  }
  Shape sizes = input.sizes;
  sizes.back() = count;
  return random_bits(key, sizes);
}

}  // namespace

std::vector<OpRow> random_rows() {
  constexpr OpTraits keyed{.random = true};
  std::vector<OpRow> rows = {
      // Threefry-2x32 with 20 rounds. Key, counter and result each hold word 0 in their low half.
      {"random_bits(Operand key, int[] size) -> Tensor", rule<random_bits>, keyed},
      {"rand(Operand key, int[] size, *, dtype? dtype=None) -> Tensor", rule<continuous>, keyed},
      {"randn(Operand key, int[] size, *, dtype? dtype=None) -> Tensor", rule<continuous>, keyed},
      {"rand_like(Operand key, Tensor input, *, dtype? dtype=None) -> Tensor",
       rule<continuous_like>, keyed},
      {"randn_like(Operand key, Tensor input, *, dtype? dtype=None) -> Tensor",
       rule<continuous_like>, keyed},
      {"randint(Operand key, int low, int high, int[] size, *, dtype? dtype=None) -> Tensor",
       rule<randint>, keyed},
      {"randperm(Operand key, int n, *, dtype? dtype=None) -> Tensor", rule<randperm>, keyed},
      {"multinomial(Operand key, Tensor input, int num_samples, bool replacement=False) -> Tensor",
       rule<multinomial>,
       {.random = true, .may_raise = true}},
  };
  return with_names_rule(leading_names, std::move(rows));
}

}  // namespace frit::ir
