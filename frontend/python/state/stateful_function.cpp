#include "frontend/python/state/stateful_function.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/mode.h"
#include "frontend/explain/profiler.h"
#include "frontend/python/gil.h"
#include "frontend/python/state/bound_state.h"
#include "frontend/python/state/oracle.h"
#include "frontend/python/state/tracing.h"
#include "frontend/save/save.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

using detail::Leaves;
using frontend::InputSource;

/// The function, the args and the kwargs.
constexpr std::size_t fixed_roots = 3;

void warn(const std::string& message) {
  if (PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 1) != 0) {
    throw nb::python_error();
  }
}

std::string spell_arguments(std::string_view structure) {
  const std::string args = spell_next(structure);
  const std::string kwargs = spell_next(structure);
  return kwargs == "None" ? args : fmt::format("{} with {}", args, kwargs);
}

std::string describe_change(const std::string& known, const std::string& given) {
  const std::string before = spell_arguments(known);
  const std::string now = spell_arguments(given);
  if (before == now) {
    return "a tensor among the arguments is now another library's";
  }
  return fmt::format("the arguments changed from {:.300} to {:.300}", before, now);
}

Leaves without_memory(Leaves leaves) {
  for (Tensor& tensor : leaves.tensors) {
    tensor = frontend::meta_like(frontend::layout_of(tensor));
  }
  return leaves;
}

void truncate(auto& items, std::size_t count) {
  items.erase(items.begin() + count, items.end());
}

void remember(std::span<const nb::object> objects, std::vector<nb::object>& references) {
  references.resize(objects.size());
  for (std::size_t index = 0; index < objects.size(); ++index) {
    if (PyType_SUPPORTS_WEAKREFS(Py_TYPE(objects[index].ptr())) != 0) {
      references[index] = nb::weakref(objects[index]);
    }
  }
}

void note_writes(const frontend::Variant& variant, const Leaves& arguments) {
  for (const std::size_t input : variant.written_inputs) {
    const InputSource& source = variant.sources[input];
    const bool is_captured = source.kind == InputSource::Kind::captured;
    note_write(is_captured ? source.captured : arguments.tensors[source.argument]);
  }
}

/// Whether a call is one kernel that ends sooner than another thread could take up the GIL.
bool is_brief(const frontend::Variant& variant) {
  constexpr std::int64_t most_instructions = 2000;
  if (!variant.executable || variant.frozen || variant.executable->program().steps.size() != 1) {
    return false;
  }
  const auto* launch = std::get_if<ir::Launch>(&variant.executable->program().steps.front());
  return launch != nullptr && launch->items.is_constant() && launch->item_cost.is_constant() &&
         launch->items.constant() <= most_instructions &&
         launch->item_cost.constant() <= most_instructions &&
         launch->items.constant() * launch->item_cost.constant() <= most_instructions;
}

}  // namespace

StatefulFunction::StatefulFunction(nb::object body, nb::object runner, Options options)
    : body_(std::move(body)),
      runner_(std::move(runner)),
      cache_(std::move(options), {.warn = warn}),
      imports_(cache_.options().freeze) {}

nb::object StatefulFunction::call(nb::handle args, nb::handle kwargs) {
  if (frontend::inlines_calls()) {
    return runner_.attr("inline")(args, kwargs);
  }
  Call call = begin(args, kwargs, Gradients::refuse);
  call.may_borrow = true;
  const Leaves& arguments = call.arguments.leaves;
  while (runs_compiled(call)) {
    remember(call.arguments.objects, call.entry->last_objects);
    const auto run = [&] { return cache_.run(call.match, arguments, cache_.options().threads); };
    try {
      const Leaves results = is_brief(*call.match.variant) ? run() : without_gil(run);
      note_writes(*call.match.variant, arguments);
      call.entry->borrowed.take_back(call.arguments.leaves);
      return finish(call, results, call.arguments.library);
    } catch (const runtime::SizeGuardError& error) {
      if (call.entry->guards.has_draws()) {
        throw;
      }
      call.misses.add(*call.match.variant, error);
      drop_state(*call.entry, call);
    }
  }
  const frontend::DefaultDevice scope(frontend::device_of(arguments));
  return runner_.attr("call_plain")(args, kwargs, name_of(call.arguments.library));
}

void StatefulFunction::prepare(nb::handle args, nb::handle kwargs) {
  Call call = begin(args, kwargs, Gradients::ignore);
  need_variant(call);
  without_gil([&] { call.match.variant->prepare(); });
  remember(call.arguments.objects, call.entry->last_objects);
}

Profile StatefulFunction::profile(nb::handle args, nb::handle kwargs) {
  Call call = begin(args, kwargs, Gradients::ignore);
  need_variant(call);
  const nb::gil_scoped_release released;
  return frontend::profile_call(call.match, call.arguments.leaves, cache_.options().threads);
}

bool StatefulFunction::has_variant_for(nb::handle args, nb::handle kwargs) {
  Call call = begin(args, kwargs, Gradients::refuse);
  if (cache_.options().raise_at_max_variants) {
    need_variant(call);
    return true;
  }
  return choose(call);
}

Report StatefulFunction::compare(nb::handle args, nb::handle kwargs, nb::handle oracle,
                                 const Tolerance& tolerance) {
  Call call = begin(args, kwargs, Gradients::refuse);
  need_variant(call);
  const auto outline_of = [&](const Leaves& results) {
    return finish(call, results, Library::outline);
  };
  MirroredResults mirrored;
  if (const nb::object& effects = call.entry->effects; !effects.is_none()) {
    mirrored = {nb::cast<std::vector<std::size_t>>(effects.attr("copied_tensors")),
                nb::cast<std::size_t>(effects.attr("hidden_tensors"))};
  }
  return compare_with_oracle(call.match, call.arguments.leaves, mirrored, outline_of, oracle,
                             tolerance, cache_.options().threads);
}

nb::tuple StatefulFunction::outline(nb::handle instance) {
  static_cast<void>(cache_.newest());
  const std::shared_ptr<Entry> entry = entries_->back();
  Call call{.arguments = {.role = Tree::Role::arguments, .leaves = entry->layouts}};
  call.arguments.nodes = entry->nodes;
  nb::list last_objects;
  for (const nb::object& reference : entry->last_objects) {
    last_objects.append(reference.is_valid() ? reference() : nb::none());
  }
  const nb::object objects = runner_.attr("objects_for_saving")(
      entry->guards.recorded(), entry->effects, last_objects, instance);
  for (const nb::handle object : objects) {
    call.arguments.objects.push_back(nb::borrow(object));
  }
  const Leaves own = frontend::Saver(entry->variant).argument_outline();
  TreeReader reader(own, entry->nodes, Library::outline, call.arguments.objects);
  const nb::object args = reader.next();
  const nb::object kwargs = reader.next();
  call.registers = {body_, args, kwargs};
  call.registers.insert(call.registers.end(), call.arguments.objects.begin(),
                        call.arguments.objects.end());
  if (std::string reason; !try_entry(entry, call, &reason)) {
    fail(Error::Kind::argument, "save: {}; call or prepare the function again first", reason);
  }
  frontend::Saver saver(with_state_bound(call.match, call.arguments.leaves));
  const nb::object results = finish(call, saver.result_outline(), Library::outline);
  return nb::make_tuple(std::move(saver), args, kwargs, results);
}

void StatefulFunction::reset() {
  if (frontend::Trace::current() != nullptr) {
    fail(Error::Kind::trace, "cannot reset a compiled function while a function is traced");
  }
  // Declared first, so that the entries' objects are released with no lock held.
  std::shared_ptr<const Entries> dropped;
  const auto compiling = without_gil([&] { return std::unique_lock(compile_mutex_); });
  dropped = std::exchange(entries_, std::make_shared<Entries>());
  without_gil([&] { cache_.reset(); });
  imports_.clear();
}

int StatefulFunction::traverse(visitproc visit, void* arg) const {
  Py_VISIT(body_.ptr());
  Py_VISIT(runner_.ptr());
  for (const std::shared_ptr<Entry>& entry : *entries_) {
    Py_VISIT(entry->guards.recorded().ptr());
    Py_VISIT(entry->effects.ptr());
    for (const nb::object& node : entry->nodes) {
      Py_VISIT(node.ptr());
    }
  }
  return 0;
}

StatefulFunction::Call StatefulFunction::begin(nb::handle args, nb::handle kwargs,
                                               Gradients gradients) const {
  if (frontend::Trace::current() != nullptr) {
    fail(Error::Kind::trace,
         "cannot prepare, profile or compare a compiled function while a function is traced");
  }
  Call call{.arguments = {Tree::Role::arguments, gradients}};
  if (!kwargs.is_none() && PyDict_GET_SIZE(kwargs.ptr()) == 0) {
    kwargs = nb::handle(Py_None);
  }
  call.arguments.add(args);
  call.arguments.add(kwargs);
  for (const nb::handle root : {nb::handle(body_), args, kwargs}) {
    call.registers.push_back(nb::borrow(root));
  }
  for (const nb::object& object : call.arguments.objects) {
    call.registers.push_back(object);
  }
  return call;
}

bool StatefulFunction::try_entry(const std::shared_ptr<Entry>& entry, Call& call,
                                 std::string* reason) {
  const frontend::Variant& variant = *entry->variant;
  const frontend::Signature& signature = variant.signature;
  Leaves& arguments = call.arguments.leaves;
  const auto reject = [reason](const auto& describe) {
    if (reason != nullptr) {
      *reason = describe();
    }
    return false;
  };
  if (call.misses.has(variant)) {
    return reject([&] { return call.misses.reason(); });
  }
  if (signature.structure != arguments.structure) {
    return reject([&] { return describe_change(signature.structure, arguments.structure); });
  }
  const auto is_equal = [](const nb::object& left, const nb::object& right) {
    return left.equal(right);
  };
  if (!std::ranges::equal(entry->nodes, call.arguments.nodes, is_equal)) {
    return reject([] { return "the type or the keys of a container among the arguments changed"; });
  }
  // Sizes are what usually tell variants apart, and are cheaper to check than much state.
  call.match.symbols.resize(variant.traced.symbols.size());
  if (!signature.match_own(arguments, call.match.symbols, reason)) {
    return false;
  }
  arguments.tensors.reserve(signature.tensors.size());
  arguments.scalars.reserve(signature.scalars.size());
  const std::optional<nb::handle> changed = entry->guards.check(
      call.registers, arguments, imports_, call.may_borrow ? &entry->borrowed : nullptr);
  if (!changed && entry->borrowed.are_accepted(arguments, call.match.symbols, reason)) {
    call.entry = entry;
    call.match.variant = entry->variant;
    return true;
  }
  drop_state(*entry, call);
  return changed && reject([&] { return nb::cast<std::string>(*changed); });
}

void StatefulFunction::drop_state(Entry& entry, Call& call) {
  Leaves& arguments = call.arguments.leaves;
  entry.borrowed.take_back(arguments);
  truncate(arguments.tensors, entry.variant->signature.own_tensors());
  truncate(arguments.scalars, entry.variant->signature.own_scalars());
  truncate(call.registers, fixed_roots + call.arguments.objects.size());
}

bool StatefulFunction::choose(Call& call) {
  for (;;) {
    const std::shared_ptr<const Entries> entries = entries_;
    // Oldest first, because those know the most about their sizes.
    if (std::ranges::any_of(*entries, [&](const auto& entry) { return try_entry(entry, call); })) {
      break;
    }
    if (std::ssize(*entries) >= cache_.options().max_variants) {
      return false;
    }
    const std::shared_ptr<Entry> entry = compile(call, *entries, why_not_newest(call));
    // A new entry's guards hold the draws that its trace made, which are this call's.
    if (entry != nullptr && try_entry(entry, call)) {
      return true;
    }
  }
  if (call.entry->guards.has_draws()) {
    call.entry->guards.draw(call.registers, call.arguments.leaves);
    if (!call.match.variant->accepts(call.arguments.leaves, call.match.symbols)) {
      fail(Error::Kind::trace,
           "the function branches on a random number, or draws arrays whose shapes vary");
    }
  }
  return true;
}

bool StatefulFunction::runs_compiled(Call& call) {
  try {
    if (choose(call)) {
      return true;
    }
  } catch (const nb::python_error& error) {
    if (nb::cast<bool>(runner_.attr("must_run_plain")(error.value()))) {
      return false;
    }
    throw;
  }
  cache_.note_limit([&] { return why_not_newest(call); });
  return false;
}

std::shared_ptr<StatefulFunction::Entry> StatefulFunction::compile(const Call& call,
                                                                   const Entries& seen,
                                                                   std::string reason) {
  const auto compiling = without_gil([&] { return std::unique_lock(compile_mutex_); });
  if (entries_.get() != &seen) {
    return nullptr;
  }
  nb::object guards;
  nb::object effects;
  const auto body = [&](frontend::TraceArguments& arguments) {
    const GilHolder gil;
    const BodyScope scope(BodyScope::View::stand_ins);
    nb::list roots;
    for (const nb::object& root : call.registers) {
      roots.append(root);
    }
    const nb::object traced =
        runner_.attr("trace")(OpenTrace{arguments, call.arguments.nodes, imports_}, roots);
    guards = traced.attr("guards");
    effects = traced.attr("effects");
    Tree results{Tree::Role::results};
    results.add(traced.attr("returned"));
    if (!effects.is_none()) {
      results.role = Tree::Role::assigned;
      results.add(traced.attr("assigned"));
    }
    return std::move(results.leaves);
  };
  Leaves arguments = call.arguments.leaves;
  const auto match =
      without_gil([&] { return cache_.compile(body, arguments, std::move(reason)); });

  const auto entries = std::make_shared<Entries>(seen);
  entries->push_back(std::make_shared<Entry>(
      Entry{match.variant, call.arguments.nodes, Guards(guards), effects,
            without_memory(call.arguments.leaves), BorrowedArrays(*match.variant)}));
  entries_ = entries;
  return entries->back();
}

std::string StatefulFunction::why_not_newest(Call& call) {
  std::string reason;
  if (const std::shared_ptr<const Entries> entries = entries_; !entries->empty()) {
    Call trial = call;
    try_entry(entries->back(), trial, &reason);
  }
  return reason;
}

void StatefulFunction::need_variant(Call& call) {
  while (choose(call)) {
    if (call.misses.passes(*call.match.variant, call.arguments.leaves, call.match.symbols)) {
      return;
    }
    drop_state(*call.entry, call);
  }
  throw Error(Error::Kind::resource, cache_.limit_message(why_not_newest(call)));
}

nb::object StatefulFunction::finish(const Call& call, const Leaves& results, Library library) {
  TreeReader reader(results, {}, library);
  nb::object returned = reader.next();
  const nb::object& effects = call.entry->effects;
  if (effects.is_none()) {
    return returned;
  }
  const nb::object assigned = reader.next();
  nb::list kept;
  for (const nb::handle position : effects.attr("registers")) {
    kept.append(call.registers[nb::cast<std::size_t>(position)]);
  }
  return effects(returned, assigned, kept, library == Library::outline);
}

}  // namespace frit::python
