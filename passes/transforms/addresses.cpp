#include "passes/transforms/addresses.h"

namespace frit::passes {

Extent extent_of(const ir::Shape& sizes, const ir::Shape& strides) {
  if (ir::is_dense({DType::f32, sizes, strides})) {
    return {ir::product(sizes), 0};
  }
  Extent extent{1, 0};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const ir::SymInt reach = strides[axis] * ir::max(sizes[axis] - 1, 0);
    const bool falls = ir::guard_less(strides[axis], 0);
    extent.length = falls ? extent.length - reach : extent.length + reach;
    extent.origin = falls ? extent.origin - reach : extent.origin;
  }
  return extent;
}

Value addresses(Builder& builder, const ir::Shape& sizes, const ir::Shape& strides,
                const ir::SymInt& offset) {
  Value total = builder.full(sizes, offset, DType::i64);
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    total = total + builder.iota(sizes, axis) * strides[axis];
  }
  return total;
}

}  // namespace frit::passes
