// A compiled Python function. The GIL is released before the variant cache is entered, and taken
// again only to run the body, so nothing ever waits for the compile lock while holding it.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstring>
#include <functional>

#include "frontend/access.h"
#include "frontend/compare.h"
#include "frontend/dump.h"
#include "frontend/explain/profiler.h"
#include "frontend/python/guards.h"
#include "frontend/python/trees.h"
#include "frontend/sandbox.h"
#include "frontend/save.h"
#include "ir/fail.h"

namespace frit::python {
namespace {

using detail::Leaves;
using frontend::InputSource;
using namespace nb::literals;

/// Ends a structure, to say which snapshot, node or result nodes go with it.
using Id = std::uint32_t;

Id first_id(std::string_view ids) {
  Id id = 0;
  std::memcpy(&id, ids.data(), sizeof(id));
  return id;
}

/// Takes the positional and keyword arguments off a call's structure, which leaves its ids.
std::string spell_arguments(std::string_view& structure) {
  const std::string args = spell_next(structure);
  const std::string kwargs = spell_next(structure);
  return kwargs == "None" ? args : fmt::format("{} with {}", args, kwargs);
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
           frontend::CacheSettings settings)
      : body_(std::move(body)),
        take_snapshot_(std::move(take_snapshot)),
        cache_(std::move(options), std::move(settings)) {}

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

  Profile profile(nb::handle args, nb::handle kwargs) {
    Call call = begin(args, kwargs, Gradients::ignore);
    const nb::gil_scoped_release released;
    return frontend::profile_call(cache_, body_for(call), call.arguments.leaves);
  }

  void reset() {
    {
      const nb::gil_scoped_release released;
      cache_.reset();
    }
    snapshots_ = nb::list();
    node_ids_ = nb::dict();
  }

  /// A saver for the newest variant, and outlines of its args, kwargs and results.
  nb::tuple outline() {
    frontend::Saver saver(cache_.newest());
    const Leaves arguments = saver.argument_outline();
    std::string_view ids = arguments.structure;
    spell_arguments(ids);
    std::vector<nb::object> nodes;
    for (; !ids.empty(); ids.remove_prefix(sizeof(Id))) {
      for (const auto [node, id] : node_ids_) {
        if (nb::cast<Id>(id) == first_id(ids)) {
          nodes.push_back(nb::borrow(node));
        }
      }
    }
    TreeReader reader(arguments, nodes, Library::outline);
    const nb::object args = reader.next();
    const nb::object kwargs = reader.next();
    Call call{{Tree::Role::arguments}};
    const nb::object results = results_of(call, saver.result_outline(), Library::outline);
    return nb::make_tuple(std::move(saver), args, kwargs, results);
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
    /// Whether the body simply runs, as a part of a trace or of the eager side of a comparison.
    bool is_inlined = frontend::Trace::current() || frontend::Sandbox::current();
    bool is_compared = false;
    /// Ids from this one on were made for the call.
    Id first_new_id = 0;
  };

  /// After a trace has failed. Otherwise a function that keeps failing would keep all it was given.
  void forget_new_ids(const Call& call) {
    const auto is_new = [&](nb::handle id) { return nb::cast<Id>(id) >= call.first_new_id; };
    for (const nb::object& node : call.arguments.nodes) {
      if (node_ids_.contains(node) && is_new(node_ids_[node])) {
        nb::del(node_ids_[node]);
      }
    }
    // Another thread may be reading the list, so it is replaced.
    nb::list kept;
    for (const nb::handle pair : snapshots_) {
      if (!call.snapshot.is(pair[1]) || !is_new(pair[0])) {
        kept.append(pair);
      }
    }
    snapshots_ = kept;
  }

  Call begin(nb::handle args, nb::handle kwargs, Gradients gradients) {
    Call call{.arguments = {Tree::Role::arguments, gradients}, .first_new_id = next_id_};
    call.arguments.add(args);
    call.arguments.add(kwargs.is_none() || PyDict_GET_SIZE(kwargs.ptr()) == 0 ? nb::none()
                                                                              : kwargs);
    if (!call.is_inlined) {
      for (const nb::object& node : call.arguments.nodes) {
        detail::flatten(id_of_node(node), call.arguments.leaves);
      }
      if (!take_snapshot_.is_none()) {
        detail::flatten(find_snapshot(call), call.arguments.leaves);
      }
    }
    return call;
  }

  /// Once no more variants can be made, new ids are not remembered.
  [[nodiscard]] bool is_full() const {
    return cache_.stats().compiles >= cache_.options().max_variants;
  }

  Id id_of_node(const nb::object& node) {
    const nb::object known = node_ids_.attr("get")(node);
    if (!known.is_none()) {
      return nb::cast<Id>(known);
    }
    const Id id = next_id_++;
    return is_full() ? id : nb::cast<Id>(node_ids_.attr("setdefault")(node, id));
  }

  Id find_snapshot(Call& call) {
    const nb::list snapshots = snapshots_;
    const Py_ssize_t count = PyList_GET_SIZE(snapshots.ptr());
    for (Py_ssize_t index = count; index-- > 0;) {
      PyObject* const pair = PyList_GET_ITEM(snapshots.ptr(), index);
      if (all_hold(PyTuple_GET_ITEM(pair, 1))) {
        call.snapshot = nb::borrow(PyTuple_GET_ITEM(pair, 1));
        return nb::cast<Id>(nb::handle(PyTuple_GET_ITEM(pair, 0)));
      }
    }
    if (is_full()) {
      return next_id_++;
    }
    call.snapshot = take_snapshot_(body_);
    // Another thread may have taken the same one meanwhile, and each would be compiled for.
    if (!snapshots.is(snapshots_) || PyList_GET_SIZE(snapshots.ptr()) != count) {
      return find_snapshot(call);
    }
    const Id id = next_id_++;
    snapshots_.append(nb::make_tuple(id, call.snapshot));
    return id;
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
        if (!call.is_inlined && frontend::Trace::current() != nullptr) {
          forget_new_ids(call);
        }
        if (call.is_compared) {
          rethrow_as_error(error);
        }
        throw;
      }
    };
  }

  Leaves run_body(Call& call, const Leaves& arguments) {
    const bool is_compiling = !call.is_inlined && frontend::Trace::current() != nullptr;
    std::optional<BodyScope> scope;
    if (!call.is_inlined) {
      scope.emplace(is_compiling && !take_snapshot_.is_none() ? BodyScope::View::stand_ins
                                                              : BodyScope::View::frit_tensors);
    }
    Tree results{Tree::Role::results};
    {
      TreeReader reader(arguments, call.arguments.nodes, Library::frit);
      const nb::object args = reader.next();
      const nb::object kwargs = reader.next();
      if (scope && scope->view == BodyScope::View::stand_ins) {
        results.add(package().tracing.attr("run")(body_, args, kwargs));
      } else {
        results.add(kwargs.is_none() ? body_(*args) : body_(*args, **kwargs));
      }
    }
    if (is_compiling) {
      guard_captures(*BodyScope::current(), results.leaves.tensors, call.snapshot);
    }
    if (is_compiling || call.is_compared) {
      keep_nodes(results);
    } else {
      call.result_nodes = std::move(results.nodes);
    }
    return std::move(results.leaves);
  }

  void keep_nodes(Tree& results) {
    nb::list nodes;
    for (const nb::object& node : results.nodes) {
      nodes.append(node);
    }
    if (PySequence_Contains(result_nodes_.ptr(), nodes.ptr()) != 1) {
      result_nodes_.append(nodes);
    }
    detail::flatten(nb::cast<Id>(result_nodes_.attr("index")(nodes)), results.leaves);
  }

  nb::object results_of(Call& call, const Leaves& results, Library library) const {
    if (!call.result_nodes) {
      const std::string_view structure = results.structure;
      const Id id = first_id(structure.substr(structure.size() - sizeof(Id)));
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
  /// Pairs of an id and a list of guards.
  nb::list snapshots_;
  nb::dict node_ids_;
  /// Lists of nodes. It outlives `reset`, because another thread's call may be about to read it.
  nb::list result_nodes_;
  Id next_id_ = 0;
  frontend::VariantCache cache_;
};

/// The type's call slot, which saves what nanobind spends on packing the arguments again.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) noexcept {
  try {
    if (!nb::inst_ready(self)) {
      throw nb::type_error("this compiled function was never initialised");
    }
    const nb::handle keywords = kwargs != nullptr ? kwargs : Py_None;
    return nb::inst_ptr<Function>(self)->call(args, keywords).release().ptr();
  } catch (...) {
    // Only a function that nanobind has bound turns exceptions into Python's.
    const auto raise = [thrown = std::current_exception()] { std::rethrow_exception(thrown); };
    return PyObject_CallNoArgs(nb::cpp_function(raise).ptr());
  }
}

using Marks = std::vector<std::pair<std::size_t, std::vector<std::int64_t>>>;

void construct(Function* self, nb::object body, nb::object take_snapshot, bool dynamic, int threads,
               const Marks& dynamic_axes, std::vector<std::size_t> dynamic_scalars,
               int max_variants, bool raise_at_max_variants, bool freeze,
               std::vector<std::size_t> parameters) {
  Options options{dynamic, {}, threads, max_variants, raise_at_max_variants, freeze};
  for (const auto& [tensor, axes] : dynamic_axes) {
    options.dynamic_axes.push_back({tensor, axes});
  }
  new (self) Function(std::move(body), std::move(take_snapshot), std::move(options),
                      {std::move(dynamic_scalars), warn, std::move(parameters)});
}

}  // namespace

void bind_function(nb::module_& module) {
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_call, reinterpret_cast<void*>(call_slot)},
       {Py_tp_traverse, reinterpret_cast<void*>(Function::traverse)},
       {0, nullptr}}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots.data()))
      .def("__init__", construct, "body"_a, nb::kw_only(), "take_snapshot"_a = nb::none(),
           "dynamic"_a = false, "threads"_a = 0, "dynamic_axes"_a = nb::tuple(),
           "dynamic_scalars"_a = nb::tuple(), "max_variants"_a = Options().max_variants,
           "raise_at_max_variants"_a = false, "freeze"_a = false, "parameters"_a = nb::tuple())
      .def("call_flat", &Function::call_flat)
      .def("prepare", [](Function& self, const nb::args& args,
                         const nb::kwargs& kwargs) { self.prepare(args, kwargs); })
      .def(
          "_compare",
          [](Function& self, const nb::tuple& args, const nb::dict& kwargs,
             std::optional<double> atol,
             std::optional<double> rtol) { return self.compare(args, kwargs, {atol, rtol}); },
          "args"_a, "kwargs"_a, "atol"_a.none(), "rtol"_a.none())
      .def("_profile", &Function::profile)
      .def(
          "dump",
          [](const Function& self, const std::string& stage) {
            return frontend::dump_stage(self.cache(), stage);
          },
          "stage"_a, nb::call_guard<nb::gil_scoped_release>())
      .def("stats", [](const Function& self) { return self.cache().stats(); })
      .def("_outline", &Function::outline)
      .def("reset", &Function::reset);
}

}  // namespace frit::python
