#pragma once

#include <string_view>
#include <vector>

#include "ir/ops/call.h"

namespace frit::ir {

/// A sum of products in Einstein's notation. Each axis has a label, and the labels that the result
/// lacks are summed over.
struct Contraction {
  /// The labels of each operand's axes. One that repeats takes a diagonal.
  std::vector<Axes> operands;
  Axes result;
  /// The size of each label. An axis of size 1 may broadcast to it.
  Shape sizes;
};

/// For a call of `einsum`, `tensordot` or `linalg_multi_dot`. Raises if the operands do not fit.
Contraction contraction_of(const Call<TensorType>& call);

}  // namespace frit::ir
