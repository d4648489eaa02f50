#pragma once

// How the tensors among a function's state come into frit. All of it needs the GIL.

#include <frit/detail/leaves.h>

#include <unordered_map>
#include <vector>

#include "frontend/compile/variant.h"
#include "frontend/python/values.h"

namespace frit::python {

/// Raises unless the object is a real tensor of a dtype that frit has.
Tensor real_tensor(nb::handle object);

/// Whether two real tensors have the same dtype, sizes and bits.
bool have_same_elements(nb::handle left, nb::handle right);

/// Saves a variant's calls the import of each NumPy array that is where it was the last time. The
/// tensors that it gives do not own their memory, so they keep no array alive between calls. The
/// caller must hold the arrays for as long as it uses them.
class BorrowedArrays {
 public:
  /// Only the state that no result is a view of, and that is not frozen, is borrowed.
  explicit BorrowedArrays(const frontend::Variant& variant);

  /// Appends the tensor to the arguments. False if the object must be imported instead.
  bool add(nb::handle object, detail::Leaves& arguments);

 private:
  struct Slot {
    bool may_borrow = false;
    Tensor tensor = {};
    const runtime::Array* array = nullptr;
  };
  /// By position among the call's tensors.
  std::vector<Slot> slots_;
};

/// Imports the state of one compiled function.
class StateImports {
 public:
  /// Frozen values are found by the identity of their tensors, so those must be imported only once.
  explicit StateImports(bool is_frozen) : is_frozen_(is_frozen) {}

  Tensor import(nb::handle object);
  /// Appends the tensor to the arguments. False if frit cannot take it. `borrowed` may be null.
  bool add(nb::handle object, BorrowedArrays* borrowed, detail::Leaves& arguments);
  void clear() { frozen_.clear(); }

 private:
  bool is_frozen_;
  /// Each tensor keeps its object alive.
  std::unordered_map<PyObject*, Tensor> frozen_;
};

}  // namespace frit::python
