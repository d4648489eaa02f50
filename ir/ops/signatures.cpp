#include "ir/ops/signatures.h"

#include <algorithm>

namespace frit::ir {

std::string example_type(const TensorType& type) {
  TensorType shown = TensorType::contiguous(type.dtype, type.sizes);
  std::ranges::transform(shown.sizes, shown.sizes.begin(), example_of);
  return to_string(shown);
}

void check_same_types(std::span<const TensorType> left, std::string_view in_left,
                      std::span<const TensorType> right, std::string_view in_right,
                      std::string_view what) {
  if (left.size() != right.size()) {
    fail(Error::Kind::argument, "the number of {}s is {} {}, but {} {}", what, left.size(), in_left,
         right.size(), in_right);
  }
  for (std::size_t index = 0; index < left.size(); ++index) {
    const bool is_same_dtype = left[index].dtype == right[index].dtype;
    if (!is_same_dtype || !std::ranges::equal(left[index].sizes, right[index].sizes, guard_equal)) {
      fail(is_same_dtype ? Error::Kind::shape : Error::Kind::dtype, "{} {} is {} {}, but {} {}",
           what, index, example_type(left[index]), in_left, example_type(right[index]), in_right);
    }
  }
}

void check_inputs(const Subgraph& graph, std::span<const TensorType> given) {
  check_same_types(graph.input_types(), "in the graph", given, "in the call", "input");
}

TensorType slice_of(const TensorType& stack, const SymInt& count, std::string_view what) {
  if (stack.rank() == 0 || !guard_equal(stack.sizes.front(), count)) {
    fail(Error::Kind::shape, "{} must have {} as its first size, got {}", what, example_of(count),
         example_type(stack));
  }
  return TensorType::contiguous(stack.dtype, Shape(stack.sizes.begin() + 1, stack.sizes.end()));
}

TensorType stack_of(const TensorType& slice, const SymInt& count) {
  TensorType stack = TensorType::contiguous(slice.dtype, joined({count}, slice.sizes));
  stack.names = slice.names.empty() ? Names() : joined({""}, slice.names);
  return stack;
}

Types as_new_tensors(Types types) {
  for (TensorType& type : types) {
    Names names = std::move(type.names);
    type = TensorType::contiguous(type.dtype, type.sizes);
    type.names = std::move(names);
  }
  return types;
}

Types as_results(Types types) {
  if (types.empty()) {
    fail(Error::Kind::argument, "there must be at least one result");
  }
  return as_new_tensors(std::move(types));
}

Names names_as_inferred(const Call<TensorType>& /*call*/, const TensorType& result) {
  return result.names;
}

}  // namespace frit::ir
