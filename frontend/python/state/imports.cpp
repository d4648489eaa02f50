#include "frontend/python/state/imports.h"

#include <algorithm>
#include <cstring>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/python/foreign.h"
#include "ir/base/fail.h"
#include "runtime/eager/elements.h"

namespace frit::python {
namespace {

using runtime::Array;

/// On the CPU, with no gaps.
Array packed(const Tensor& tensor) {
  Array array = frontend::moved_to({}, frontend::array_of(tensor));
  if (!tensor.device().is_gpu() && tensor.is_contiguous()) {
    return array;
  }
  Array copy = runtime::eager::allocate_contiguous(array.dtype, array.sizes);
  runtime::eager::copy_elements(copy, array);
  return copy;
}

bool is_same_view(const Array& left, const Array& right) {
  return left.data == right.data && left.dtype == right.dtype && left.sizes == right.sizes &&
         left.strides == right.strides && left.read_only == right.read_only;
}

bool is_static(const frontend::TensorPattern& pattern) {
  const auto has_symbol = [](const frontend::Slot& slot) { return slot.symbol.has_value(); };
  return std::ranges::none_of(pattern.sizes, has_symbol) &&
         std::ranges::none_of(pattern.strides, has_symbol);
}

}  // namespace

Tensor real_tensor(nb::handle object) {
  std::optional<Imported> imported = import_real_tensor(object, Gradients::ignore);
  if (!imported) {
    fail(Error::Kind::argument, "expected a tensor, got {}", nb::inst_name(object).c_str());
  }
  return std::move(imported->tensor);
}

bool have_same_elements(nb::handle left, nb::handle right) {
  const Array first = packed(real_tensor(left));
  const Array second = packed(real_tensor(right));
  if (first.dtype != second.dtype || first.sizes != second.sizes) {
    return false;
  }
  const std::size_t bytes = first.numel() * size_of(first.dtype);
  return bytes == 0 || std::memcmp(first.data, second.data, bytes) == 0;
}

BorrowedArrays::BorrowedArrays(const frontend::Variant& variant)
    : variant_(&variant), slots_(variant.signature.tensors.size()) {
  std::vector<bool> is_kept = variant.may_freeze;
  for (const ir::Returned& result : variant.program().boundary.results) {
    if (result.base == ir::Returned::Base::input) {
      is_kept.at(result.index) = true;
    }
  }
  for (std::size_t input = 0; input < variant.sources.size(); ++input) {
    const frontend::InputSource& source = variant.sources[input];
    if (source.kind == frontend::InputSource::Kind::tensor_argument) {
      slots_[source.argument].may_borrow = !is_kept[input] && !variant.device.is_gpu();
      slots_[source.argument].is_static = is_static(variant.signature.tensors[source.argument]);
    }
  }
}

bool BorrowedArrays::Slot::has_lent(const Tensor& given) const {
  return state != nullptr && detail::Access::state(given).get() == state;
}

bool BorrowedArrays::lend(nb::handle object, detail::Leaves& arguments) {
  Slot& slot = slots_[arguments.tensors.size()];
  if (!slot.may_borrow) {
    return false;
  }
  // The guards have checked that the object is of the same class as when the slot was filled.
  if (!slot.tensor.defined() || !has_layout(object, slot.layout)) {
    slot = {.may_borrow = true, .is_static = slot.is_static};
    std::optional<Array> array = is_ndarray(object) ? borrow_ndarray(object) : std::nullopt;
    if (!array) {
      return false;
    }
    slot.tensor = frontend::make_tensor(*std::move(array));
    slot.state = &frontend::state_of(slot.tensor);
    slot.layout = ndarray_layout(object);
  }
  detail::Access::state(arguments.tensors.emplace_back()).swap(detail::Access::state(slot.tensor));
  return true;
}

void BorrowedArrays::take_back(detail::Leaves& arguments) {
  for (std::size_t position = 0; position < arguments.tensors.size(); ++position) {
    Tensor& given = arguments.tensors[position];
    if (Slot& slot = slots_[position]; slot.has_lent(given)) {
      detail::Access::state(given).swap(detail::Access::state(slot.tensor));
    }
  }
}

bool BorrowedArrays::are_accepted(const detail::Leaves& arguments, frontend::Symbols& symbols,
                                  std::string* reason) {
  const frontend::Signature& signature = variant_->signature;
  for (std::size_t position = signature.own_tensors(); position < slots_.size(); ++position) {
    Slot& slot = slots_[position];
    const bool is_lent = slot.has_lent(arguments.tensors[position]);
    if (is_lent && slot.has_matched) {
      continue;
    }
    if (!signature.match_tensor(arguments, position, symbols, reason)) {
      return false;
    }
    slot.has_matched |= is_lent && slot.is_static;
  }
  for (std::size_t position = signature.own_scalars(); position < signature.scalars.size();
       ++position) {
    if (!signature.match_scalar(arguments, position, symbols, reason)) {
      return false;
    }
  }
  return variant_->guards_hold(arguments, symbols, reason);
}

Tensor StateImports::import(nb::handle object) {
  Tensor tensor = real_tensor(object);
  if (!is_frozen_ || !is_owned_by(frontend::array_of(tensor), object)) {
    return tensor;
  }
  const auto known = frozen_.find(object.ptr());
  if (known != frozen_.end() &&
      is_same_view(frontend::array_of(known->second), frontend::array_of(tensor))) {
    return known->second;
  }
  // Declared first, since releasing an object may run code that calls the function.
  std::vector<Tensor> dropped;
  std::erase_if(frozen_, [&](const auto& entry) {
    const bool is_unused = Py_REFCNT(entry.first) == 1 || entry.first == object.ptr();
    if (is_unused) {
      dropped.push_back(entry.second);
    }
    return is_unused;
  });
  frozen_.emplace(object.ptr(), tensor);
  return tensor;
}

bool StateImports::add(nb::handle object, BorrowedArrays* borrowed, detail::Leaves& arguments) {
  try {
    if (borrowed == nullptr || !borrowed->lend(object, arguments)) {
      arguments.tensors.push_back(import(object));
    }
    return true;
  } catch (const Error&) {
    // The next trace reports it, with the name of the state, if the function uses it.
    return false;
  }
}

}  // namespace frit::python
