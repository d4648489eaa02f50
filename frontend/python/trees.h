#pragma once

// Nested Python values to and from the leaves that a compiled function works on.

#include <frit/detail/leaves.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/python/values.h"

namespace frit::python {

/// Tuples, lists, dicts with string keys and plain values are spelled out in `leaves.structure`.
/// Other containers are split in Python, into a node and the children from which it builds the
/// value. Any other argument is an object, which is state.
struct Tree {
  /// A result that is a frit tensor takes the library of the arguments. An assigned one does not.
  enum class Role : std::uint8_t { arguments, results, assigned };

  Role role = Role::arguments;
  Gradients gradients = Gradients::refuse;
  detail::Leaves leaves = {};
  std::vector<nb::object> nodes = {};
  std::vector<nb::object> objects = {};
  Library library = Library::none;

  void add(nb::handle value);

 private:
  void add_items(nb::handle items);
  void add_text(nb::handle text);
  void add_dict(nb::handle dict);
  void add_other(nb::handle value);
};

/// Puts together, in order, the values that were added to a tree.
class TreeReader {
 public:
  TreeReader(const detail::Leaves& leaves, std::span<const nb::object> nodes, Library library,
             std::span<const nb::object> objects = {});

  nb::object next();

 private:
  nb::object next_tensor(Library library);
  nb::list next_items();

  std::span<const Tensor> tensors_;
  /// The library of the tensors for which the structure names none.
  Library library_;
  std::vector<nb::object> torch_tensors_;
  std::size_t next_tensor_ = 0;
  std::span<const Scalar> scalars_;
  std::span<const nb::object> nodes_;
  std::span<const nb::object> objects_;
  std::string_view structure_;
};

/// Takes one value off the front of a structure, and spells it: "(tensor, [number], 'mean')".
std::string spell_next(std::string_view& structure);

}  // namespace frit::python
