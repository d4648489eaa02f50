#include "frontend/python/op_calls.h"

#include <frit/ops/factories.h>
#include <frit/ops/indexing.h>
#include <frit/ops/views.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "frontend/dispatch/dispatch.h"
#include "frontend/python/foreign.h"
#include "frontend/python/values.h"
#include "ir/ops/schema.h"
#include "ir/types/layout.h"

namespace frit::python {
namespace {

using Kind = ir::Parameter::Kind;

/// The value of an integer in [2^63, 2^64), which no Scalar holds.
std::optional<std::uint64_t> large_unsigned(nb::handle object) {
  if (!PyLong_Check(object.ptr())) {
    return is_numpy_integer(object) ? large_unsigned(object.attr("item")()) : std::nullopt;
  }
  std::int64_t with_sign = 0;
  std::uint64_t value = 0;
  const bool is_large = !nb::try_cast(object, with_sign) && nb::try_cast(object, value);
  return is_large ? std::optional(value) : std::nullopt;
}

/// One call of an op, given its arguments in the order of its schema.
class OpCall {
 public:
  OpCall(ir::Op op, nb::handle values) : op_(op), builder_(op_) {
    std::size_t position = op_->traits.random ? 1 : 0;
    for (const nb::handle value : values) {
      const ir::Parameter& parameter = op_->parameters.at(position++);
      const auto large = parameter.kind == Kind::operand ? large_unsigned(value) : std::nullopt;
      if (large && works_in_u64(values)) {
        builder_.push(full({}, static_cast<std::int64_t>(*large), DType::u64, Device()));
      } else {
        push(parameter, value);
      }
    }
  }

  nb::list results() {
    const std::vector<Tensor> tensors = without_gil([&] { return builder_.dispatch(); });
    if (op_->traits.writes) {
      note_write(first_);
    }
    nb::list objects;
    for (const nb::object& object : export_tensors(tensors, library_)) {
      objects.append(object);
    }
    return objects;
  }

  /// For an op that gives one tensor and writes none.
  nb::object result() {
    return export_tensor(without_gil([&] { return builder_.dispatch(); }).front(), library_);
  }

  void store_in_first() {
    without_gil(
        [&] { return frontend::write_in_place(op_->name, first_, builder_.dispatch().front()); });
    note_write(first_);
  }

 private:
  /// Whether the dtype that is asked for is u64, or else that of some tensor.
  [[nodiscard]] bool works_in_u64(nb::handle values) const {
    bool found = false;
    std::size_t position = op_->traits.random ? 1 : 0;
    for (const nb::handle value : values) {
      if (op_->parameters.at(position++).kind == Kind::dtype && !value.is_none()) {
        return dtype_from(value) == DType::u64;
      }
      const std::optional<Imported> imported = import_tensor(value);
      found |= imported && imported->tensor.dtype() == DType::u64;
    }
    return found;
  }

  static DType dtype_from(nb::handle value) {
    return static_cast<DType>(nb::cast<std::uint8_t>(value));
  }

  void push(const ir::Parameter& parameter, nb::handle value) {
    const Kind kind = parameter.kind;
    if (value.is_none()) {
      builder_.push(std::nullopt);
    } else if (kind == Kind::dtype) {
      builder_.push(dtype_from(value));
    } else if (nb::isinstance<nb::str>(value)) {
      const auto text = nb::cast<std::string>(value);
      kind == Kind::axis || kind == Kind::axes ? builder_.push(Dim(text)) : builder_.push(text);
    } else if (const std::optional<Scalar> scalar = import_scalar(value)) {
      builder_.push(*scalar);
    } else if (PyComplex_Check(value.ptr()) && kind == Kind::operand) {
      builder_.push(detail::complex_number(PyComplex_RealAsDouble(value.ptr()),
                                           PyComplex_ImagAsDouble(value.ptr())));
    } else if (is_scalar_stand_in(value) && kind == Kind::operand) {
      builder_.push(nb::cast<const Tensor&>(package().tracing.attr("as_operand")(value)));
    } else if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
      push_list(parameter, value);
    } else {
      builder_.push(tensor_from(parameter, value));
    }
  }

  void push_list(const ir::Parameter& parameter, nb::handle items) {
    std::vector<Tensor> tensors;
    std::vector<Dim> dims;
    Sizes sizes;
    for (const nb::handle item : items) {
      if (parameter.kind == Kind::tensors) {
        tensors.push_back(tensor_from(parameter, item));
      } else if (parameter.kind != Kind::axes) {
        sizes.push_back(size_from(parameter, item));
      } else if (nb::isinstance<nb::str>(item)) {
        dims.emplace_back(nb::cast<std::string>(item));
      } else {
        dims.emplace_back(static_cast<std::int64_t>(size_from(parameter, item)));
      }
    }
    if (parameter.kind == Kind::tensors) {
      builder_.push(tensors);
    } else {
      parameter.kind == Kind::axes ? builder_.push(Dims(std::move(dims))) : builder_.push(sizes);
    }
  }

  [[nodiscard]] Size size_from(const ir::Parameter& parameter, nb::handle value) const {
    const std::optional<Scalar> scalar = import_scalar(value);
    if (!scalar || scalar->kind() != Scalar::Kind::integer) {
      refuse(parameter, value);
    }
    return scalar->to_size();
  }

  Tensor tensor_from(const ir::Parameter& parameter, nb::handle value) {
    const std::optional<Imported> imported = import_tensor(value);
    if (!imported) {
      refuse(parameter, value);
    }
    library_ = std::max(library_, imported->library);
    if (&parameter == &op_->parameters.at(op_->traits.random ? 1 : 0)) {
      first_ = imported->tensor;
    }
    return imported->tensor;
  }

  [[noreturn]] void refuse(const ir::Parameter& parameter, nb::handle value) const {
    fail(Error::Kind::argument, "{}: {} must be of type {}, got {}", op_->name, parameter.name,
         ir::spelling_of(parameter), nb::inst_name(value).c_str());
  }

  ir::Op op_;
  frontend::CallBuilder builder_;
  Library library_ = Library::none;
  Tensor first_;
};

/// Matches Python's arguments to the parameters of one row, in the calls that need no more than
/// that. `_calls/table.py` handles the others, and words the errors.
class Binder {
 public:
  explicit Binder(const std::string& row)
      : op_(ir::op_named(row)),
        parameters_(std::span(op_->parameters).subspan(op_->traits.random ? 1 : 0)) {}

  /// Gives the one result of the op, or else None.
  [[nodiscard]] nb::object call(const nb::tuple& args, const nb::dict& kwargs) const {
    nb::list values;
    std::size_t unmatched = args.size() + kwargs.size();
    for (std::size_t position = 0; position < parameters_.size(); ++position) {
      const ir::Parameter& parameter = parameters_[position];
      nb::object value;
      if (position < args.size()) {
        value = parameter.keyword_only ? nb::object() : nb::object(args[position]);
      } else if (unmatched > 0) {
        value = nb::borrow(PyDict_GetItemString(kwargs.ptr(), parameter.name.c_str()));
      }
      unmatched -= value.is_valid() ? 1 : 0;
      if (!value.is_valid() && parameter.default_value) {
        value = export_argument(*parameter.default_value);
      } else if (value.is_valid() && parameter.kind == Kind::dtype && !value.is_none()) {
        value = nb::getattr(value, "_frit_dtype_number", nb::handle());
      }
      if (!value.is_valid() || value.is(Py_Ellipsis)) {
        return nb::none();
      }
      values.append(value);
    }
    return unmatched == 0 ? OpCall(op_, values).result() : nb::none();
  }

 private:
  ir::Op op_;
  std::span<const ir::Parameter> parameters_;
};

/// Empty unless the object is one of Python's own integers, and fits.
std::optional<Size> plain_integer(PyObject* object) {
  std::int64_t value = 0;
  if (PyLong_CheckExact(object) && nb::try_cast(nb::handle(object), value)) {
    return value;
  }
  return std::nullopt;
}

/// The view by a tuple of Python's integers and of slices between them, or else None.
nb::object plain_view(const Tensor& tensor, const nb::tuple& key) {
  struct Item {
    std::optional<Size> position;
    std::optional<Size> start = {};
    std::optional<Size> stop = {};
  };
  std::vector<Item> items;
  items.reserve(key.size());
  for (const nb::handle given : key) {
    if (PySlice_Check(given.ptr())) {
      const auto* slice = reinterpret_cast<const PySliceObject*>(given.ptr());
      const std::optional<Size> start = plain_integer(slice->start);
      const std::optional<Size> stop = plain_integer(slice->stop);
      if ((!start && slice->start != Py_None) || (!stop && slice->stop != Py_None) ||
          slice->step != Py_None) {
        return nb::none();
      }
      items.push_back({std::nullopt, start, stop});
    } else if (const std::optional<Size> position = plain_integer(given.ptr())) {
      items.push_back({position});
    } else {
      return nb::none();
    }
  }
  Tensor view = tensor;
  std::int64_t axis = 0;
  for (const auto& [position, start, stop] : items) {
    if (position) {
      view = select(view, axis, *position);
    } else if (start || stop) {
      view = slice(view, axis++, start, stop);
    } else {
      ++axis;
    }
  }
  return wrap_tensor(std::move(view));
}

nb::list op_rows() {
  nb::list rows;
  for (const ir::OpInfo& op : ir::all_ops()) {
    nb::list parameters;
    for (const ir::Parameter& parameter :
         std::span(op.parameters).subspan(op.traits.random ? 1 : 0)) {
      const nb::object fallback = parameter.default_value
                                      ? export_argument(*parameter.default_value)
                                      : nb::borrow(Py_Ellipsis);
      parameters.append(nb::make_tuple(parameter.name, ir::spelling_of(parameter),
                                       parameter.keyword_only, fallback));
    }
    nb::list result_names;
    for (const std::string& name : op.result_names) {
      result_names.append(name);
    }
    rows.append(nb::make_tuple(op.name, parameters, result_names, op.returns_list,
                               op.traits.has_in_place_form, op.traits.writes));
  }
  return rows;
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("op_rows", op_rows);
  module.def("call", [](const std::string& name, const nb::list& values) {
    return OpCall(ir::op_named(name), values).results();
  });
  module.def("call_with_exact_layouts", [](const std::string& name, const nb::list& values) {
    const ir::ExactLayouts exact;
    return OpCall(ir::op_named(name), values).results();
  });
  module.def("call_in_place", [](const std::string& name, const nb::list& values) {
    OpCall(ir::op_named(name), values).store_in_first();
  });
  nb::class_<Binder>(module, "Binder").def(nb::init<std::string>()).def("call", &Binder::call);
  module.def("plain_view", plain_view);
  module.def("as_size", [](const Tensor& count) { return export_scalar(as_size(count)); });
  module.def("is_in_body", [] { return BodyScope::current() != nullptr; });
  module.def(
      "set_source",
      [](std::optional<std::string> source) {
        if (BodyScope* const body = BodyScope::current()) {
          body->source = std::move(source);
        }
      },
      nb::arg("source").none());
}

}  // namespace frit::python
