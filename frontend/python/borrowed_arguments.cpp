#include "frontend/python/borrowed_arguments.h"

#include <algorithm>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/python/foreign.h"

namespace frit::python {
namespace {

bool is_plain_number(nb::handle item) {
  return PyLong_CheckExact(item.ptr()) || PyFloat_CheckExact(item.ptr());
}

}  // namespace

std::unique_ptr<BorrowedArguments> BorrowedArguments::like(const nb::tuple& items,
                                                           std::string structure) {
  auto made = std::make_unique<BorrowedArguments>();
  made->leaves_.structure = std::move(structure);
  for (const nb::handle item : items) {
    if (is_plain_number(item)) {
      made->arrays_.push_back(nullptr);
    } else if (is_torch_tensor(item)) {
      const auto state = std::make_shared<detail::TensorState>(runtime::Array());
      made->arrays_.push_back(&std::get<runtime::Array>(state->content));
      Tensor tensor;
      detail::Access::state(tensor) = state;
      made->leaves_.tensors.push_back(std::move(tensor));
    } else {
      return nullptr;
    }
  }
  return made;
}

bool BorrowedArguments::suit(const frontend::Variant& variant) {
  // A GPU reads its inputs later, and frozen values are looked up by the owners of their sources.
  // A guard on data may pass the call on to another variant.
  return !variant.device.is_gpu() && variant.frozen == nullptr && variant.bound_symbols.empty() &&
         std::ranges::count(variant.program().boundary.results, ir::Returned::Base::input,
                            &ir::Returned::base) == 0;
}

bool BorrowedArguments::fill(const nb::tuple& items) {
  if (items.size() != arrays_.size()) {
    return false;
  }
  leaves_.scalars.clear();
  auto next = arrays_.begin();
  for (const nb::handle item : items) {
    if (runtime::Array* const array = *next++) {
      if (!is_torch_tensor(item) || !borrow_torch_tensor(item, *array)) {
        return false;
      }
    } else if (is_plain_number(item)) {
      leaves_.scalars.push_back(import_scalar(item).value_or(0));
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace frit::python
