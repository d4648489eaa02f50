// Reductions, scans and sorts.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

using Dims = std::optional<Axes>;
using Dim = std::optional<std::int64_t>;
using Types = std::vector<TensorType>;

TensorType reduced(DType dtype, const TensorType& input, const Axes& axes, bool keepdim) {
  return TensorType::contiguous(dtype, reduced_sizes(input.sizes, axes, keepdim));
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

void require_ordered(DType dtype) {
  if (is_complex(dtype)) {
    fail(Error::Kind::dtype, "complex numbers have no order");
  }
}

TensorType winners(const TensorType& input, const Axes& axes, bool keepdim) {
  require_ordered(input.dtype);
  require_elements(input, axes);
  return reduced(input.dtype, input, axes, keepdim);
}

TensorType extreme(const TensorType& input, const Dims& dim, bool keepdim) {
  return winners(input, reduced_axes(dim, input.rank()), keepdim);
}

TensorType hash_tensor(const TensorType& input, const Dims& dim, bool keepdim, std::int64_t mode) {
  if (mode != 0) {
    fail(Error::Kind::argument, "the only mode is 0, got {}", mode);
  }
  return TensorType::contiguous(DType::u64, extreme(input, dim, keepdim).sizes);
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
  require_norm(input, ord, axes);
  return reduced(real_dtype(dtype), input, axes, keepdim);
}

std::int64_t ordered_axis(const TensorType& input, std::int64_t dim) {
  require_ordered(input.dtype);
  return wrap_axis(dim, input.rank());
}

Types and_indices(const TensorType& values) {
  return {values, {DType::i64, values.sizes, values.strides}};
}

Types sort(const TensorType& input, std::int64_t dim) {
  ordered_axis(input, dim);
  return and_indices(laid_out_like({&input, 1}, input.dtype, input.sizes));
}

TensorType argsort(const TensorType& input, std::int64_t dim) {
  return sort(input, dim).back();
}

Types topk(const TensorType& input, const SymInt& k, std::int64_t dim) {
  const std::int64_t axis = ordered_axis(input, dim);
  if (input.dtype == DType::boolean) {
    fail(Error::Kind::dtype, "bool is not accepted: cast it to an integer dtype");
  }
  const SymInt length = input.rank() == 0 ? 1 : input.sizes[axis];
  if (guard_less(k, 0) || guard_less(length, k)) {
    fail(Error::Kind::argument, "k must be from 0 to {}, got {}", example_of(length),
         example_of(k));
  }
  Shape sizes = input.sizes;
  if (input.rank() > 0) {
    sizes[axis] = k;
  }
  return and_indices(TensorType::contiguous(input.dtype, sizes));
}

Types running_extreme(const TensorType& input, std::int64_t dim) {
  ordered_axis(input, dim);
  return and_indices(TensorType::contiguous(input.dtype, input.sizes));
}

TensorType overall_median(const TensorType& input) {
  if (!guard_less(0, input.numel())) {
    fail(Error::Kind::unsupported, "does not take an empty tensor");
  }
  return overall_extreme(input);
}

Types kthvalue(const TensorType& input, const SymInt& k, std::int64_t dim, bool keepdim) {
  Types results = extreme_and_position(input, dim, keepdim);
  const SymInt length = input.rank() == 0 ? 1 : input.sizes[wrap_axis(dim, input.rank())];
  if (guard_less(k, 1) || guard_less(length, k)) {
    fail(Error::Kind::argument, "k must be from 1 to {}, got {}", example_of(length),
         example_of(k));
  }
  return results;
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
      {"hash_tensor(Tensor input, axis[]? dim=None, *, bool keepdim=False, int mode=0) -> Tensor",
       rule<hash_tensor>},
      row("cumsum", scanning, rule<scan>),
      row("cumprod", scanning, rule<scan>),
      row("var", moments + "Tensor", rule<spread>),
      row("std", moments + "Tensor", rule<spread>),
      row("var_mean", moments + "(Tensor var, Tensor mean)", rule<spread_and_mean>),
      {"vector_norm(Tensor input, float ord=2, axis[]? dim=None, bool keepdim=False, *, "
       "dtype? dtype=None) -> Tensor",
       rule<vector_norm>},
      // Ties always keep their order, so `stable` and `sorted` change nothing.
      {"sort(Tensor input, axis dim=-1, bool descending=False, *, bool? stable=None) "
       "-> (Tensor values, Tensor indices)",
       rule<sort>},
      {"argsort(Tensor input, axis dim=-1, bool descending=False, *, bool? stable=None) -> Tensor",
       rule<argsort>},
      {"topk(Tensor input, int k, axis dim=-1, bool largest=True, bool sorted=True) "
       "-> (Tensor values, Tensor indices)",
       rule<topk>},
      {"cummax(Tensor input, axis dim) -> (Tensor values, Tensor indices)", rule<running_extreme>},
      {"cummin(Tensor input, axis dim) -> (Tensor values, Tensor indices)", rule<running_extreme>},
      row("median", whole, rule<overall_median>),
      row("nanmedian", whole, rule<overall_median>),
      row("median.dim", with_indices, rule<extreme_and_position>),
      row("nanmedian.dim", with_indices, rule<extreme_and_position>),
      {"mode(Tensor input, axis dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
       rule<extreme_and_position>},
      {"kthvalue(Tensor input, int k, axis dim=-1, bool keepdim=False) "
       "-> (Tensor values, Tensor indices)",
       rule<kthvalue>},
  };
  return with_names_rule(reduced_names, std::move(rows));
}

}  // namespace frit::ir
