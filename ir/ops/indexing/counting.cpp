// Ops that list or count elements. Those that a graph may hold are given the size of their result.

#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/indexing/indexing.h"
#include "ir/ops/indexing/scatter.h"
#include "ir/ops/rows.h"
#include "ir/ops/sized_by_data.h"

namespace frit::ir {
namespace {

TensorType bind_size(const TensorType& count, std::int64_t symbol) {
  if (count.dtype != DType::i64 || count.rank() != 0 || symbol < 0 || symbol > INT32_MAX) {
    fail(Error::Kind::argument, "expected one i64 and the number of a symbol");
  }
  return TensorType::contiguous(DType::i64, {});
}

TensorType nonzero_static(const TensorType& input, const SymInt& size) {
  return TensorType::contiguous(DType::i64, {size, input.rank()});
}

TensorType masked_select_static(const TensorType& input, const TensorType& mask, std::int64_t dim,
                                const SymInt& size) {
  if (mask.dtype != DType::boolean || mask.rank() == 0) {
    fail(Error::Kind::dtype, "the mask must be bool, and have an axis");
  }
  const std::int64_t first = wrap_axis(dim, input.rank());
  const Axes covered = masked_axes(input.sizes, mask.sizes, axis_range(first, first + mask.rank()));
  Shape sizes = reduced_sizes(input.sizes, covered, false);
  sizes.insert(sizes.begin() + first, size);
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType repeat_interleave(const TensorType& repeats, const SymInt& output_size) {
  require_index_dtype(repeats);
  if (repeats.rank() != 1) {
    fail(Error::Kind::shape, "repeats must be a vector");
  }
  return TensorType::contiguous(repeats.dtype, {output_size});
}

TensorType bincount(const TensorType& input, const std::optional<TensorType>& weights,
                    const SymInt& length) {
  if (!is_integer(input.dtype) || (weights && is_complex(weights->dtype))) {
    fail(Error::Kind::dtype, "the input must hold integers, and the weights must be real");
  }
  if (input.rank() != 1 ||
      (weights && (weights->rank() != 1 || !guard_equal(weights->sizes[0], input.sizes[0])))) {
    fail(Error::Kind::shape, "the input and the weights must be vectors of one length");
  }
  if (!weights) {
    return TensorType::contiguous(DType::i64, {length});
  }
  return TensorType::contiguous(weights->dtype == DType::f32 ? DType::f32 : DType::f64, {length});
}

TensorType histc(const TensorType& input, const SymInt& bins, double min, double max) {
  if (is_complex(input.dtype) || input.dtype == DType::boolean) {
    fail(Error::Kind::dtype, "the input must hold real numbers, got {}", name_of(input.dtype));
  }
  if (guard_less(bins, 1)) {
    fail(Error::Kind::argument, "bins must be at least 1, got {}", example_of(bins));
  }
  if (min != max && !(min < max && std::isfinite(min) && std::isfinite(max))) {
    fail(Error::Kind::argument, "the range must be finite and ascend, got [{}, {}]", min, max);
  }
  return TensorType::contiguous(input.dtype, {bins});
}

}  // namespace

Results sized_by_data(const Call<TensorType>& /*call*/) {
  fail(Error::Kind::trace, "the size of the result depends on data, so a graph cannot hold the op");
}

std::vector<OpRow> counting_rows() {
  return {
      // See prim.bind_size.
      {"bind_size(Tensor count, int symbol) -> Tensor", rule<bind_size>, {.may_raise = true}},
      {"nonzero(Tensor input) -> Tensor", sized_by_data},
      {"nonzero_static(Tensor input, *, int size, int fill_value=-1) -> Tensor",
       rule<nonzero_static>},
      {"masked_select(Tensor input, Tensor mask) -> Tensor", sized_by_data},
      // The mask covers the axes from `dim` on, which become one. That has the first `size` of the
      // chosen slices, and then repeats the input's first slice, or zeros if there is none.
      // `is_whole` promises that `size` is the number of chosen slices.
      {"masked_select_static(Tensor input, Tensor mask, axis dim=0, *, int size, "
       "bool is_whole=False) -> Tensor",
       rule<masked_select_static>},
      {"unique(Tensor input, bool sorted=True, bool return_inverse=False, "
       "bool return_counts=False, axis? dim=None, *, bool return_index=False, "
       "bool equal_nan=False) -> Tensor[]",
       sized_by_data},
      {"unique_consecutive(Tensor input, bool return_inverse=False, bool return_counts=False, "
       "axis? dim=None) -> Tensor[]",
       sized_by_data},
      {"repeat_interleave.self_int(Tensor input, int repeats, axis? dim=None, *, "
       "int? output_size=None) -> Tensor",
       sized_by_data},
      {"repeat_interleave.self_Tensor(Tensor input, Tensor repeats, axis? dim=None, *, "
       "int? output_size=None) -> Tensor",
       sized_by_data},
      {"repeat_interleave(Tensor repeats, *, int output_size) -> Tensor",
       rule<repeat_interleave>,
       {.may_raise = true}},
      {"histc(Tensor input, int bins=100, float min=0, float max=0) -> Tensor",
       rule<histc>,
       {.may_raise = true}},
      {"repeat_interleave.counted(Tensor repeats) -> Tensor", sized_by_data},
      {"bincount(Tensor input, Tensor? weights=None, *, int length) -> Tensor",
       rule<bincount>,
       {.may_raise = true}},
      {"bincount.counted(Tensor input, Tensor? weights=None, int minlength=0) -> Tensor",
       sized_by_data},
      {"slice.Tensor(Tensor input, axis dim=0, Operand? start=None, Operand? end=None, "
       "int step=1) -> Tensor",
       sized_by_data},
  };
}

}  // namespace frit::ir
