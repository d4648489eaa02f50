#include "runtime/eager/elementwise.h"

#include <algorithm>
#include <concepts>

#include "ir/ops/basic/pointwise.h"
#include "ir/ops/promotion.h"

namespace frit::runtime::eager {
namespace {

template <class Wide>
bool computes(DType dtype) {
  if constexpr (std::same_as<Wide, std::int64_t>) {
    return ir::category_of(dtype) <= ir::Category::integer;
  } else if constexpr (std::same_as<Wide, std::uint64_t>) {
    return dtype == DType::u64;
  } else if constexpr (std::same_as<Wide, float>) {
    return ir::widened(dtype) == DType::f32;
  } else if constexpr (std::same_as<Wide, double>) {
    return ir::is_floating(dtype);
  } else {
    return ir::is_complex(dtype);
  }
}

}  // namespace

Array checked_conversion(const Array& array, DType dtype, ir::Op op, ir::Limit limit) {
  if (const auto fitting = ir::fitting_values(array.type(), dtype, limit)) {
    const double value = read_elements<double>(array).front();
    const bool is_below = value < static_cast<double>(fitting->low);
    const bool fits = !is_below && value < fitting->end;
    if (!fits && limit == (is_below ? ir::Limit::lower : ir::Limit::upper)) {
      Array end = converted(array, dtype);
      write_elements(end, std::vector{is_below ? fitting->low : fitting->high});
      return end;
    }
    if (!fits) {
      fail(Error::Kind::arithmetic, "{}: the number does not fit {}", op->name, name_of(dtype));
    }
  }
  return converted(array, dtype);
}

Elementwise::Elementwise(const Array& out, const ir::Call<Array>& call) : arrays_{out} {
  const auto conversions = ir::conversions_of(call.map([](const Array& x) { return x.type(); }));
  for (std::size_t index = 0; index < conversions.size(); ++index) {
    const Array& given = call.operands[index];
    const auto [dtype, must_fit, limit] = conversions[index];
    const Array operand =
        must_fit ? checked_conversion(given, dtype, call.op, limit) : converted(given, dtype);
    arrays_.push_back(broadcast_to(operand, out.sizes));
    dtype_ = ir::promote(dtype_, dtype);
  }
}

void Elementwise::append(double setting) {
  const Array value = allocate_contiguous(ir::widened(dtype_), {});
  write_elements(value, std::vector{setting});
  arrays_.push_back(broadcast_to(value, arrays_.front().sizes));
}

template <class Wide>
bool Elementwise::run(Loop<Wide> body) const {
  if (!computes<Wide>(dtype_)) {
    return false;
  }
  const std::int64_t length = std::min(max_run_length, arrays_.front().numel());
  std::vector<Wide> values(length * arrays_.size());
  std::vector<Wide*> columns;
  columns.reserve(arrays_.size());
  for (std::size_t index = 0; index < arrays_.size(); ++index) {
    columns.push_back(values.data() + index * length);
  }
  for_each_run(arrays_, [&](std::span<const Run> runs) {
    for (std::size_t index = 1; index < runs.size(); ++index) {
      load(runs[index], columns[index]);
    }
    body(columns.data(), runs[0].count);
    store(runs[0], columns[0]);
  });
  return true;
}

template bool Elementwise::run(Loop<std::int64_t>) const;
template bool Elementwise::run(Loop<std::uint64_t>) const;
template bool Elementwise::run(Loop<float>) const;
template bool Elementwise::run(Loop<double>) const;
template bool Elementwise::run(Loop<Complex>) const;

}  // namespace frit::runtime::eager
