#include "frontend/compare/compare.h"

#include <frit/gpu.h>

#include <cmath>
#include <unordered_set>

#include "frontend/compare/bisection.h"
#include "frontend/compare/outcome.h"
#include "frontend/compile/frozen.h"
#include "frontend/compile/overlaps.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/sandbox.h"
#include "ir/base/fail.h"

namespace frit::frontend {
namespace {

using detail::Leaves;
using runtime::Array;

Reachable reachable_from(const Leaves& arguments, const Variant* variant) {
  std::unordered_set<std::size_t> written;
  if (variant != nullptr) {
    written.insert(variant->written_inputs.begin(), variant->written_inputs.end());
  }
  // The call's own tensors are the first inputs. State comes in the order of its first use.
  const std::size_t own_tensors =
      variant != nullptr ? variant->signature.own_tensors() : arguments.tensors.size();
  Reachable reachable;
  const auto add = [&](std::string name, const Tensor& tensor, std::size_t input) {
    reachable.names.push_back(std::move(name));
    reachable.arrays.push_back(array_of(tensor));
    reachable.written.push_back(written.contains(input));
    // A frozen tensor is not copied: a copy would be frozen afresh, which would hide a stale value.
    const bool is_frozen =
        variant != nullptr && input < variant->may_freeze.size() && variant->may_freeze[input];
    if ((input < own_tensors && !is_frozen) || written.contains(input)) {
      reachable.to_copy.push_back(array_of(tensor));
    }
  };
  for (std::size_t index = 0; index < own_tensors; ++index) {
    add(fmt::format("arg{}", index), arguments.tensors[index], index);
  }
  for (std::size_t index = own_tensors; variant != nullptr && index < variant->sources.size();
       ++index) {
    const InputSource& source = variant->sources[index];
    if (source.kind == InputSource::Kind::captured) {
      add(variant->input_name(index), source.captured, index);
    } else if (source.kind == InputSource::Kind::tensor_argument) {
      add(variant->input_name(index), arguments.tensors[source.argument], index);
    }
  }
  return reachable;
}

Outcome observe(const Sandbox& sandbox, const Reachable& reachable,
                const std::function<Leaves()>& run) {
  Outcome outcome;
  try {
    outcome.leaves = run();
  } catch (const Error& error) {
    outcome.error = error;
  }
  for (const Tensor& result : outcome.leaves.tensors) {
    outcome.results.push_back(sandbox.relocated(array_of(result)));
  }
  for (const Array& input : reachable.arrays) {
    outcome.inputs.push_back(sandbox.relocated(input));
  }
  std::vector<Array*> arrays;
  for (std::vector<Array>* list : {&outcome.results, &outcome.inputs}) {
    for (Array& array : *list) {
      arrays.push_back(&array);
    }
  }
  bring_to_cpu(arrays);
  return outcome;
}

Leaves run_compiled(Sandbox& sandbox, const VariantCache::Match& match, const Leaves& arguments,
                    int threads) {
  const Sandbox::Entered entered(sandbox);
  const Variant& variant = *match.variant;
  Inputs inputs = variant.inputs_for(arguments);
  std::vector<Array> copies;
  copies.reserve(inputs.arrays.size());
  for (const Array*& array : inputs.arrays) {
    array = &copies.emplace_back(sandbox.relocated(*array));
  }
  Leaves results;
  if (variant.writes_are_isolated(inputs)) {
    results = variant.run(inputs, match.symbols, threads);
  } else if (const auto merged = merge_overlaps(variant, inputs, match.symbols)) {
    results = results_of(variant, inputs, match.symbols,
                         variant.merged->run(merged->match, merged->arguments, threads));
  } else {
    results = variant.run_eagerly(inputs, match.symbols);
  }
  synchronize(variant.device);
  return results;
}

Leaves run_body(Sandbox& sandbox, const detail::Body& body, const Leaves& arguments) {
  const Sandbox::Entered entered(sandbox);
  const DefaultDevice scope(device_of(arguments));
  return body(arguments);
}

/// The array of each placeholder, with the random keys that `generator` gives.
std::vector<Array> inputs_of(const Variant& variant, const Leaves& arguments,
                             const PrivateGenerator& generator) {
  Sandbox sandbox({}, {}, generator);
  const Sandbox::Entered entered(sandbox);
  const Inputs inputs = variant.inputs_for(arguments);
  std::vector<Array> arrays;
  arrays.reserve(inputs.arrays.size());
  for (const Array* array : inputs.arrays) {
    arrays.push_back(*array);
  }
  return arrays;
}

std::optional<Report::Cause> find_stale_input(const Variant& variant,
                                              std::span<const Array> inputs) {
  if (variant.frozen == nullptr) {
    return std::nullopt;
  }
  std::vector<const Array*> arrays(inputs.size());
  std::ranges::transform(inputs, arrays.begin(), [](const Array& array) { return &array; });
  const std::vector<std::size_t> stale = variant.frozen->stale_inputs(arrays);
  if (stale.empty()) {
    return std::nullopt;
  }
  const std::string& name = variant.input_name(stale.front());
  return Report::Cause{
      .kind = Report::Cause::Kind::stale_weight,
      .node = name,
      .explanation = fmt::format(
          "The frozen weight '{}', {}, is stale{}: a part of it was written in a way that freeze "
          "does not see, and the compiled code still uses its old values. Call reset() after such "
          "a write, or do not freeze.",
          name, to_string(inputs[stale.front()].type()),
          stale.size() > 1 ? fmt::format(", like {} more", stale.size() - 1) : "")};
}

void check_tolerance(const Tolerance& tolerance) {
  for (const double bound : {tolerance.absolute.value_or(0), tolerance.relative.value_or(0)}) {
    if (!std::isfinite(bound) || bound < 0) {
      fail(Error::Kind::argument, "compare: a tolerance must be finite and at least 0, got {}",
           bound);
    }
  }
}

}  // namespace

VariantCache::Match match_for_call(VariantCache& cache, const detail::Body& body,
                                   const Leaves& arguments) {
  const Options& options = cache.options();
  const bool is_full = std::ssize(cache.variants()) >= options.max_variants;
  try {
    return cache.prepare(body, arguments);
  } catch (const Error& error) {
    if (!is_full || options.raise_at_max_variants || error.kind() != Error::Kind::resource) {
      throw;
    }
    return {};
  }
}

Report compare_variant(const std::function<VariantCache::Match()>& prepare,
                       const detail::Body& body, const Leaves& arguments,
                       const Tolerance& tolerance, int threads, double search_seconds,
                       std::size_t hidden_results) {
  if (is_tracing()) {
    fail(Error::Kind::trace, "cannot compare while a function is traced");
  }
  check_tolerance(tolerance);
  VariantCache::Match match;
  Outcome compiled;
  try {
    match = prepare();
  } catch (const Error& error) {
    compiled.error = error;
  }

  const Reachable reachable = reachable_from(arguments, match.variant.get());
  const PrivateGenerator generator;
  if (match.variant != nullptr) {
    Sandbox side(reachable.to_copy, reachable.arrays, generator, Sandbox::Place::same_device);
    compiled =
        observe(side, reachable, [&] { return run_compiled(side, match, arguments, threads); });
  } else if (!compiled.error) {
    Sandbox side(reachable.to_copy, reachable.arrays, generator);
    compiled = observe(side, reachable, [&] { return run_body(side, body, arguments); });
    // Its results may lie in memory that the sandbox is about to restore.
    const Sandbox kept(compiled.results, compiled.inputs, generator);
    for (std::vector<Array>* arrays : {&compiled.results, &compiled.inputs}) {
      for (Array& array : *arrays) {
        array = kept.relocated(array);
      }
    }
  }
  const Bounds bounds = match.variant
                            ? bounds_for(match.variant->traced.graph, reachable, tolerance)
                            : Bounds{tolerance, std::vector<ErrorModel>(compiled.results.size())};
  Report report;
  {
    // Leaving it undoes what eager wrote outside the copies, which may include its results.
    Sandbox eager_side(reachable.to_copy, reachable.arrays, generator);
    const Outcome eager =
        observe(eager_side, reachable, [&] { return run_body(eager_side, body, arguments); });
    Outcome shown = compiled;
    if (!shown.error) {
      shown.results.resize(shown.results.size() - hidden_results);
      shown.leaves.tensors.resize(shown.results.size());
    }
    report = compare_outcomes(eager, shown, reachable, bounds);
  }
  if (!report.ok() && match.variant != nullptr && search_seconds > 0) {
    const std::vector<Array> inputs = inputs_of(*match.variant, arguments, generator);
    report.cause = find_stale_input(*match.variant, inputs);
    if (!report.cause) {
      find_cause({*match.variant, inputs, match.symbols, threads, reachable, bounds, compiled},
                 search_seconds, report);
    }
  }
  return report;
}

}  // namespace frit::frontend

frit::Report frit::detail::compare(const Function& function, const Body& body,
                                   const Leaves& arguments, const Tolerance& tolerance) {
  frontend::VariantCache& cache = function.cache();
  return frontend::compare_variant([&] { return match_for_call(cache, body, arguments); }, body,
                                   arguments, tolerance, cache.options().threads);
}
