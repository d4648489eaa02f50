#pragma once

#include "passes/decompositions/value.h"

// prim.update names elements by their addresses. These turn addresses into indices.
namespace frit::passes {

/// The addresses that a tensor with some strides covers, with any gaps between its elements.
struct Extent {
  ir::SymInt length;
  /// The position of the first element among them, which is 0 unless a stride is negative.
  ir::SymInt origin;
};
Extent extent_of(const ir::Shape& sizes, const ir::Shape& strides);

/// `offset + strides * index` for each index below `sizes`, as i64.
Value addresses(Builder& builder, const ir::Shape& sizes, const ir::Shape& strides,
                const ir::SymInt& offset);

}  // namespace frit::passes
