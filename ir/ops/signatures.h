#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/ops/call.h"

// What the rules of the primitives that hold graphs have in common.
namespace frit::ir {

using Types = std::vector<TensorType>;

template <class Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// With example values for symbolic sizes, so that a trace and eager give the same words.
std::string example_type(const TensorType& type);

/// Raises unless the lists agree in their dtypes and sizes. `what` names an item of either.
void check_same_types(std::span<const TensorType> left, std::string_view in_left,
                      std::span<const TensorType> right, std::string_view in_right,
                      std::string_view what);
void check_inputs(const Subgraph& graph, std::span<const TensorType> given);

/// The type of `stack[i]`. Raises, calling the stack `what`, unless its first size is `count`.
TensorType slice_of(const TensorType& stack, const SymInt& count, std::string_view what);
TensorType stack_of(const TensorType& slice, const SymInt& count);
/// Contiguous, with their names.
Types as_new_tensors(Types types);
/// The same, but raises if there are none.
Types as_results(Types types);

Names names_as_inferred(const Call<TensorType>& call, const TensorType& result);

}  // namespace frit::ir
