// Reductions and scans.

#include "ir/ops/reductions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/call.h"
#include "ir/dtypes.h"
#include "ir/names.h"
#include "ir/ops/rows.h"

namespace frit::ir {

Axes reduced_axes(const std::optional<Axes>& dim, std::int64_t rank) {
  return listed_axes(dim && dim->empty() ? std::nullopt : dim, rank);
}

Axes reduced_axes(std::optional<std::int64_t> dim, std::int64_t rank) {
  return dim ? listed_axes(Axes{*dim}, rank) : axis_range(0, rank);
}

Axes listed_axes(const std::optional<Axes>& dim, std::int64_t rank) {
  Axes axes = dim ? wrap_axes(*dim, rank) : axis_range(0, rank);
  std::ranges::sort(axes);
  return rank == 0 ? Axes{} : axes;
}

Axes axis_range(std::int64_t begin, std::int64_t end) {
  Axes axes(std::max<std::int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes other_axes(const Axes& axes, std::int64_t rank) {
  Axes others = axis_range(0, rank);
  for (const std::int64_t axis : axes) {
    std::erase(others, axis);
  }
  return others;
}

Shape sizes_along(const Shape& sizes, const Axes& axes) {
  Shape chosen;
  for (const std::int64_t axis : axes) {
    chosen.push_back(sizes.at(axis));
  }
  return chosen;
}

Shape reduced_sizes(const Shape& sizes, const Axes& axes, bool keepdim) {
  if (!keepdim) {
    return sizes_along(sizes, other_axes(axes, std::ssize(sizes)));
  }
  Shape kept = sizes;
  for (const std::int64_t axis : axes) {
    kept.at(axis) = 1;
  }
  return kept;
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

namespace {

using Dims = std::optional<Axes>;
using Dim = std::optional<std::int64_t>;
using Types = std::vector<TensorType>;

TensorType reduced(DType dtype, const TensorType& input, const Axes& axes, bool keepdim) {
  return TensorType::contiguous(dtype, reduced_sizes(input.sizes, axes, keepdim));
}

void require_elements(const TensorType& input, const Axes& axes) {
  for (const std::int64_t axis : axes) {
    if (!guard_less(0, input.sizes[axis])) {
      fail(Error::Kind::index, "axis {} is empty, and this reduction has no identity", axis);
    }
  }
}

TensorType total(const TensorType& input, const Dims& dim, bool keepdim,
                 std::optional<DType> dtype) {
  return reduced(total_dtype(input.dtype, dtype), input, reduced_axes(dim, input.rank()), keepdim);
}

TensorType mean(const TensorType& input, const Dims& dim, bool keepdim,
                std::optional<DType> dtype) {
  require_floating_or_complex(dtype.value_or(input.dtype));
  return total(input, dim, keepdim, dtype);
}

TensorType winners(const TensorType& input, const Axes& axes, bool keepdim) {
  if (is_complex(input.dtype)) {
    fail(Error::Kind::dtype, "complex numbers have no order");
  }
  require_elements(input, axes);
  return reduced(input.dtype, input, axes, keepdim);
}

TensorType extreme(const TensorType& input, const Dims& dim, bool keepdim) {
  return winners(input, reduced_axes(dim, input.rank()), keepdim);
}

TensorType overall_extreme(const TensorType& input) {
  return extreme(input, std::nullopt, false);
}

Types extreme_and_position(const TensorType& input, std::int64_t dim, bool keepdim) {
  const TensorType values = winners(input, reduced_axes(dim, input.rank()), keepdim);
  return {values, TensorType::contiguous(DType::i64, values.sizes)};
}

TensorType position(const TensorType& input, Dim dim, bool keepdim) {
  if (input.dtype == DType::boolean) {
    fail(Error::Kind::dtype, "bool is not accepted: cast it to an integer dtype");
  }
  const TensorType values = winners(input, reduced_axes(dim, input.rank()), keepdim);
  return TensorType::contiguous(DType::i64, values.sizes);
}

TensorType truth(const TensorType& input, const Dims& dim, bool keepdim) {
  const DType dtype = input.dtype == DType::u8 ? DType::u8 : DType::boolean;
  return reduced(dtype, input, listed_axes(dim, input.rank()), keepdim);
}

TensorType logsumexp(const TensorType& input, const Dims& dim, bool keepdim) {
  const DType dtype = category_of(input.dtype) <= Category::integer ? DType::f32 : input.dtype;
  return reduced(dtype, input, reduced_axes(dim, input.rank()), keepdim);
}

TensorType scan(const TensorType& input, std::int64_t dim, std::optional<DType> dtype) {
  wrap_axis(dim, input.rank());
  return TensorType::contiguous(total_dtype(input.dtype, dtype), input.sizes);
}

TensorType spread(const TensorType& input, const Dims& dim, double /*correction*/, bool keepdim) {
  require_floating_or_complex(input.dtype);
  return reduced(real_dtype(input.dtype), input, reduced_axes(dim, input.rank()), keepdim);
}

Types spread_and_mean(const TensorType& input, const Dims& dim, double correction, bool keepdim) {
  const TensorType variance = spread(input, dim, correction, keepdim);
  return {variance, TensorType::contiguous(input.dtype, variance.sizes)};
}

TensorType vector_norm(const TensorType& input, double ord, const Dims& dim, bool keepdim,
                       std::optional<DType> requested) {
  require_floating_or_complex(input.dtype);
  const DType dtype = requested.value_or(input.dtype);
  if (promote(input.dtype, dtype) != dtype || is_complex(dtype) != is_complex(input.dtype)) {
    fail(Error::Kind::dtype, "dtype must be of the input's kind and no narrower, got {}",
         name_of(dtype));
  }
  const Axes axes = reduced_axes(dim, input.rank());
  if (ord < 0 || std::isinf(ord)) {
    require_elements(input, axes);
  }
  return reduced(real_dtype(dtype), input, axes, keepdim);
}

OpRow row(std::string_view name, std::string_view signature, Rule rule) {
  return {fmt::format("{}{}", name, signature), rule};
}

}  // namespace

std::vector<OpRow> reduction_rows() {
  const auto* whole = "(Tensor input) -> Tensor";
  const auto* over_axes = "(Tensor input, axis[]? dim=None, bool keepdim=False) -> Tensor";
  const auto* totalling =
      "(Tensor input, axis[]? dim=None, bool keepdim=False, *, dtype? dtype=None) -> Tensor";
  const auto* locating = "(Tensor input, axis? dim=None, bool keepdim=False) -> Tensor";
  const auto* with_indices =
      "(Tensor input, axis dim, bool keepdim=False) -> (Tensor values, Tensor indices)";
  const auto* scanning = "(Tensor input, axis dim, *, dtype? dtype=None) -> Tensor";
  const std::string moments =
      "(Tensor input, axis[]? dim=None, *, float correction=1, bool keepdim=False) -> ";
  std::vector<OpRow> rows = {
      row("sum", totalling, rule<total>),
      row("prod", totalling, rule<total>),
      row("mean", totalling, rule<mean>),
      row("amax", over_axes, rule<extreme>),
      row("amin", over_axes, rule<extreme>),
      row("max", whole, rule<overall_extreme>),
      row("min", whole, rule<overall_extreme>),
      row("max.dim", with_indices, rule<extreme_and_position>),
      row("min.dim", with_indices, rule<extreme_and_position>),
      row("argmax", locating, rule<position>),
      row("argmin", locating, rule<position>),
      row("any", over_axes, rule<truth>),
      row("all", over_axes, rule<truth>),
      row("logsumexp", over_axes, rule<logsumexp>),
      row("cumsum", scanning, rule<scan>),
      row("cumprod", scanning, rule<scan>),
      row("var", moments + "Tensor", rule<spread>),
      row("std", moments + "Tensor", rule<spread>),
      row("var_mean", moments + "(Tensor var, Tensor mean)", rule<spread_and_mean>),
      {"vector_norm(Tensor input, float ord=2, axis[]? dim=None, bool keepdim=False, *, "
       "dtype? dtype=None) -> Tensor",
       rule<vector_norm>},
  };
  return with_names_rule(reduced_names, std::move(rows));
}

}  // namespace frit::ir
