// `x(i, j)` and `x[i]`, by the rules of PyTorch's indexing.

#include <frit/ops/indexing.h>
#include <frit/ops/reductions.h>
#include <frit/ops/views.h>

#include <algorithm>

#include "frontend/dispatch/dispatch.h"
#include "ir/base/fail.h"
#include "ir/ops/indexing/indexing.h"

namespace frit {
namespace {

using frontend::dispatch;

std::int64_t axes_taken(const Index& index) {
  if (const auto* tensor = std::get_if<Tensor>(&index.value())) {
    return ir::is_mask(tensor->dtype()) ? tensor->rank() : 1;
  }
  return std::holds_alternative<Size>(index.value()) || std::holds_alternative<Slice>(index.value())
             ? 1
             : 0;
}

/// Element i of an axis is element -1 - i of its reverse, whichever end i counts from.
std::optional<Operand> from_other_end(const std::optional<Operand>& bound) {
  if (!bound) {
    return bound;
  }
  return bound->is_tensor() ? Operand(dispatch("bitwise_not", bound->tensor()))
                            : Operand(-1 - bound->scalar().to_size());
}

Tensor sliced(const Tensor& input, const Dim& dim, const Slice& slice) {
  if (slice.step < 0) {
    return sliced(dispatch("reverse", input, dim), dim,
                  Slice(from_other_end(slice.start), from_other_end(slice.stop), -slice.step));
  }
  const auto is_tensor = [](const std::optional<Operand>& bound) {
    return bound && bound->is_tensor();
  };
  const bool reads_data = is_tensor(slice.start) || is_tensor(slice.stop);
  return dispatch(reads_data ? "slice.Tensor" : "slice", input, dim, slice.start, slice.stop,
                  slice.step);
}

}  // namespace

Index::Index(Tensor (*function)(const Tensor&, const Dims&, bool)) : value_(Slice()) {
  if (function != &all) {
    fail(Error::Kind::argument, "the only function that can be an index is frit::all");
  }
}

Tensor Tensor::operator[](const Index& index) const {
  return at({index});
}

Tensor Tensor::at(std::initializer_list<Index> indices) const {
  std::int64_t spare = rank();
  int ellipses = 0;
  for (const Index& index : indices) {
    spare -= axes_taken(index);
    ellipses += std::holds_alternative<Ellipsis>(index.value()) ? 1 : 0;
  }
  if (spare < 0 || ellipses > 1) {
    fail(Error::Kind::index, "got too many indices, or ellipses, for a tensor of rank {}", rank());
  }
  // Each view in turn. Assigning to one variable would look like the user's own assignment.
  std::vector<Tensor> views{*this};
  std::vector<Tensor> tensors;
  std::vector<std::int64_t> covered;
  std::int64_t axis = 0;
  for (const Index& index : indices) {
    const auto& value = index.value();
    if (const auto* position = std::get_if<Size>(&value)) {
      views.push_back(select(views.back(), axis, *position));
    } else if (const auto* slice = std::get_if<Slice>(&value)) {
      views.push_back(sliced(views.back(), axis++, *slice));
    } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
      tensors.push_back(*tensor);
      std::generate_n(std::back_inserter(covered), axes_taken(index), [&axis] { return axis++; });
    } else if (std::holds_alternative<NewAxis>(value)) {
      views.push_back(unsqueeze(views.back(), axis++));
    } else {
      axis += spare;
    }
  }
  if (!tensors.empty()) {
    return index(views.back(), tensors, covered);
  }
  return views.size() > 1 ? std::move(views.back()) : alias(*this);
}

}  // namespace frit
