#include "frontend/compare.h"

#include <frit/gpu.h>

#include <cmath>
#include <unordered_set>

#include "frontend/access.h"
#include "frontend/cause.h"
#include "frontend/devices.h"
#include "frontend/outcome.h"
#include "frontend/sandbox.h"
#include "ir/fail.h"

namespace frit::frontend {
namespace {

using detail::Leaves;
using runtime::Array;

Reachable reachable_from(const Leaves& arguments, const Variant* variant) {
  std::unordered_set<std::size_t> written;
  if (variant != nullptr) {
    written.insert(variant->written_inputs.begin(), variant->written_inputs.end());
  }
  Reachable reachable;
  const auto add = [&](std::string name, const Tensor& tensor, std::size_t input) {
    reachable.names.push_back(std::move(name));
    reachable.arrays.push_back(array_of(tensor));
    reachable.written.push_back(written.contains(input));
    if (input < arguments.tensors.size() || written.contains(input)) {
      reachable.to_copy.push_back(array_of(tensor));
    }
  };
  for (std::size_t index = 0; index < arguments.tensors.size(); ++index) {
    add(fmt::format("arg{}", index), arguments.tensors[index], index);
  }
  for (std::size_t index = 0; variant != nullptr && index < variant->sources.size(); ++index) {
    const InputSource& source = variant->sources[index];
    if (source.kind == InputSource::Kind::captured) {
      add(variant->input_name(index), source.captured, index);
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
  Leaves results = variant.writes_are_isolated(inputs) ? variant.run(inputs, match.symbols, threads)
                                                       : variant.run_eagerly(inputs, match.symbols);
  synchronize(variant.device);
  return results;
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

void check_tolerance(const Tolerance& tolerance) {
  for (const double bound : {tolerance.absolute.value_or(0), tolerance.relative.value_or(0)}) {
    if (!std::isfinite(bound) || bound < 0) {
      fail(Error::Kind::argument, "compare: a tolerance must be finite and at least 0, got {}",
           bound);
    }
  }
}

}  // namespace

Report compare_variant(const std::function<VariantCache::Match()>& prepare,
                       const detail::Body& body, const Leaves& arguments,
                       const Tolerance& tolerance, int threads, double search_seconds) {
  if (Trace::current() != nullptr) {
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
  Sandbox compiled_side(reachable.to_copy, reachable.arrays, generator,
                        Sandbox::Place::same_device);
  if (!compiled.error) {
    compiled = observe(compiled_side, reachable,
                       [&] { return run_compiled(compiled_side, match, arguments, threads); });
  }
  const Bounds bounds =
      match.variant ? bounds_for(match.variant->traced.graph, reachable, tolerance) : Bounds{};
  Report report;
  {
    // Leaving it undoes what eager wrote outside the copies, which may include its results.
    Sandbox eager_side(reachable.to_copy, reachable.arrays, generator);
    const Outcome eager = observe(eager_side, reachable, [&] {
      const Sandbox::Entered entered(eager_side);
      const DefaultDevice scope(device_of(arguments));
      return body(arguments);
    });
    report = compare_outcomes(eager, compiled, reachable, bounds);
  }
  if (!report.ok() && match.variant != nullptr && search_seconds > 0) {
    const std::vector<Array> inputs = inputs_of(*match.variant, arguments, generator);
    find_cause({*match.variant, inputs, match.symbols, threads, reachable, bounds, compiled},
               search_seconds, report);
  }
  return report;
}

}  // namespace frit::frontend

frit::Report frit::detail::compare(const Function& function, const Body& body,
                                   const Leaves& arguments, const Tolerance& tolerance) {
  frontend::VariantCache& cache = function.cache();
  return frontend::compare_variant([&] { return cache.prepare(body, arguments); }, body, arguments,
                                   tolerance, cache.options().threads);
}
