// What frit says about a compiled function: statistics, comparisons and profiles.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <sstream>

#include "frontend/compare/compare_values.h"
#include "frontend/dispatch/access.h"
#include "frontend/explain/page.h"
#include "frontend/explain/profiler.h"
#include "frontend/python/values.h"
#include "ir/base/fail.h"

namespace frit::python {
namespace {

using namespace nb::literals;

Report::Row compare_values(std::string name, nb::handle eager, nb::handle compiled,
                           std::optional<double> absolute, std::optional<double> relative,
                           std::optional<int> precision) {
  const auto array_from = [](nb::handle object) {
    const std::optional<Imported> imported = import_tensor(object, Gradients::ignore);
    return frontend::array_of(imported ? imported->tensor.to(Device()) : Tensor());
  };
  const runtime::Array wanted = array_from(eager);
  const runtime::Array actual = array_from(compiled);
  if (wanted.dtype != actual.dtype || wanted.sizes != actual.sizes) {
    fail(Error::Kind::shape, "cannot compare {} with {}", to_string(wanted.type()),
         to_string(actual.type()));
  }
  const DType computed_in = precision ? static_cast<DType>(*precision) : DType::f64;
  Report::Row row = frontend::compare_values(wanted, actual, {absolute, relative},
                                             {frontend::coarser(computed_in, wanted.dtype)});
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

void bind_cause(nb::handle report) {
  using Cause = Report::Cause;
  // In the order of Cause::Kind.
  static constexpr std::array<std::string_view, 7> kinds = {
      "op", "fusion", "rounding", "trace", "whole_program", "stale_weight", "tie"};
  const auto construct = [](Cause* self, const std::string& kind, std::string op, std::string node,
                            std::string source, std::string explanation,
                            std::optional<Cause::Errors> from_f64) {
    const auto* const known = std::ranges::find(kinds, kind);
    if (known == kinds.end()) {
      fail(Error::Kind::argument, "there is no kind of cause '{}'", kind);
    }
    new (self) Cause{static_cast<Cause::Kind>(known - kinds.begin()),
                     std::move(op),
                     std::move(node),
                     std::move(source),
                     std::move(explanation),
                     from_f64};
  };
  nb::class_<Cause> cause(report, "Cause");
  nb::class_<Cause::Errors>(cause, "Errors")
      .def(nb::init<double, double>(), "eager"_a, "compiled"_a)
      .def_ro("eager", &Cause::Errors::eager)
      .def_ro("compiled", &Cause::Errors::compiled);
  cause
      .def("__init__", construct, "kind"_a, "op"_a = "", "node"_a = "", "source"_a = "",
           "explanation"_a = "", "from_f64"_a = nb::none())
      .def_prop_ro("kind",
                   [](const Cause& self) {
                     return std::string(kinds.at(static_cast<std::size_t>(self.kind)));
                   })
      .def_ro("op", &Cause::op)
      .def_ro("node", &Cause::node)
      .def_ro("source", &Cause::source)
      .def_ro("explanation", &Cause::explanation)
      .def_ro("from_f64", &Cause::from_f64);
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
  bind_cause(report);
  report
      .def(nb::init<std::vector<Row>, std::vector<std::string>, std::string,
                    std::optional<Report::Cause>>(),
           "rows"_a, "problems"_a, "shared_error"_a = "", "cause"_a = nb::none())
      .def("_with_cause_of",
           [](Report self, const Report& other) {
             self.cause = other.cause;
             self.reproducer = other.reproducer;
             return self;
           })
      .def(
          "save",
          [](const Report& self, const std::filesystem::path& path, bool sources) {
            self.save(path, {.sources = sources});
          },
          "path"_a, nb::kw_only(), "sources"_a = false, nb::call_guard<nb::gil_scoped_release>())
      .def_ro("cause", &Report::cause)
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
             "atol"_a = nb::none(), "rtol"_a = nb::none(), "precision"_a = nb::none());
}

/// Gives the profile of the compiled calls and fallbacks that `run` makes, and their page if that
/// is wanted. Both are empty if it makes none.
std::pair<Profile, std::string> profile_calls(nb::handle run, bool wants_page) {
  frontend::Profiler profiler;  // NOLINT(misc-const-correctness): calls add to it.
  run();
  const bool is_empty = profiler.functions().empty() && profiler.fallbacks().empty();
  if (is_empty || !wants_page) {
    return {profiler.profile(), ""};
  }
  const nb::gil_scoped_release released;
  return {profiler.profile(), frontend::page_of(profiler.functions(), profiler.fallbacks())};
}

void profile_fallback(std::string name, std::string type, std::string reason, std::string source,
                      double seconds, double bytes, std::int64_t calls) {
  if (frontend::Profiler* profiler = frontend::Profiler::current()) {
    profiler->add_fallback(
        {std::move(name), std::move(type), std::move(reason), std::move(source), seconds, bytes},
        calls);
  }
}

void bind_profile(nb::module_& module) {
  nb::class_<Profile> profile(module, "Profile");
  nb::class_<Profile::Step>(profile, "Step")
      .def_ro("name", &Profile::Step::name)
      .def_ro("type", &Profile::Step::type)
      .def_ro("seconds", &Profile::Step::seconds)
      .def_ro("bytes", &Profile::Step::bytes)
      .def_ro("flops", &Profile::Step::flops);
  profile.def_ro("steps", &Profile::steps)
      .def_ro("seconds", &Profile::seconds)
      .def_ro("calls", &Profile::calls)
      .def("__repr__", [](const Profile& self) { return (std::ostringstream() << self).str(); });
  module.def("profile_calls", profile_calls, "run"_a, "wants_page"_a);
  module.def("profile_fallback", profile_fallback, "name"_a, "type"_a, "reason"_a, "source"_a,
             "seconds"_a, "bytes"_a, "calls"_a);
}

}  // namespace

void bind_reports(nb::module_& module) {
  bind_stats(module);
  bind_report(module);
  bind_profile(module);
}

}  // namespace frit::python
