#include "frontend/live/calls.h"

#include <frit/compare.h>
#include <frit/profile.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "frontend/compare/compare.h"
#include "frontend/dispatch/generator.h"
#include "frontend/explain/profiler.h"
#include "frontend/live/recorder.h"
#include "frontend/live/tape_player.h"
#include "frontend/trace/journal.h"
#include "ir/base/fail.h"

namespace frit {
namespace {

using detail::Body;
using detail::Function;
using detail::Leaves;
using frontend::Journal;
using frontend::VariantCache;
using frontend::live::Recorder;
using frontend::live::Tape;

/// Records the body, and puts back the variables that it assigns.
class Rehearsal {
 public:
  Rehearsal(const Function& function, const Body& body, const Leaves& arguments)
      : cache_(function.cache()), recorder_(function, arguments, 0, Recorder::Purpose::rehearsal) {
    try {
      const Journal journal;
      const Leaves results = recorder_.record_body(body);
      const std::size_t returned = results.assigned_from.value_or(results.tensors.size());
      recorder_.close_tape(std::span(results.tensors).first(returned));
    } catch (...) {
      recorder_.roll_back();
      throw;
    }
  }

  /// What the journal could not reach, such as a new item of a container, must not stay pending.
  void finish() { recorder_.roll_back(); }

  /// Its variant is null if a call would run eagerly.
  VariantCache::Match match() {
    const VariantCache::Match& match = recorder_.find_or_compile();
    if (match.variant == nullptr && cache_.options().raise_at_max_variants) {
      raise_at_limit();
    }
    return match;
  }

  [[noreturn]] void raise_at_limit() {
    throw Error(Error::Kind::resource, cache_.limit_message(recorder_.why_not_newest()));
  }

  [[nodiscard]] const Tape& tape() const { return recorder_.tape(); }

  /// Runs the ops that the body called, one by one, and returns all the tape's outputs.
  [[nodiscard]] Body eager_body() const {
    return [this](const Leaves& arguments) {
      std::vector<Tensor> results;
      run_eagerly(tape(), arguments.tensors, results);
      Leaves outputs;
      for (const frontend::live::Ref output : tape().outputs) {
        outputs.tensors.push_back(output < 0 ? arguments.tensors[~output] : results[output]);
      }
      return outputs;
    };
  }

 private:
  VariantCache& cache_;
  Recorder recorder_;
};

/// Calls `use`, and then finishes the rehearsal even if that raises.
template <class Use>
auto finishing(Rehearsal& rehearsal, const Use& use) {
  std::optional<decltype(use())> result;
  try {
    result = use();
  } catch (...) {
    rehearsal.finish();
    throw;
  }
  rehearsal.finish();
  return *std::move(result);
}

/// The body, with the variables that it assigns put back after each run. Their old tensors are
/// appended to `replaced`.
Body journaled(const Body& body, std::vector<Tensor>& replaced) {
  return [&body, &replaced](const Leaves& arguments) {
    const Journal journal;
    Leaves results = body(arguments);
    for (const Tensor& old : journal.replaced()) {
      replaced.push_back(old);
    }
    return results;
  };
}

/// The outputs past those that the function returned are what it assigned.
void name_assigned_rows(const Tape& tape, Report& report) {
  for (std::size_t output = tape.returned; output < tape.outputs.size(); ++output) {
    for (Report::Row& row : report.rows) {
      if (row.name == fmt::format("result {}", output)) {
        row.name = fmt::format("assigned {}", output - tape.returned);
      }
    }
  }
}

bool reads_any(const frontend::Variant& variant, std::span<const Tensor> tensors) {
  return std::ranges::any_of(variant.sources, [&](const frontend::InputSource& source) {
    return source.captured.defined() && std::ranges::any_of(tensors, [&](const Tensor& tensor) {
             return tensor.defined() &&
                    &frontend::state_of(tensor) == &frontend::state_of(source.captured);
           });
  });
}

}  // namespace

Leaves frontend::live::call(const Function& function, const Body& body, const Leaves& arguments,
                            std::size_t destinations) {
  Recorder recorder(function, arguments, destinations, Recorder::Purpose::call);
  // The plain function would have done all that comes before an exception.
  const auto finish_early = [&recorder] {
    recorder.close_tape({});
    if (recorder.tape().writes || !recorder.tape().outputs.empty()) {
      recorder.run_op_by_op();
    }
  };
  const auto record = [&] {
    try {
      Leaves results = recorder.record_body(body);
      recorder.close_tape(results.tensors);
      return results;
    } catch (const Error& error) {
      // What cannot be traced is no error of the plain function, so none of the call is made.
      error.kind() == Error::Kind::trace ? recorder.roll_back() : finish_early();
      throw;
    } catch (...) {
      finish_early();
      throw;
    }
  };
  Leaves results = record();
  recorder.run();
  for (Tensor& result : results.tensors) {
    settle(result);
  }
  return results;
}

void frontend::live::prepare(const Function& function, const Body& body, const Leaves& arguments) {
  refuse_in_trace("prepare or compare");
  if (!function.liveness().is_live) {
    std::vector<Tensor> replaced;
    function.cache().prepare(journaled(body, replaced), arguments).variant->prepare();
    return;
  }
  Rehearsal rehearsal(function, body, arguments);
  finishing(rehearsal, [&] {
    if (rehearsal.match().variant == nullptr) {
      rehearsal.raise_at_limit();
    }
    rehearsal.match().variant->prepare();
    return true;
  });
}

Function frontend::live::traced_once(const Function& function, const Body& body,
                                     Assignments assignments) {
  refuse_in_trace("save");
  const std::shared_ptr<const Variant> newest = function.cache().newest();
  Function once = function;
  std::vector<Tensor> replaced;
  // A trace that runs once could not fill what it left behind in the user's containers.
  const bool leaves_tensors = newest->script != nullptr && newest->script->assigns;
  if (newest->script != nullptr && newest->script->destinations == 0 && !leaves_tensors) {
    once = Function(function.cache().options());
    // As an earlier variant, the newest makes the same sizes symbolic.
    const std::array earlier = {&newest->signature};
    once.cache().extend([&](VariantCache::Variants /*none*/) {
      return trace_variant(journaled(body, replaced), newest->script->example,
                           {.options = once.cache().options(), .earlier = earlier});
    });
  }
  const std::shared_ptr<const Variant> variant = once.cache().newest();
  if (assignments == Assignments::refused &&
      (leaves_tensors || variant->assigns_parameters || reads_any(*variant, replaced))) {
    fail(Error::Kind::unsupported,
         "save: the function assigns a captured tensor or a reference parameter, and a saved model "
         "has no variables; write the tensor in place with copy_, or return the new one");
  }
  return once;
}

Report detail::compare_with_state(const Function& function, const Body& body,
                                  const Leaves& arguments, const Tolerance& tolerance) {
  if (frontend::is_tracing()) {
    fail(Error::Kind::trace, "cannot compare while a function is traced");
  }
  std::vector<Tensor> replaced;
  const Body plain = journaled(body, replaced);
  if (!function.liveness().is_live) {
    Report report = compare(function, plain, arguments, tolerance);
    if (!replaced.empty()) {
      report.problems.emplace_back(
          "the function assigns a tensor that it captured, which calls with trace_once do not do");
    }
    return report;
  }

  const int threads = function.cache().options().threads;
  std::optional<Rehearsal> rehearsal;
  try {
    rehearsal.emplace(function, body, arguments);
  } catch (const Error& error) {
    const auto raise_again = [&error]() -> VariantCache::Match { throw error; };
    return frontend::compare_variant(raise_again, plain, arguments, tolerance, threads);
  }
  // Both sides come from one run of the body: a second might count or draw differently.
  return finishing(*rehearsal, [&] {
    const Tape& tape = rehearsal->tape();
    Report report =
        frontend::compare_variant([&] { return rehearsal->match(); }, rehearsal->eager_body(),
                                  tape.arguments, tolerance, threads);
    name_assigned_rows(tape, report);
    return report;
  });
}

Profile detail::profile_with_state(const Function& function, const Body& body,
                                   const Leaves& arguments) {
  if (frontend::is_tracing()) {
    fail(Error::Kind::trace, "cannot profile while a function is traced");
  }
  if (!function.liveness().is_live) {
    std::vector<Tensor> replaced;
    return profile(function, journaled(body, replaced), arguments);
  }
  Rehearsal rehearsal(function, body, arguments);
  return finishing(rehearsal, [&] {
    const VariantCache::Match match = rehearsal.match();
    const Leaves& all = rehearsal.tape().arguments;
    return match.variant != nullptr
               ? frontend::profile_call(match, all, function.cache().options().threads)
               : frontend::profile_body(rehearsal.eager_body(), all);
  });
}

}  // namespace frit
