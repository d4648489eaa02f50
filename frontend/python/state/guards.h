#pragma once

// The guards on the Python state that one trace read. `frit/_state/guards.py` records them, and
// this checks them on every call. All of it needs the GIL.

#include <frit/detail/leaves.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frontend/python/state/imports.h"

namespace frit::python {

/// The values that a call has reached. The first are its roots: the function, its args, its kwargs,
/// and each object among those. A null value stands for an attribute or item that is absent.
using Registers = detail::SmallVector<nb::object, 16>;

/// A list of steps, each of which fetches a value from one that was reached before, and checks it.
/// Tensors and numbers are not compared, but are appended to the call's arguments.
class Guards {
 public:
  explicit Guards(nb::object recorded);

  /// Takes registers that hold the roots. If a check fails, gives a string that says why.
  std::optional<nb::handle> check(Registers& registers, detail::Leaves& arguments,
                                  StateImports& imports, BorrowedArrays* borrowed) const;
  /// `check` gives the values that the trace drew. This makes the call's own draws in their place.
  void draw(const Registers& registers, detail::Leaves& arguments) const;

  [[nodiscard]] bool has_draws() const { return !draws_.empty(); }
  /// Owns every object that the steps refer to.
  [[nodiscard]] nb::handle recorded() const { return recorded_; }

 private:
  enum class Fetch : std::uint8_t {
    itself,
    constant,
    item,
    index,
    attribute,
    attributes,
    cell,
    contents,
    call
  };
  enum class Check : std::uint8_t {
    none,
    absent,
    is,
    equal,
    same,
    type,
    length,
    code,
    tensor,
    integer,
    real,
    numpy_scalar,
    elements
  };
  struct Step {
    Fetch fetch;
    Check check;
    std::uint32_t source;
    /// Whether the value takes the next register, for something later to use.
    bool is_kept;
    /// The key, if it is an index. For an item, where it stood in its dict when it was traced.
    Py_ssize_t position;
    PyObject* key;
    PyObject* expected;
  };
  struct Draw {
    std::uint32_t source;
    nb::handle make;
    /// Among the arguments' tensors, or their scalars. Neither if the draw gives nothing.
    std::optional<std::size_t> tensor;
    std::optional<std::size_t> scalar;
  };

  static nb::object fetch(const Step& step, PyObject* source);
  static bool holds(const Step& step, PyObject* value, const Registers& registers,
                    detail::Leaves& arguments, StateImports& imports, BorrowedArrays* borrowed);
  [[nodiscard]] bool are_distinct(const Registers& registers) const;

  nb::object recorded_;
  std::vector<Step> steps_;
  std::size_t register_count_;
  /// The registers of objects that the trace took for different ones.
  std::vector<std::uint32_t> distinct_;
  std::vector<Draw> draws_;
};

/// Whether two constants have one type and one value. Floats are compared by their bits.
bool is_same_constant(nb::handle left, nb::handle right);

}  // namespace frit::python
