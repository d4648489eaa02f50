#include "frontend/python/trees.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/python/foreign.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

enum class Tag : std::uint8_t {
  /// Its Library follows.
  tensor,
  /// A tensor of rank 0 that is one of NumPy's scalars.
  numpy_scalar,
  scalar,
  /// A number that is one of NumPy's scalars. The character of its dtype follows.
  typed_scalar,
  none,
  yes,
  no,
  text,
  tuple,
  list,
  dict,
  node,
  object
};

using Length = std::uint32_t;

bool is_torch_subclass(nb::handle tensor) {
  const std::string_view name = Py_TYPE(tensor.ptr())->tp_name;
  return name != "Tensor" && name != "Parameter";
}

/// Turns a container that holds itself into a RecursionError.
class Descent {
 public:
  Descent() {
    if (Py_EnterRecursiveCall(" in the arguments or results of a compiled function") != 0) {
      throw nb::python_error();
    }
  }
  ~Descent() { Py_LeaveRecursiveCall(); }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
};

bool has_text_keys(nb::handle dict) {
  for (const auto [key, item] : nb::borrow<nb::dict>(dict)) {
    if (!PyUnicode_CheckExact(key.ptr())) {
      return false;
    }
  }
  return true;
}

/// Whether `frit._tracing.trees` splits such an argument.
bool is_container(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyDict_Check(object)) {
    return nb::cast<bool>(package().tracing.attr("is_plain_mapping")(value));
  }
  static PyObject* const fields = PyUnicode_InternFromString("__dataclass_fields__");
  return PyTuple_Check(object) || PySlice_Check(object) ||
         (!PyType_Check(object) && class_attribute(value, fields) != nullptr);
}

bool is_ndarray_subclass(nb::handle value) {
  return PyType_HasFeature(Py_TYPE(value.ptr()), Py_TPFLAGS_HEAPTYPE) != 0 && is_ndarray(value);
}

void write(Tag tag, detail::Leaves& leaves) {
  leaves.structure.push_back(static_cast<char>(tag));
}

template <class Plain>
Plain take(std::string_view& structure) {
  Plain value{};
  structure.copy(reinterpret_cast<char*>(&value), sizeof(value));
  structure.remove_prefix(sizeof(value));
  return value;
}

std::vector<std::string> spell_items(std::string_view& structure) {
  std::vector<std::string> items(take<Length>(structure));
  std::ranges::generate(items, [&] { return spell_next(structure); });
  return items;
}

}  // namespace

void Tree::add(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    write(PyTuple_CheckExact(object) ? Tag::tuple : Tag::list, leaves);
    add_items(value);
  } else if (value.is_none()) {
    write(Tag::none, leaves);
  } else if (PyBool_Check(object)) {
    write(object == Py_True ? Tag::yes : Tag::no, leaves);
  } else if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) {
    write(Tag::scalar, leaves);
    leaves.scalars.push_back(import_scalar(value).value_or(0));
  } else if (PyUnicode_CheckExact(object)) {
    add_text(value);
  } else if (PyDict_CheckExact(object) && has_text_keys(value)) {
    add_dict(value);
  } else if (std::optional<Imported> imported = import_tensor(value, gradients)) {
    // Under torch.compile, which ignores gradients here, Dynamo has applied a subclass's rules.
    const bool is_torch = imported->library == Library::torch && gradients == Gradients::refuse;
    if (role == Role::arguments &&
        (is_torch ? is_torch_subclass(value) : is_ndarray_subclass(value))) {
      package().tracing.attr("refuse_subclass")(value);
    }
    if (role != Role::arguments && is_scalar_stand_in(value)) {
      write(Tag::numpy_scalar, leaves);
    } else {
      write(Tag::tensor, leaves);
      // A result that is frit's own takes the library of the arguments.
      const bool is_open = role == Role::results && imported->library == Library::frit;
      detail::flatten(is_open ? Library::none : imported->library, leaves);
    }
    leaves.tensors.push_back(std::move(imported->tensor));
    library = std::max(library, imported->library);
  } else {
    add_other(value);
  }
}

void Tree::add_items(nb::handle items) {
  const Descent descent;
  // Adding an item may run Python code, which could change a list.
  const nb::tuple fixed(items);
  detail::flatten(static_cast<Length>(fixed.size()), leaves);
  leaves.tensors.reserve(leaves.tensors.empty() ? fixed.size() : 0);
  for (const nb::handle item : fixed) {
    add(item);
  }
}

void Tree::add_text(nb::handle text) {
  Py_ssize_t size = 0;
  const char* const characters = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (characters == nullptr) {
    throw nb::python_error();
  }
  write(Tag::text, leaves);
  detail::flatten(size, leaves);
  leaves.structure.append(characters, size);
}

void Tree::add_dict(nb::handle dict) {
  write(Tag::dict, leaves);
  add_items(nb::borrow<nb::dict>(dict).keys());
  add_items(nb::borrow<nb::dict>(dict).values());
}

void Tree::add_other(nb::handle value) {
  // An enum may be an int too, but must stay an enum.
  const bool is_huge = is_numpy_integer(value) && nb::int_(value) > nb::int_(INT64_MAX);
  const std::optional<Scalar> scalar = is_huge ? std::nullopt : import_scalar(value);
  if (scalar && !PyLong_Check(value.ptr())) {
    const bool is_typed = is_numpy_float(value) || is_numpy_integer(value);
    write(is_typed ? Tag::typed_scalar : Tag::scalar, leaves);
    if (is_typed) {
      leaves.structure += nb::str(value.attr("dtype").attr("char")).c_str();
    }
    leaves.scalars.push_back(*scalar);
    return;
  }
  if (role == Role::arguments && !is_container(value)) {
    write(Tag::object, leaves);
    objects.push_back(nb::borrow(value));
    return;
  }
  const nb::object split = package().split_node(value);
  write(Tag::node, leaves);
  nodes.emplace_back(split[0]);
  add_items(split[1]);
}

TreeReader::TreeReader(const detail::Leaves& leaves, std::span<const nb::object> nodes,
                       Library library, std::span<const nb::object> objects)
    : tensors_(leaves.tensors),
      library_(library),
      scalars_(leaves.scalars),
      nodes_(nodes),
      objects_(objects),
      structure_(leaves.structure) {}

nb::object TreeReader::next() {
  const auto take_first = [](auto& items) {
    return std::exchange(items, items.subspan(1)).front();
  };
  switch (take<Tag>(structure_)) {
    case Tag::tensor:
      return next_tensor(take<Library>(structure_));
    case Tag::numpy_scalar:
      return library_ == Library::outline ? next_tensor(Library::frit)
                                          : next_tensor(Library::numpy)[nb::tuple()];
    case Tag::scalar:
      return export_scalar(take_first(scalars_));
    case Tag::typed_scalar: {
      const char code = take<char>(structure_);
      const nb::object number = export_scalar(take_first(scalars_));
      return library_ == Library::outline
                 ? number
                 : package().tracing.attr("typed_number")(number, nb::str(&code, 1));
    }
    case Tag::none:
      return nb::none();
    case Tag::yes:
      return nb::bool_(true);
    case Tag::no:
      return nb::bool_(false);
    case Tag::text: {
      const auto size = take<Py_ssize_t>(structure_);
      const std::string_view text = structure_.substr(0, size);
      structure_.remove_prefix(size);
      return nb::str(text.data(), text.size());
    }
    case Tag::tuple:
      return nb::tuple(next_items());
    case Tag::list:
      return next_items();
    case Tag::dict: {
      const nb::list keys = next_items();
      const nb::list values = next_items();
      nb::dict dict;
      for (std::size_t index = 0; index < keys.size(); ++index) {
        dict[nb::object(keys[index])] = values[index];
      }
      return dict;
    }
    case Tag::object:
      return take_first(objects_);
    case Tag::node: {
      const nb::object node = take_first(nodes_);
      return node.attr("join")(next_items());
    }
  }
  fail(Error::Kind::internal, "internal error: a structure holds an unknown tag");
}

nb::object TreeReader::next_tensor(Library library) {
  const std::size_t position = next_tensor_++;
  library = library == Library::none || library_ == Library::outline ? library_ : library;
  if (library != Library::torch || BodyScope::current() != nullptr) {
    return export_tensor(tensors_[position], library);
  }
  if (torch_tensors_.empty()) {
    torch_tensors_ = export_tensors(tensors_, library);
  }
  return std::move(torch_tensors_[position]);
}

nb::list TreeReader::next_items() {
  nb::list items;
  for (auto count = take<Length>(structure_); count > 0; --count) {
    items.append(next());
  }
  return items;
}

std::string spell_next(std::string_view& structure) {
  switch (take<Tag>(structure)) {
    case Tag::tensor:
      take<Library>(structure);
      return "tensor";
    case Tag::typed_scalar:
      return fmt::format("NumPy scalar of type '{}'", take<char>(structure));
    case Tag::numpy_scalar:
    case Tag::scalar:
      return "number";
    case Tag::none:
      return "None";
    case Tag::yes:
      return "True";
    case Tag::no:
      return "False";
    case Tag::text: {
      const auto size = take<Py_ssize_t>(structure);
      return fmt::format("'{}'", std::exchange(structure, structure.substr(size)).substr(0, size));
    }
    case Tag::tuple:
      return fmt::format("({})", fmt::join(spell_items(structure), ", "));
    case Tag::list:
      return fmt::format("[{}]", fmt::join(spell_items(structure), ", "));
    case Tag::dict: {
      std::vector<std::string> entries = spell_items(structure);
      const std::vector<std::string> values = spell_items(structure);
      for (std::size_t index = 0; index < entries.size(); ++index) {
        entries[index] += ": " + values[index];
      }
      return fmt::format("{{{}}}", fmt::join(entries, ", "));
    }
    case Tag::object:
      return "object";
    case Tag::node:
      return fmt::format("container({})", fmt::join(spell_items(structure), ", "));
  }
  fail(Error::Kind::internal, "internal error: a structure holds an unknown tag");
}

}  // namespace frit::python
