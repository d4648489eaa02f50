// Ops that make a tensor from sizes and numbers, or blank out part of one.

#include <algorithm>
#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using MaybeDType = std::optional<DType>;

TensorType blank(const Shape& sizes, MaybeDType dtype) {
  return TensorType::contiguous(dtype.value_or(default_float), sizes);
}

TensorType blank_like(const TensorType& input, MaybeDType dtype) {
  return laid_out_like({&input, 1}, dtype.value_or(input.dtype), input.sizes);
}

TensorType filled(TensorType result, const TensorType& value) {
  if (value.rank() != 0) {
    fail(Error::Kind::shape, "the value must be a number or have rank 0");
  }
  if (is_complex(value.dtype) && !is_complex(result.dtype)) {
    fail(Error::Kind::dtype, "the value is complex, but the result is {}", name_of(result.dtype));
  }
  return result;
}

TensorType full(const Shape& sizes, const TensorType& value, MaybeDType dtype) {
  const DType inferred = value.is_number ? default_dtype(value.dtype) : value.dtype;
  return filled(blank(sizes, dtype.value_or(inferred)), value);
}

TensorType full_like(const TensorType& input, const TensorType& value, MaybeDType dtype) {
  return filled(blank_like(input, dtype), value);
}

TensorType fill(const TensorType& input, const TensorType& value) {
  return full_like(input, value, std::nullopt);
}

SymInt integer_range_length(const SymInt& start, const SymInt& end, const SymInt& step) {
  if (guard_less(0, step) && guard_at_most(start, end)) {
    return ceil_div(end - start, step);
  }
  if (guard_less(step, 0) && guard_at_most(end, start)) {
    return ceil_div(start - end, -step);
  }
  fail(Error::Kind::argument, "cannot go from {} to {} in steps of {}", example_of(start),
       example_of(end), example_of(step));
}

SymInt real_range_length(double start, double end, double step) {
  const double length = std::ceil((end - start) / step);
  const bool advances = step > 0 ? start <= end : step < 0 && end <= start;
  if (!advances || !std::isfinite(step) || !(length < 0x1p63)) {
    fail(Error::Kind::argument, "cannot go from {} to {} in steps of {}", start, end, step);
  }
  return static_cast<std::int64_t>(length);
}

double real_value(const Argument& literal) {
  if (const auto* integer = std::get_if<SymInt>(&literal)) {
    return static_cast<double>(guard_value(*integer));
  }
  return std::get<double>(literal);
}

TensorType arange(const Argument& first, const std::optional<Argument>& second,
                  const Argument& step, MaybeDType dtype) {
  const Argument start = second ? first : SymInt(0);
  const Argument end = second.value_or(first);
  const auto [lowest, highest] =
      std::minmax({number_dtype(start), number_dtype(end), number_dtype(step)});
  const DType result = dtype.value_or(default_dtype(highest));
  if (lowest == DType::boolean || result == DType::boolean) {
    fail(Error::Kind::dtype, "does not take {}",
         name_of(lowest == DType::boolean ? lowest : result));
  }
  if (highest == DType::i64) {
    return blank({integer_range_length(std::get<SymInt>(start), std::get<SymInt>(end),
                                       std::get<SymInt>(step))},
                 result);
  }
  return blank({real_range_length(real_value(start), real_value(end), real_value(step))}, result);
}

TensorType linspace(double /*start*/, double /*end*/, const SymInt& steps, MaybeDType dtype) {
  if (dtype == DType::boolean) {
    fail(Error::Kind::dtype, "does not take bool");
  }
  return blank({steps}, dtype);
}

TensorType linspace_of_operands(const TensorType& start, const TensorType& end, const SymInt& steps,
                                MaybeDType dtype) {
  const bool has_complex_end = is_complex(start.dtype) || is_complex(end.dtype);
  const DType result = dtype.value_or(has_complex_end ? DType::c64 : default_float);
  return filled(filled(linspace(0, 0, steps, result), start), end);
}

TensorType eye(const SymInt& rows, const std::optional<SymInt>& columns, MaybeDType dtype) {
  return blank({rows, columns.value_or(rows)}, dtype);
}

TensorType triangle(const TensorType& input) {
  if (input.rank() < 2) {
    fail(Error::Kind::shape, "the input must have at least 2 axes");
  }
  return TensorType::contiguous(input.dtype, input.sizes);
}

}  // namespace

std::vector<OpRow> factory_rows() {
  constexpr OpTraits in_place{.has_in_place_form = true};
  std::vector<OpRow> rows = {
      // Empty tensors hold zeros, so that no result depends on what was in memory.
      {"empty(int[] size, *, dtype? dtype=None) -> Tensor", rule<blank>},
      {"zeros(int[] size, *, dtype? dtype=None) -> Tensor", rule<blank>},
      {"ones(int[] size, *, dtype? dtype=None) -> Tensor", rule<blank>},
      {"full(int[] size, Operand fill_value, *, dtype? dtype=None) -> Tensor", rule<full>},
      {"empty_like(Tensor input, *, dtype? dtype=None) -> Tensor", rule<blank_like>},
      {"zeros_like(Tensor input, *, dtype? dtype=None) -> Tensor", rule<blank_like>},
      {"ones_like(Tensor input, *, dtype? dtype=None) -> Tensor", rule<blank_like>},
      {"full_like(Tensor input, Operand fill_value, *, dtype? dtype=None) -> Tensor",
       rule<full_like>},
      {"fill(Tensor input, Operand value) -> Tensor", rule<fill>, in_place},
      // With no end, it counts from 0 to the first argument.
      {"arange(literal start, literal? end=None, literal step=1, *, dtype? dtype=None) -> Tensor",
       rule<arange>},
      {"linspace(float start, float end, int steps, *, dtype? dtype=None) -> Tensor",
       rule<linspace>},
      {"linspace.Tensor(Operand start, Operand end, int steps, *, dtype? dtype=None) -> Tensor",
       rule<linspace_of_operands>,
       {.may_raise = true}},
      {"eye(int n, int? m=None, *, dtype? dtype=None) -> Tensor", rule<eye>},
      {"tril(Tensor input, int diagonal=0) -> Tensor", rule<triangle>, in_place},
      {"triu(Tensor input, int diagonal=0) -> Tensor", rule<triangle>, in_place},
  };
  return with_names_rule(leading_names, std::move(rows));
}

}  // namespace frit::ir
