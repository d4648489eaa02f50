// `_core.Function`: a compiled Python function of tensors and numbers that reads no Python state,
// such as a region of a PyTorch graph. The GIL is released before the variant cache is entered, and
// taken again only to run the body, so nothing ever waits for the compile lock while holding it.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "frontend/compare/compare.h"
#include "frontend/dispatch/eager.h"
#include "frontend/dispatch/mode.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/explain/page.h"
#include "frontend/python/borrowed_arguments.h"
#include "frontend/python/gil.h"
#include "frontend/python/trees.h"
#include "frontend/save/save.h"

namespace frit::python {
namespace {

using detail::Leaves;
using namespace nb::literals;

class Function {
 public:
  Function(nb::object body, Options options, frontend::CacheSettings settings)
      : body_(std::move(body)), cache_(std::move(options), std::move(settings)) {}

  nb::object call_flat(nb::handle args, int threads) {
    const nb::tuple items(args);
    std::optional<Leaves> results = call_borrowing(items, threads);
    if (!results) {
      results = call_importing(items, threads);
    }
    return TreeReader(*results, {}, Library::torch).next();
  }

  /// The results are in the library of the arguments.
  nb::object call(nb::handle args) {
    Tree arguments{Tree::Role::arguments, Gradients::refuse};
    arguments.add(args);
    const Leaves results =
        without_gil([&] { return cache_.call(body_for(arguments), arguments.leaves); });
    return TreeReader(results, {}, arguments.library).next();
  }

  [[nodiscard]] const frontend::VariantCache& cache() const { return cache_; }

  void prepare(nb::handle args) {
    const Tree arguments = arguments_of(args);
    prepared_ = {.nodes = arguments.nodes, .objects = arguments.objects};
    const nb::gil_scoped_release released;
    cache_.prepare(body_for(arguments), arguments.leaves);
  }

  /// Also generates all of the variant's code, and packs its weights.
  void prepare_to_serve(nb::handle args) {
    const Tree arguments = arguments_of(args);
    const nb::gil_scoped_release released;
    const auto [variant, symbols] = cache_.prepare(body_for(arguments), arguments.leaves);
    variant->prepare();
    variant->pack_weights(symbols, cache_.options().threads);
  }

  Report compare(nb::handle args, const Tolerance& tolerance) {
    const Tree arguments = arguments_of(args);
    const nb::gil_scoped_release released;
    const detail::Body body = body_for(arguments, /*is_compared=*/true);
    return frontend::compare_variant([&] { return cache_.prepare(body, arguments.leaves); }, body,
                                     arguments.leaves, tolerance, cache_.options().threads);
  }

  /// A saver for the variant that was prepared, and outlines of its args, kwargs and results.
  nb::tuple outline() {
    frontend::Saver saver(cache_.newest());
    const Leaves arguments = saver.argument_outline();
    const Leaves results = saver.result_outline();
    return nb::make_tuple(
        std::move(saver),
        TreeReader(arguments, prepared_.nodes, Library::outline, prepared_.objects).next(),
        nb::none(), TreeReader(results, result_nodes_, Library::outline).next());
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) {
      Py_VISIT(nb::inst_ptr<Function>(self)->body_.ptr());
    }
    return 0;
  }

 private:
  static Tree arguments_of(nb::handle args) {
    Tree arguments{Tree::Role::arguments, Gradients::ignore};
    arguments.add(args);
    return arguments;
  }

  Leaves call_importing(const nb::tuple& items, int threads) {
    const Tree arguments = arguments_of(items);
    frontend::CallDetails details{.threads = threads};
    Leaves results = without_gil(
        [&] { return cache_.call(body_for(arguments), arguments.leaves, 0, &details); });
    if (details.variant != nullptr && BorrowedArguments::suit(*details.variant)) {
      spare_ = BorrowedArguments::like(items, arguments.leaves.structure);
    }
    return results;
  }

  /// Gives nothing unless a variant that is already compiled can run on borrowed arguments.
  std::optional<Leaves> call_borrowing(const nb::tuple& items, int threads) {
    // The call takes them, since another thread may call while the GIL is released.
    std::unique_ptr<BorrowedArguments> arguments = std::move(spare_);
    if (arguments == nullptr || frontend::inlines_calls() ||
        frontend::CallObserver::current() != nullptr || !arguments->fill(items)) {
      return std::nullopt;
    }
    std::optional<Leaves> results = without_gil([&]() -> std::optional<Leaves> {
      const auto match = find(arguments->leaves());
      if (match.variant == nullptr || !BorrowedArguments::suit(*match.variant)) {
        return std::nullopt;
      }
      return cache_.run(match, arguments->leaves(), threads);
    });
    spare_ = results ? std::move(arguments) : nullptr;
    return results;
  }

  /// The oldest variant that accepts the arguments, if any.
  [[nodiscard]] frontend::VariantCache::Match find(const Leaves& arguments) const {
    return cache_.inspect([&](frontend::VariantCache::Variants variants) {
      frontend::VariantCache::Match match;
      const auto found = std::ranges::find_if(variants, [&](const auto& variant) {
        return variant->accepts(arguments, match.symbols);
      });
      match.variant = found != variants.end() ? *found : nullptr;
      return match;
    });
  }

  detail::Body body_for(const Tree& given, bool is_compared = false) {
    return [this, &given, is_compared](const Leaves& arguments) {
      const GilHolder gil;
      try {
        const BodyScope scope(BodyScope::View::frit_tensors);
        Tree results{Tree::Role::results};
        results.add(
            body_(*TreeReader(arguments, given.nodes, Library::frit, given.objects).next()));
        result_nodes_ = std::move(results.nodes);
        return std::move(results.leaves);
      } catch (const nb::python_error& error) {
        if (is_compared) {
          rethrow_as_error(error);
        }
        throw;
      }
    };
  }

  nb::object body_;
  Tree prepared_;
  /// Those of the last trace, for `outline`. A function that is called returns only tuples.
  std::vector<nb::object> result_nodes_;
  frontend::VariantCache cache_;
  /// Null unless the last call could have borrowed its arguments. The GIL guards it.
  std::unique_ptr<BorrowedArguments> spare_;
};

void construct(Function* self, nb::object body, const MarkedAxes& dynamic_axes,
               std::vector<std::size_t> dynamic_scalars, int max_variants,
               bool raise_at_max_variants, std::vector<std::size_t> parameters, bool freeze,
               int threads) {
  new (self) Function(
      std::move(body),
      {.dynamic_axes = dynamic_axes_of(dynamic_axes),
       .threads = threads,
       .max_variants = max_variants,
       .raise_at_max_variants = raise_at_max_variants,
       .freeze = freeze},
      {.dynamic_scalars = std::move(dynamic_scalars), .parameters = std::move(parameters)});
}

}  // namespace

void bind_function(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(Function::traverse)}, {0, nullptr}}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots.data()))
      .def("__init__", construct, "body"_a, nb::kw_only(), "dynamic_axes"_a = nb::tuple(),
           "dynamic_scalars"_a = nb::tuple(), "max_variants"_a = Options().max_variants,
           "raise_at_max_variants"_a = false, "parameters"_a = nb::tuple(), "freeze"_a = false,
           "threads"_a = 0)
      .def("call", &Function::call)
      .def("stats", [](const Function& self) { return self.cache().stats(); })
      .def(
          "dump",
          [](const Function& self, const std::string& stage) {
            return frontend::dump_stage(self.cache(), stage);
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("call_flat", &Function::call_flat)
      .def("prepare", [](Function& self, const nb::args& args) { self.prepare(args); })
      .def("prepare_to_serve", &Function::prepare_to_serve)
      .def(
          "_compare",
          [](Function& self, const nb::tuple& args, const nb::dict& /*kwargs*/,
             std::optional<double> atol,
             std::optional<double> rtol) { return self.compare(args, {atol, rtol}); },
          "args"_a, "kwargs"_a, "atol"_a.none(), "rtol"_a.none())
      .def("_outline", &Function::outline);
  module.def("eagerly", [](const nb::callable& run) {
    const frontend::Mode::Entered entered(frontend::default_mode());
    return run();
  });
}

}  // namespace frit::python
