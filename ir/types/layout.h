#pragma once

#include <optional>
#include <string>

#include "ir/types/tensor_type.h"

// Questions about strides, for the rules of views and for the pass that removes them.
namespace frit::ir {

/// A view whose axis k is axis order[k] of the input.
TensorType permuted(const TensorType& input, const Axes& order);
Axes inverse_permutation(const Axes& order);

/// A complex tensor as a real one, whose last axis holds the two parts. It has no names.
TensorType as_parts(const TensorType& input);

/// The strides under which `input` reads as `sizes` without a copy, if there are any. Both hold the
/// same number of elements. Records no guard unless layouts must be exact.
std::optional<Shape> view_strides(const TensorType& input, const Shape& sizes);

/// Whether each axis steps past all the elements of the finer axes, so that no two elements
/// coincide. Layouts that interleave their axes count as coinciding. The answer is guarded.
bool guard_distinct_elements(const TensorType& type);
/// True only if the forms show it.
bool known_distinct_elements(const TensorType& type);

/// The order that puts axis 1 innermost, if that is how this 4-D or 5-D tensor is laid out.
std::optional<Axes> channels_last_order(const TensorType& type);

/// Sizes or strides as they are in the example call, so that a trace raises in eager's words.
std::string example_text(Shape values);
std::string example_text(TensorType type);

/// Whether no size, stride or offset is symbolic.
bool has_constant_layout(const TensorType& type);

/// Makes every question about layouts record its answer as a guard, for as long as it lives.
class ExactLayouts {
 public:
  ExactLayouts();
  ~ExactLayouts();
  ExactLayouts(const ExactLayouts&) = delete;
  ExactLayouts& operator=(const ExactLayouts&) = delete;

 private:
  bool were_exact_ = false;
};

}  // namespace frit::ir
