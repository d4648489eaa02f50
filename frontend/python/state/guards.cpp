#include "frontend/python/state/guards.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "frontend/python/foreign.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

/// In the order of their enums.
constexpr std::array<std::string_view, 9> fetch_names = {
    "itself", "constant", "item", "index", "attribute", "attributes", "cell", "contents", "call"};
constexpr std::array<std::string_view, 13> check_names = {
    "none", "absent", "is",      "equal", "same",         "type",    "length",
    "code", "tensor", "integer", "real",  "numpy_scalar", "elements"};

template <class Kind>
Kind kind_named(const auto& names, nb::handle name) {
  const auto found = std::ranges::find(names, nb::str(name).c_str());
  ensure(found != names.end(), "a guard is of a known kind");
  return static_cast<Kind>(found - names.begin());
}

bool have_same_bits(double left, double right) {
  return std::bit_cast<std::uint64_t>(left) == std::bit_cast<std::uint64_t>(right);
}

bool has_type(PyObject* value, PyObject* type) {
  return reinterpret_cast<PyObject*>(Py_TYPE(value)) == type;
}

/// Most dicts keep their order, and looking where the key was last is faster than hashing it.
PyObject* item_of(PyObject* dict, PyObject* key, Py_ssize_t position) {
  PyObject* found_key = nullptr;
  PyObject* value = nullptr;
  if (position >= 0 && PyDict_Next(dict, &position, &found_key, &value) != 0 && found_key == key) {
    return value;
  }
  value = PyDict_GetItemWithError(dict, key);
  if (value == nullptr && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return value;
}

PyObject* element_of(PyObject* sequence, Py_ssize_t index) {
  const Py_ssize_t length = PySequence_Fast_GET_SIZE(sequence);
  index += index < 0 ? length : 0;
  return index >= 0 && index < length ? PySequence_Fast_GET_ITEM(sequence, index) : nullptr;
}

/// `expected` holds the code, the globals, and whether there are defaults and keyword defaults.
bool has_code(PyObject* function, PyObject* expected) {
  const auto is_set = [expected](Py_ssize_t at) {
    return PyTuple_GET_ITEM(expected, at) == Py_True;
  };
  return PyFunction_Check(function) &&
         PyFunction_GET_CODE(function) == PyTuple_GET_ITEM(expected, 0) &&
         PyFunction_GET_GLOBALS(function) == PyTuple_GET_ITEM(expected, 1) &&
         (PyFunction_GET_DEFAULTS(function) != nullptr) == is_set(2) &&
         (PyFunction_GET_KW_DEFAULTS(function) != nullptr) == is_set(3);
}

/// A subclass's own `__len__` is not asked.
Py_ssize_t length_of(PyObject* container) {
  if (PyDict_Check(container)) {
    return PyDict_GET_SIZE(container);
  }
  return PySequence_Fast_GET_SIZE(container);
}

bool add_integer(PyObject* value, detail::Leaves& arguments) {
  int overflow = 0;
  if (PyLong_CheckExact(value)) {
    arguments.scalars.emplace_back(PyLong_AsLongLongAndOverflow(value, &overflow));
  }
  return PyLong_CheckExact(value) && overflow == 0;
}

}  // namespace

bool is_same_constant(nb::handle left, nb::handle right) {
  if (left.is(right) || !left.type().is(right.type())) {
    return left.is(right);
  }
  if (PyFloat_Check(left.ptr())) {
    return have_same_bits(PyFloat_AS_DOUBLE(left.ptr()), PyFloat_AS_DOUBLE(right.ptr()));
  }
  const std::string_view type_name = Py_TYPE(left.ptr())->tp_name;
  if (PyComplex_Check(left.ptr()) || type_name == "numpy.complex64") {
    const Py_complex first = PyComplex_AsCComplex(left.ptr());
    const Py_complex second = PyComplex_AsCComplex(right.ptr());
    return have_same_bits(first.real, second.real) && have_same_bits(first.imag, second.imag);
  }
  if (PyTuple_CheckExact(left.ptr())) {
    const auto items = [](nb::handle tuple) {
      return std::span(PySequence_Fast_ITEMS(tuple.ptr()), PyTuple_GET_SIZE(tuple.ptr()));
    };
    return std::ranges::equal(items(left), items(right), is_same_constant);
  }
  return left.equal(right);
}

Guards::Guards(nb::object recorded)
    : recorded_(std::move(recorded)),
      register_count_(nb::cast<std::size_t>(recorded_.attr("register_count"))),
      distinct_(nb::cast<std::vector<std::uint32_t>>(recorded_.attr("distinct"))) {
  for (const nb::handle step : recorded_.attr("steps")) {
    steps_.push_back({.fetch = kind_named<Fetch>(fetch_names, step.attr("fetch")),
                      .check = kind_named<Check>(check_names, step.attr("check")),
                      .source = nb::cast<std::uint32_t>(step.attr("source")),
                      .is_kept = nb::cast<bool>(step.attr("is_kept")),
                      .position = nb::cast<Py_ssize_t>(step.attr("position")),
                      .key = nb::object(step.attr("key")).ptr(),
                      .expected = nb::object(step.attr("expected")).ptr()});
  }
  for (const nb::handle draw : recorded_.attr("draws")) {
    draws_.push_back({nb::cast<std::uint32_t>(draw.attr("source")), nb::object(draw.attr("make")),
                      nb::cast<std::optional<std::size_t>>(draw.attr("tensor")),
                      nb::cast<std::optional<std::size_t>>(draw.attr("scalar"))});
  }
}

inline nb::object Guards::fetch(const Step& step, PyObject* source) {
  switch (step.fetch) {
    case Fetch::itself:
      return nb::borrow(source);
    case Fetch::constant:
      return nb::borrow(step.key);
    case Fetch::item:
      return nb::borrow(item_of(source, step.key, step.position));
    case Fetch::index:
      return nb::borrow(element_of(source, step.position));
    case Fetch::attribute:
      return nb::getattr(source, step.key, nb::handle());
    case Fetch::attributes:
      return PyType_Check(source) ? nb::borrow(reinterpret_cast<PyTypeObject*>(source)->tp_dict)
                                  : checked(PyObject_GenericGetDict(source, nullptr));
    case Fetch::cell:
      return nb::borrow(PyTuple_GET_ITEM(PyFunction_GET_CLOSURE(source), step.position));
    case Fetch::contents:
      return nb::borrow(PyCell_GET(source));
    case Fetch::call:
      return checked(PyObject_CallOneArg(step.key, source));
  }
  return {};
}

inline bool Guards::holds(const Step& step, PyObject* value, const Registers& registers,
                          detail::Leaves& arguments, StateImports& imports,
                          BorrowedArrays* borrowed) {
  if (value == nullptr) {
    return step.check == Check::absent;
  }
  switch (step.check) {
    case Check::none:
      return true;
    case Check::absent:
      return false;
    case Check::is:
      return value == step.expected;
    case Check::equal:
      return value == step.expected || is_same_constant(value, step.expected);
    case Check::same:
      return value == registers[PyLong_AsSize_t(step.expected)].ptr();
    case Check::type:
      return has_type(value, step.expected);
    case Check::length:
      return length_of(value) == PyLong_AsSsize_t(step.expected);
    case Check::code:
      return has_code(value, step.expected);
    case Check::tensor:
      return has_type(value, step.expected) && imports.add(value, borrowed, arguments);
    case Check::integer:
      return add_integer(value, arguments);
    case Check::real:
      if (PyFloat_CheckExact(value)) {
        arguments.scalars.emplace_back(PyFloat_AS_DOUBLE(value));
      }
      return PyFloat_CheckExact(value);
    case Check::numpy_scalar:
      if (has_type(value, step.expected)) {
        arguments.scalars.push_back(import_scalar(value).value_or(0));
      }
      return has_type(value, step.expected);
    case Check::elements:
      return have_same_elements(value, step.expected);
  }
  return false;
}

std::optional<nb::handle> Guards::check(Registers& registers, detail::Leaves& arguments,
                                        StateImports& imports, BorrowedArrays* borrowed) const {
  registers.reserve(register_count_);
  for (const Step& step : steps_) {
    nb::object value = fetch(step, registers[step.source].ptr());
    if (!holds(step, value.ptr(), registers, arguments, imports, borrowed)) {
      return nb::object(recorded_.attr("steps")[&step - steps_.data()].attr("reason"));
    }
    if (step.is_kept) {
      registers.push_back(std::move(value));
    }
  }
  if (distinct_.size() > 1 && !are_distinct(registers)) {
    return nb::object(recorded_.attr("ALIASING"));
  }
  return std::nullopt;
}

bool Guards::are_distinct(const Registers& registers) const {
  detail::SmallVector<PyObject*, 32> objects(distinct_.size());
  std::ranges::transform(distinct_, objects.begin(),
                         [&](std::uint32_t at) { return registers[at].ptr(); });
  std::ranges::sort(objects);
  return std::ranges::adjacent_find(objects) == objects.end();
}

void Guards::draw(const Registers& registers, detail::Leaves& arguments) const {
  for (const Draw& draw : draws_) {
    const nb::object value = draw.make(registers[draw.source]);
    if (draw.tensor) {
      arguments.tensors[*draw.tensor] = real_tensor(value);
    } else if (draw.scalar) {
      arguments.scalars[*draw.scalar] = nb::cast<double>(value);
    }
  }
}

}  // namespace frit::python
