#include "frontend/python/guards.h"

#include <algorithm>
#include <bit>

#include "ir/fail.h"

namespace frit::python {
namespace {

bool is_same_value(PyObject* left, PyObject* right) {
  if (left == right || left == nullptr || Py_TYPE(left) != Py_TYPE(right)) {
    return left == right;
  }
  if (PyFloat_CheckExact(left)) {
    return std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(left)) ==
           std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(right));
  }
  return (PyLong_CheckExact(left) || PyUnicode_CheckExact(left)) &&
         PyObject_RichCompareBool(left, right, Py_EQ) == 1;
}

/// A guard is (namespace, name, value), (cell, name, value) or (tensor, None, its layout key). An
/// unbound name has no value.
bool holds(nb::handle guard) {
  PyObject* const holder = PyTuple_GET_ITEM(guard.ptr(), 0);
  PyObject* current = nullptr;
  if (PyDict_Check(holder)) {
    current = PyDict_GetItem(holder, PyTuple_GET_ITEM(guard.ptr(), 1));
  } else if (PyCell_Check(holder)) {
    current = PyCell_GET(holder);
  } else {
    const auto key = nb::borrow<nb::bytes>(PyTuple_GET_ITEM(guard.ptr(), 2));
    return layout_key(holder) == std::string_view(key.c_str(), key.size());
  }
  return PyTuple_GET_SIZE(guard.ptr()) == 2
             ? current == nullptr
             : is_same_value(current, PyTuple_GET_ITEM(guard.ptr(), 2));
}

/// Whether only the trace still refers to the memory of this captured array or torch tensor.
bool is_temporary(nb::handle object) {
  // The scope holds one reference, and the tensor that wraps the memory another.
  return Py_REFCNT(object.ptr()) <= 2 &&
         nb::cast<bool>(nb::module_::import_("frit._guards").attr("is_sole_owner")(object));
}

/// An array that NumPy made during the trace is made once, not on each call. To write or return it
/// would carry one call's values into the next.
void refuse_escaping_temporaries(const BodyScope& scope, std::span<const Tensor> results) {
  frontend::Trace& trace = *frontend::Trace::current();
  std::vector<ir::ValueId> escaping;
  for (const Tensor& result : results) {
    escaping.push_back(trace.value_of(result));
  }
  const ir::Graph& graph = trace.graph();
  for (const ir::Node& node : graph.nodes()) {
    if (node.kind == ir::Node::Kind::call && node.call.op->traits.writes) {
      escaping.push_back(node.call.operands.front());
    }
  }
  for (ir::ValueId& value : escaping) {
    while (graph.node_of(value).is_view) {
      value = graph.node_of(value).call.operands.front();
    }
  }
  for (const auto& [identity, capture] : scope.captures) {
    if (is_temporary(capture.object) &&
        std::ranges::count(escaping, trace.value_of(capture.imported.tensor)) > 0) {
      fail(Error::Kind::trace,
           "the function makes a {} and then writes or returns it, so every call would share its "
           "memory; make it with frit.tensor or frit.zeros",
           nb::inst_name(capture.object).c_str());
    }
  }
}

}  // namespace

bool all_hold(nb::handle guards) {
  // Another thread's trace may add to the list while a guard is checked.
  for (Py_ssize_t index = 0; index < PyList_GET_SIZE(guards.ptr()); ++index) {
    if (!holds(PyList_GET_ITEM(guards.ptr(), index))) {
      return false;
    }
  }
  return true;
}

std::string describe_failure(nb::handle guards) {
  for (const nb::handle guard : nb::tuple(guards)) {
    if (holds(guard)) {
      continue;
    }
    if (guard[1].is_none()) {
      return "a captured tensor moved, or changed its layout";
    }
    return fmt::format("the {} '{}' changed",
                       nb::isinstance<nb::dict>(guard[0]) ? "global" : "closure variable",
                       nb::str(guard[1]).c_str());
  }
  return "something that the function captures changed";
}

void guard_captures(const BodyScope& scope, std::span<const Tensor> results, nb::handle snapshot) {
  refuse_escaping_temporaries(scope, results);
  if (!snapshot.is_valid()) {
    return;
  }
  const auto guard = [snapshot](nb::handle tensor) {
    const std::string key = layout_key(tensor);
    nb::borrow<nb::list>(snapshot).append(
        nb::make_tuple(tensor, nb::none(), nb::bytes(key.data(), key.size())));
  };
  for (const auto& [identity, capture] : scope.captures) {
    if (is_temporary(capture.object)) {
      continue;
    }
    guard(capture.object);
    // `weight.T` is taken once, and would not follow `weight.data = other`.
    if (const nb::object base = nb::getattr(capture.object, "_base", nb::none()); !base.is_none()) {
      guard(base);
    }
  }
}

}  // namespace frit::python
