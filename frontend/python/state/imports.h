#pragma once

// How the tensors among a function's state come into frit. All of it needs the GIL.

#include <frit/detail/leaves.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/compile/variant.h"
#include "frontend/python/foreign.h"
#include "frontend/python/values.h"

namespace frit::python {

/// Raises unless the object is a real tensor of a dtype that frit has.
Tensor real_tensor(nb::handle object);

/// Whether two real tensors have the same dtype, sizes and bits.
bool have_same_elements(nb::handle left, nb::handle right);

/// Caches the tensor of each NumPy array in a variant's state, for as long as the array keeps its
/// address and layout. The tensors do not own their memory, so they keep no array alive between
/// calls. The caller must hold the arrays for as long as it uses them.
class BorrowedArrays {
 public:
  /// Only the state that no result is a view of, and that is not frozen, is borrowed. The variant
  /// must outlive this.
  explicit BorrowedArrays(const frontend::Variant& variant);

  /// Moves the tensor to the end of the arguments, which spares two atomic operations. False if the
  /// object must be imported instead.
  bool lend(nb::handle object, detail::Leaves& arguments);
  /// Moves the tensors back. One that is not taken back is made anew by the next call.
  void take_back(detail::Leaves& arguments);
  /// As `Variant::accepts`, once the call's own arguments have matched. It skips each lent tensor
  /// that has matched before.
  bool are_accepted(const detail::Leaves& arguments, frontend::Symbols& symbols,
                    std::string* reason);

 private:
  struct Slot {
    /// Undefined while it is lent.
    Tensor tensor = {};
    /// Identifies the tensor while it is lent.
    const detail::TensorState* state = nullptr;
    bool may_borrow = false;
    /// Whether matching the tensor binds no symbol, and so need not be repeated.
    bool is_static = false;
    bool has_matched = false;
    NdarrayLayout layout = {};

    [[nodiscard]] bool has_lent(const Tensor& given) const;
  };

  const frontend::Variant* variant_;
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
