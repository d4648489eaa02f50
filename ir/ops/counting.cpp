// Ops that list or count elements. The caller gives the size that would otherwise depend on values.

#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/ops/call.h"
#include "ir/ops/indexing.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

TensorType nonzero_static(const TensorType& input, const SymInt& size) {
  return TensorType::contiguous(DType::i64, {size, input.rank()});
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

std::vector<OpRow> counting_rows() {
  return {
      {"nonzero_static(Tensor input, *, int size, int fill_value=-1) -> Tensor",
       rule<nonzero_static>},
      {"repeat_interleave(Tensor repeats, *, int output_size) -> Tensor",
       rule<repeat_interleave>,
       {.may_raise = true}},
      {"histc(Tensor input, int bins=100, float min=0, float max=0) -> Tensor",
       rule<histc>,
       {.may_raise = true}},
      {"bincount(Tensor input, Tensor? weights=None, *, int length) -> Tensor",
       rule<bincount>,
       {.may_raise = true}},
  };
}

}  // namespace frit::ir
