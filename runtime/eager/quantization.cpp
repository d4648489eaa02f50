// Quantisation, one element at a time.

#include "ir/ops/layers/quantization.h"

#include <algorithm>
#include <cmath>

#include "runtime/eager/elements.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using Optional = std::optional<Array>;
using Integers = std::vector<std::int64_t>;

/// Calls `visit` with the type that the arithmetic for `dtype` is done in.
template <class Visit>
void with_working_type(DType dtype, const Visit& visit) {
  dtype == DType::f64 ? visit(double{}) : visit(float{});
}

Extents extents_of(const ir::Shape& sizes) {
  Extents extents(sizes.size());
  std::ranges::transform(sizes, extents.begin(), &ir::SymInt::constant);
  return extents;
}

/// The scale or zero point of each of the values, in logical order. An absent one is 0.
template <class Wide>
std::vector<Wide> for_each_value(const Optional& parameter, const ir::Shape& values,
                                 std::int64_t dim) {
  if (!parameter) {
    return std::vector<Wide>(ir::product(values).constant());
  }
  const ir::ScaleBlocks blocks = ir::plan_scale_blocks(values, parameter->type().sizes, dim);
  const Array reshaped = allocate_contiguous(parameter->dtype, extents_of(blocks.scales));
  with_ordered_type(parameter->dtype, [&]<class Exact>(Exact) {
    write_elements(reshaped, read_elements<Exact>(*parameter));
  });
  return read_elements<Wide>(broadcast_to(reshaped, extents_of(blocks.values)));
}

Integers unpack(const Array& bytes, std::int64_t bits) {
  Integers stored = read_elements<std::int64_t>(bytes);
  if (bits == 8) {
    return stored;
  }
  Integers values;
  for (const std::int64_t byte : stored) {
    for (const std::int64_t nibble : {byte & 15, (byte >> 4) & 15}) {
      values.push_back(bytes.dtype == DType::i8 && nibble > 7 ? nibble - 16 : nibble);
    }
  }
  return values;
}

void quantize(const Array& out, const Array& input, const Array& scale, const Optional& zero_point,
              std::optional<DType> /*dtype*/, std::int64_t dim, std::int64_t bits) {
  const ir::Interval range = ir::quantized_range(out.dtype, bits);
  Integers bytes(out.numel());
  with_working_type(input.dtype, [&]<class Real>(Real) {
    const auto values = read_elements<Real>(input);
    const auto scales = for_each_value<Real>(scale, input.type().sizes, dim);
    const auto zeros = for_each_value<Real>(zero_point, input.type().sizes, dim);
    for (std::size_t at = 0; at < values.size(); ++at) {
      const Real steps = std::nearbyint(values[at] / scales[at]);
      const Real shifted = (std::isnan(steps) ? 0 : steps) + zeros[at];
      const auto value =
          static_cast<std::int64_t>(std::clamp<Real>(shifted, range.low, range.high));
      if (bits == 8) {
        bytes[at] = value;
      } else {
        bytes[at / 2] += (value & 15) * (at % 2 == 0 ? 1 : 16);
      }
    }
  });
  write_elements(out, bytes);
}

template <class Real>
std::vector<Real> dequantized(const Array& bytes, const Array& scale, const Optional& zero_point,
                              std::int64_t dim, std::int64_t bits) {
  const ir::Shape sizes = ir::unpacked_sizes(bytes.type().sizes, bits);
  const Integers values = unpack(bytes, bits);
  const auto scales = for_each_value<Real>(scale, sizes, dim);
  const auto zeros = for_each_value<Real>(zero_point, sizes, dim);
  std::vector<Real> reals(values.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    reals[at] = (static_cast<Real>(values[at]) - zeros[at]) * scales[at];
  }
  return reals;
}

void dequantize(const Array& out, const Array& input, const Array& scale,
                const Optional& zero_point, std::optional<DType> /*dtype*/, std::int64_t dim,
                std::int64_t bits) {
  with_working_type(out.dtype, [&]<class Real>(Real) {
    write_elements(out, dequantized<Real>(input, scale, zero_point, dim, bits));
  });
}

/// The dot product of each row of `left` with each row of `right`, summed in `Total`.
template <class Total, class Term>
std::vector<Total> row_products(const Array& out, const std::vector<Term>& left,
                                const std::vector<Term>& right, std::int64_t length) {
  const std::int64_t columns = out.sizes.back();
  std::vector<Total> totals(out.numel());
  for (std::int64_t at = 0; at < out.numel(); ++at) {
    for (std::int64_t k = 0; k < length; ++k) {
      totals[at] += static_cast<Total>(left[(at / columns * length) + k]) *
                    static_cast<Total>(right[(at % columns * length) + k]);
    }
  }
  return totals;
}

/// Each value less its zero point, in unsigned arithmetic so that it wraps.
std::vector<std::uint32_t> centred(const Array& bytes, const Optional& zero_point,
                                   std::int64_t bits) {
  const ir::Shape sizes = ir::unpacked_sizes(bytes.type().sizes, bits);
  const Integers values = unpack(bytes, bits);
  const Integers zeros = for_each_value<std::int64_t>(zero_point, sizes, 0);
  std::vector<std::uint32_t> differences(values.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    differences[at] =
        static_cast<std::uint32_t>(values[at]) - static_cast<std::uint32_t>(zeros[at]);
  }
  return differences;
}

void quantized_linear(const Array& out, const Array& input, const Array& weight,
                      const Array& weight_scale, const Optional& weight_zero_point,
                      const Optional& bias, const Optional& input_scale,
                      const Optional& input_zero_point, std::int64_t bits) {
  const std::int64_t length = input.sizes.back();
  const std::int64_t columns = out.sizes.back();
  with_working_type(out.dtype, [&]<class Real>(Real) {
    std::vector<Real> results(out.numel());
    if (input_scale) {
      const auto totals =
          row_products<std::uint32_t>(out, centred(input, input_zero_point, 8),
                                      centred(weight, weight_zero_point, bits), length);
      const auto of_rows =
          for_each_value<Real>(input_scale, ir::one_for_each_row(input.type().sizes), 0);
      const auto of_columns = for_each_value<Real>(weight_scale, {columns, 1}, 0);
      for (std::int64_t at = 0; at < out.numel(); ++at) {
        const auto total = static_cast<Real>(static_cast<std::int32_t>(totals[at]));
        results[at] = total * of_rows[at / columns] * of_columns[at % columns];
      }
    } else {
      const auto weights = dequantized<Real>(weight, weight_scale, weight_zero_point, 0, bits);
      std::ranges::copy(row_products<double>(out, read_elements<Real>(input), weights, length),
                        results.begin());
    }
    if (bias) {
      const auto biases = read_elements<Real>(broadcast_to(*bias, out.sizes));
      std::ranges::transform(results, biases, results.begin(), std::plus());
    }
    write_elements(out, results);
  });
}

}  // namespace

std::vector<Kernel> quantization_kernels() {
  return {
      {"quantize", kernel<quantize>},
      {"dequantize", kernel<dequantize>},
      {"quantized_linear", kernel<quantized_linear>},
  };
}

}  // namespace frit::runtime::eager
