#pragma once

// How the tensors among a function's state come into frit. All of it needs the GIL.

#include <frit/detail/leaves.h>

#include <unordered_map>

#include "frontend/python/values.h"

namespace frit::python {

/// Raises unless the object is a real tensor of a dtype that frit has.
Tensor real_tensor(nb::handle object);

/// Whether two real tensors have the same dtype, sizes and bits.
bool have_same_elements(nb::handle left, nb::handle right);

/// Imports the state of one compiled function.
class StateImports {
 public:
  /// Frozen values are found by the identity of their tensors, so those must be imported only once.
  explicit StateImports(bool is_frozen) : is_frozen_(is_frozen) {}

  Tensor import(nb::handle object);
  /// Appends the tensor to the arguments. False if frit cannot take it.
  bool add(nb::handle object, detail::Leaves& arguments);
  void clear() { frozen_.clear(); }

 private:
  bool is_frozen_;
  /// Each tensor keeps its object alive.
  std::unordered_map<PyObject*, Tensor> frozen_;
};

}  // namespace frit::python
