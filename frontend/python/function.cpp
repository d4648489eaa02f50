// A compiled Python function. The GIL is released before the variant cache is entered, and taken
// again only to run the body, so nothing ever waits for the compile lock while holding it.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <sstream>

#include "frontend/access.h"
#include "frontend/compare.h"
#include "frontend/compare_values.h"
#include "frontend/dump.h"
#include "frontend/python/trees.h"
#include "ir/fail.h"

namespace frit::python {
namespace {

using detail::Leaves;
using frontend::InputSource;
using namespace nb::literals;

/// Ends a structure, to say which of a function's snapshots, nodes or result nodes goes with it.
using Id = std::uint16_t;
constexpr Id unknown_id = UINT16_MAX;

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

/// A guard is (namespace, name, value), (cell, None, value) or (tensor, None, its layout key). An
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

bool all_hold(nb::handle snapshot) {
  for (const nb::handle guard : nb::borrow<nb::list>(snapshot)) {
    if (!holds(guard)) {
      return false;
    }
  }
  return true;
}

/// Whether only the trace still refers to the memory of this captured array or torch tensor.
bool is_temporary(nb::handle object, Library library) {
  // The scope holds one reference, and the tensor that wraps the memory another.
  if (Py_REFCNT(object.ptr()) > 2) {
    return false;
  }
  if (library == Library::torch) {
    return object.attr("_base").is_none();
  }
  const nb::object base = nb::getattr(object, "base", nb::bool_(false));
  return base.is_none() || (Py_REFCNT(base.ptr()) == 2 && base.type().is(object.type()) &&
                            base.attr("base").is_none());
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
    if (is_temporary(capture.object, capture.imported.library) &&
        std::ranges::count(escaping, trace.value_of(capture.imported.tensor)) > 0) {
      fail(Error::Kind::trace,
           "the function makes a {} and then writes or returns it, so every call would share its "
           "memory; make it with frit.tensor or frit.zeros",
           nb::inst_name(capture.object).c_str());
    }
  }
}

void warn(const std::string& message) {
  const nb::gil_scoped_acquire gil;
  if (PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 1) != 0) {
    throw nb::python_error();
  }
}

/// `compare` sets frit's errors side by side, so it needs them in their C++ form.
void rethrow_as_error(const nb::python_error& error) {
  int kind = 0;
  for (const nb::handle type : package().error_classes) {
    if (error.matches(type)) {
      throw Error(static_cast<Error::Kind>(kind), nb::str(error.value()).c_str());
    }
    ++kind;
  }
}

class Function {
 public:
  Function(nb::object body, nb::object take_snapshot, Options options,
           std::vector<std::size_t> dynamic_scalars)
      : body_(std::move(body)),
        take_snapshot_(std::move(take_snapshot)),
        cache_(std::move(options), {std::move(dynamic_scalars), warn}) {}

  nb::object call(nb::handle args, nb::handle kwargs) {
    Call call = begin(args, kwargs, Gradients::refuse);
    frontend::CallDetails details;
    const Leaves results = run(call, details);
    if (details.variant != nullptr) {
      note_writes(*details.variant, call.arguments.leaves);
    }
    return results_of(call, results, call.arguments.library);
  }

  nb::object call_flat(nb::handle args, int threads) {
    Call call = begin(args, nb::none(), Gradients::ignore);
    frontend::CallDetails details{.threads = threads};
    return results_of(call, run(call, details), Library::torch);
  }

  void prepare(nb::handle args, nb::handle kwargs) {
    Call call = begin(args, kwargs, Gradients::ignore);
    const nb::gil_scoped_release released;
    cache_.prepare(body_for(call), call.arguments.leaves);
  }

  Report compare(nb::handle args, nb::handle kwargs, const Tolerance& tolerance) {
    Call call = begin(args, kwargs, Gradients::refuse);
    call.is_compared = true;
    const nb::gil_scoped_release released;
    const detail::Body body = body_for(call);
    const Leaves& arguments = call.arguments.leaves;
    return frontend::compare_variant([&] { return cache_.prepare(body, arguments); }, body,
                                     arguments, tolerance, cache_.options().threads);
  }

  void reset() {
    {
      const nb::gil_scoped_release released;
      cache_.reset();
    }
    snapshots_ = nb::list();
    node_ids_ = nb::dict();
    traces_ = 0;
  }

  [[nodiscard]] const frontend::VariantCache& cache() const { return cache_; }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) {
      const Function& function = *nb::inst_ptr<Function>(self);
      for (const nb::handle held : std::initializer_list<nb::handle>{
               function.body_, function.take_snapshot_, function.snapshots_, function.node_ids_,
               function.result_nodes_}) {
        Py_VISIT(held.ptr());
      }
    }
    return 0;
  }

 private:
  struct Call {
    Tree arguments;
    /// The guards on what the function captures, to which a trace adds.
    nb::object snapshot = {};
    /// Set if the body has run, and its results were not kept in a variant.
    std::optional<std::vector<nb::object>> result_nodes = {};
    bool is_compared = false;
  };

  Call begin(nb::handle args, nb::handle kwargs, Gradients gradients) {
    Call call{{Tree::Role::arguments, gradients}};
    call.arguments.add(args);
    call.arguments.add(kwargs.is_none() || PyDict_GET_SIZE(kwargs.ptr()) == 0 ? nb::none()
                                                                              : kwargs);
    if (BodyScope::current() == nullptr) {
      for (const nb::object& node : call.arguments.nodes) {
        detail::flatten(id_of_node(node), call.arguments.leaves);
      }
      if (!take_snapshot_.is_none()) {
        detail::flatten(find_snapshot(call), call.arguments.leaves);
      }
    }
    return call;
  }

  /// Once no more variants can be made, nothing new is remembered.
  [[nodiscard]] bool is_full() const { return traces_ >= cache_.options().max_variants; }

  static Id checked_id(std::size_t id) {
    if (id >= unknown_id) {
      fail(Error::Kind::resource,
           "a compiled function tells apart at most {} objects and sets of captured values", id);
    }
    return static_cast<Id>(id);
  }

  Id id_of_node(const nb::object& node) {
    const nb::object id = is_full()
                              ? node_ids_.attr("get")(node, unknown_id)
                              : node_ids_.attr("setdefault")(node, checked_id(node_ids_.size()));
    return nb::cast<Id>(id);
  }

  Id find_snapshot(Call& call) {
    const nb::list snapshots = snapshots_;
    for (std::size_t index = snapshots.size(); index-- > 0;) {
      call.snapshot = snapshots[index];
      if (all_hold(call.snapshot)) {
        return static_cast<Id>(index);
      }
    }
    if (is_full()) {
      return unknown_id;
    }
    call.snapshot = take_snapshot_(body_);
    snapshots_.append(call.snapshot);
    return checked_id(snapshots_.size() - 1);
  }

  Leaves run(Call& call, frontend::CallDetails& details) {
    const nb::gil_scoped_release released;
    return cache_.call(body_for(call), call.arguments.leaves, 0, &details);
  }

  detail::Body body_for(Call& call) {
    return [this, &call](const Leaves& arguments) {
      const nb::gil_scoped_acquire gil;
      try {
        return run_body(call, arguments);
      } catch (const nb::python_error& error) {
        if (call.is_compared) {
          rethrow_as_error(error);
        }
        throw;
      }
    };
  }

  Leaves run_body(Call& call, const Leaves& arguments) {
    const bool is_compiling = BodyScope::current() == nullptr && frontend::Trace::current();
    const BodyScope scope;
    Tree results{Tree::Role::results};
    {
      TreeReader reader(arguments, call.arguments.nodes, Library::frit);
      const nb::object args = reader.next();
      const nb::object kwargs = reader.next();
      results.add(kwargs.is_none() ? body_(*args) : body_(*args, **kwargs));
    }
    if (is_compiling) {
      guard_captures(scope, results.leaves, call.snapshot);
      ++traces_;
    }
    if (is_compiling || call.is_compared) {
      keep_nodes(results);
    } else {
      call.result_nodes = std::move(results.nodes);
    }
    return std::move(results.leaves);
  }

  static void guard_captures(const BodyScope& scope, const Leaves& results, nb::handle snapshot) {
    refuse_escaping_temporaries(scope, results.tensors);
    if (!snapshot.is_valid()) {
      return;
    }
    for (const auto& [identity, capture] : scope.captures) {
      const std::string key = layout_key(capture.object);
      nb::borrow<nb::list>(snapshot).append(
          nb::make_tuple(capture.object, nb::none(), nb::bytes(key.data(), key.size())));
    }
  }

  void keep_nodes(Tree& results) {
    nb::list nodes;
    for (const nb::object& node : results.nodes) {
      nodes.append(node);
    }
    if (PySequence_Contains(result_nodes_.ptr(), nodes.ptr()) != 1) {
      result_nodes_.append(nodes);
    }
    detail::flatten(checked_id(nb::cast<std::size_t>(result_nodes_.attr("index")(nodes))),
                    results.leaves);
  }

  nb::object results_of(Call& call, const Leaves& results, Library library) const {
    if (!call.result_nodes) {
      Id id = 0;
      std::memcpy(&id, &results.structure[results.structure.size() - sizeof(id)], sizeof(id));
      call.result_nodes.emplace();
      for (const nb::handle node : nb::borrow<nb::list>(result_nodes_[id])) {
        call.result_nodes->push_back(nb::borrow(node));
      }
    }
    return TreeReader(results, *call.result_nodes, library).next();
  }

  static void note_writes(const frontend::Variant& variant, const Leaves& arguments) {
    for (const std::size_t input : variant.written_inputs) {
      const InputSource& source = variant.sources[input];
      const bool is_captured = source.kind == InputSource::Kind::captured;
      note_write(is_captured ? source.captured : arguments.tensors[source.argument]);
    }
  }

  nb::object body_;
  /// Gives the guards on the body's globals and cells. None if nothing is to be guarded.
  nb::object take_snapshot_;
  nb::list snapshots_;
  nb::dict node_ids_;
  /// Lists of nodes. It outlives `reset`, because another thread's call may be about to read it.
  nb::list result_nodes_;
  int traces_ = 0;
  frontend::VariantCache cache_;
};

using Marks = std::vector<std::pair<std::size_t, std::vector<std::int64_t>>>;

void construct(Function* self, nb::object body, nb::object take_snapshot, bool dynamic, int threads,
               const Marks& dynamic_axes, std::vector<std::size_t> dynamic_scalars,
               int max_variants, bool raise_at_max_variants) {
  Options options{dynamic, threads, {}, max_variants, raise_at_max_variants};
  for (const auto& [tensor, axes] : dynamic_axes) {
    options.dynamic_axes.push_back({tensor, axes});
  }
  new (self) Function(std::move(body), std::move(take_snapshot), std::move(options),
                      std::move(dynamic_scalars));
}

Report::Row compare_values(std::string name, nb::handle eager, nb::handle compiled,
                           std::optional<double> absolute, std::optional<double> relative) {
  const auto array_from = [](nb::handle object) {
    const std::optional<Imported> imported = import_tensor(object, Gradients::ignore);
    return frontend::array_of(imported ? imported->tensor : Tensor());
  };
  const runtime::Array wanted = array_from(eager);
  const runtime::Array actual = array_from(compiled);
  if (wanted.dtype != actual.dtype || wanted.sizes != actual.sizes) {
    fail(Error::Kind::shape, "cannot compare {} with {}", to_string(wanted.type()),
         to_string(actual.type()));
  }
  Report::Row row = frontend::compare_values(wanted, actual, {absolute, relative},
                                             {frontend::coarser(wanted.dtype, DType::f64)});
  row.name = std::move(name);
  return row;
}

void bind_stats(nb::module_& module) {
  nb::class_<Stats>(module, "Stats")
      .def_ro("compiles", &Stats::compiles)
      .def_ro("kernels", &Stats::kernels)
      .def_ro("eager_calls", &Stats::eager_calls)
      .def_ro("compile_seconds", &Stats::compile_seconds)
      .def_ro("recompile_reason", &Stats::recompile_reason)
      .def_prop_ro("phases",
                   [](const Stats& stats) {
                     nb::dict seconds;
                     for (const Stats::Phase& phase : stats.phases) {
                       seconds[phase.name.c_str()] = phase.seconds;
                     }
                     return seconds;
                   })
      .def("__repr__", [](const Stats& stats) {
        return fmt::format("Stats(compiles={}, kernels={}, eager_calls={}, compile_seconds={:.3g})",
                           stats.compiles, stats.kernels, stats.eager_calls, stats.compile_seconds);
      });
}

void bind_report(nb::module_& module) {
  using Row = Report::Row;
  nb::class_<Report> report(module, "Report");
  nb::class_<Row>(report, "Row")
      .def_ro("name", &Row::name)
      .def_ro("type", &Row::type)
      .def_ro("absolute_error", &Row::absolute_error)
      .def_ro("relative_error", &Row::relative_error)
      .def_ro("ulp_error", &Row::ulp_error)
      .def_ro("absolute_tolerance", &Row::absolute_tolerance)
      .def_ro("relative_tolerance", &Row::relative_tolerance)
      .def_ro("mismatches", &Row::mismatches)
      .def_ro("worst_index", &Row::worst_index)
      .def_ro("worst_eager", &Row::worst_eager)
      .def_ro("worst_compiled", &Row::worst_compiled);
  report
      .def(nb::init<std::vector<Row>, std::vector<std::string>, std::string>(), "rows"_a,
           "problems"_a, "shared_error"_a = "")
      .def_ro("rows", &Report::rows)
      .def_ro("problems", &Report::problems)
      .def_ro("shared_error", &Report::shared_error)
      .def_prop_ro("ok", &Report::ok)
      .def("__bool__", &Report::ok)
      .def("__repr__", [](const Report& self) {
        std::ostringstream stream;
        stream << self;
        return stream.str();
      });
  module.def("compare_values", compare_values, "name"_a, "eager"_a, "compiled"_a,
             "atol"_a = nb::none(), "rtol"_a = nb::none());
}

}  // namespace

void bind_function(nb::module_& module) {
  bind_stats(module);
  bind_report(module);
  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(Function::traverse)}, {0, nullptr}}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots.data()))
      .def("__init__", construct, "body"_a, nb::kw_only(), "take_snapshot"_a = nb::none(),
           "dynamic"_a = false, "threads"_a = 0, "dynamic_axes"_a = nb::tuple(),
           "dynamic_scalars"_a = nb::tuple(), "max_variants"_a = Options().max_variants,
           "raise_at_max_variants"_a = false)
      .def("__call__", [](Function& self, const nb::args& args,
                          const nb::kwargs& kwargs) { return self.call(args, kwargs); })
      .def("call_flat", &Function::call_flat)
      .def("prepare", [](Function& self, const nb::args& args,
                         const nb::kwargs& kwargs) { self.prepare(args, kwargs); })
      .def(
          "_compare",
          [](Function& self, const nb::tuple& args, const nb::dict& kwargs,
             std::optional<double> atol,
             std::optional<double> rtol) { return self.compare(args, kwargs, {atol, rtol}); },
          "args"_a, "kwargs"_a, "atol"_a.none(), "rtol"_a.none())
      .def(
          "dump",
          [](const Function& self, const std::string& stage) {
            return frontend::dump_stage(*self.cache().newest(), stage);
          },
          "stage"_a, nb::call_guard<nb::gil_scoped_release>())
      .def("stats", [](const Function& self) { return self.cache().stats(); })
      .def("reset", &Function::reset);
}

}  // namespace frit::python
