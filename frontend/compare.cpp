#include "frontend/compare.h"

#include <frit/gpu.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_set>

#include "frontend/access.h"
#include "frontend/compare_values.h"
#include "frontend/devices.h"
#include "frontend/sandbox.h"
#include "ir/dtypes.h"
#include "ir/fail.h"

namespace frit::frontend {
namespace {

using detail::Leaves;
using runtime::Array;

/// The tensors that the function is given or has captured.
struct Reachable {
  std::vector<std::string> names;
  std::vector<Array> arrays;
  /// Whether the compiled code writes each.
  std::vector<bool> written;
  /// Both sides work on copies of the arguments and of whatever is written, and share the rest.
  std::vector<Array> to_copy;

  void add(std::string name, const Array& array, bool is_argument, bool is_written) {
    names.push_back(std::move(name));
    arrays.push_back(array);
    written.push_back(is_written);
    if (is_argument || is_written) {
      to_copy.push_back(array);
    }
  }
};

Reachable reachable_from(const Leaves& arguments, const Variant* variant) {
  std::unordered_set<std::size_t> written;
  if (variant != nullptr) {
    written.insert(variant->written_inputs.begin(), variant->written_inputs.end());
  }
  Reachable reachable;
  for (std::size_t index = 0; index < arguments.tensors.size(); ++index) {
    reachable.add(fmt::format("arg{}", index), array_of(arguments.tensors[index]), true,
                  written.contains(index));
  }
  for (std::size_t index = 0; variant != nullptr && index < variant->sources.size(); ++index) {
    const InputSource& source = variant->sources[index];
    if (source.kind == InputSource::Kind::captured) {
      reachable.add(variant->input_name(index), array_of(source.captured), false,
                    written.contains(index));
    }
  }
  return reachable;
}

/// What one side did.
struct Outcome {
  std::optional<Error> error;
  Leaves leaves;
  std::vector<Array> results;
  /// One for each reachable tensor.
  std::vector<Array> inputs;
};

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

void compare_errors(const Outcome& eager, const Outcome& compiled, Report& report) {
  if (eager.error && compiled.error && eager.error->kind() == compiled.error->kind()) {
    report.shared_error = eager.error->what();
    return;
  }
  const auto describe = [](const Outcome& outcome) {
    return outcome.error ? fmt::format("raised \"{}\"", outcome.error->what()) : "did not raise";
  };
  report.problems.push_back(
      fmt::format("eager {}, but compiled {}", describe(eager), describe(compiled)));
}

bool same_scalar(const Scalar& left, const Scalar& right) {
  return left.kind() == right.kind() &&
         (left == right || (std::isnan(left.to_double()) && std::isnan(right.to_double())));
}

/// What a caller could learn about a result's memory by writing through it.
std::string aliasing_of(const Outcome& outcome, std::size_t position, const Reachable& reachable) {
  const Array& result = outcome.results[position];
  for (std::size_t index = 0; index < outcome.inputs.size(); ++index) {
    const Array& input = outcome.inputs[index];
    if (may_overlap(result, input)) {
      ir::Shape strides;
      for (std::int64_t axis = 0; axis < result.rank(); ++axis) {
        strides.emplace_back(result.sizes[axis] == 1 ? 0 : result.strides[axis]);
      }
      return fmt::format("a view of {} at byte {} with strides {}", reachable.names[index],
                         result.data - input.data, to_string(strides));
    }
  }
  for (std::size_t index = 0; index < position; ++index) {
    if (may_overlap(result, outcome.results[index])) {
      return fmt::format("in the memory of result {}", index);
    }
  }
  return "in memory of its own";
}

/// For each node, the coarsest dtype in which anything that leads to it is computed. A write may
/// reach any later node. The output node's entry covers the writes alone.
std::vector<DType> precisions_of(const ir::Graph& graph) {
  std::vector<DType> precisions;
  DType written = DType::f64;
  for (const ir::Node& node : graph.nodes()) {
    DType precision = written;
    if (node.kind == ir::Node::Kind::call) {
      for (const ir::ValueId operand : node.call.operands) {
        precision = coarser(precision, precisions[operand.node]);
      }
      if (!node.is_view && !node.types.empty()) {
        precision = coarser(precision, node.types.front().dtype);
      }
      written = node.call.op->traits.writes ? precision : written;
    }
    precisions.push_back(precision);
  }
  return precisions;
}

/// Results may cancel to far less than the inputs that made them, and keep those inputs' errors.
double least_scale_of(const Reachable& reachable) {
  std::optional<double> largest;
  for (const Array& array : reachable.arrays) {
    if (largest < 1.0 && ir::category_of(array.dtype) >= ir::Category::floating) {
      largest = std::max(largest.value_or(0), largest_magnitude(moved_to({}, array)));
    }
  }
  return std::min(largest.value_or(1), 1.0);
}

Report compare_outcomes(const Outcome& eager, const Outcome& compiled, const ir::Graph& graph,
                        const Reachable& reachable, const Tolerance& tolerance) {
  Report report;
  if (eager.results.size() != compiled.results.size()) {
    report.problems.push_back(fmt::format("eager returned {} tensors, but compiled returned {}",
                                          eager.results.size(), compiled.results.size()));
  } else if (eager.leaves.structure != compiled.leaves.structure ||
             !std::ranges::equal(eager.leaves.scalars, compiled.leaves.scalars, same_scalar)) {
    report.problems.emplace_back("the results differ in their nesting or in a plain value");
  }

  const std::vector<DType> precisions = precisions_of(graph);
  const double least_scale = least_scale_of(reachable);
  for (std::size_t index = 0; index < std::min(eager.results.size(), compiled.results.size());
       ++index) {
    const Array& wanted = eager.results[index];
    const Array& actual = compiled.results[index];
    const auto differ = [&](const std::string& in_eager, const std::string& in_compiled) {
      if (in_eager != in_compiled) {
        report.problems.push_back(fmt::format("result {} is {} in eager, but {} when compiled",
                                              index, in_eager, in_compiled));
      }
      return in_eager != in_compiled;
    };
    if (differ(to_string(wanted.type()), to_string(actual.type()))) {
      continue;
    }
    differ(aliasing_of(eager, index, reachable), aliasing_of(compiled, index, reachable));
    const DType precision = coarser(precisions[graph.outputs()[index].node], precisions.back());
    report.rows.push_back(compare_values(wanted, actual, tolerance, {precision, least_scale}));
    report.rows.back().name = fmt::format("result {}", index);
  }

  for (std::size_t index = 0; index < reachable.arrays.size(); ++index) {
    if (eager.inputs[index].data == compiled.inputs[index].data) {
      continue;
    }
    Report::Row row = compare_values(eager.inputs[index], compiled.inputs[index], tolerance,
                                     {precisions.back(), least_scale});
    if (reachable.written[index] || row.absolute_error > 0) {
      row.name = "written " + reachable.names[index];
      report.rows.push_back(std::move(row));
    }
  }
  return report;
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
                       const Tolerance& tolerance, int threads) {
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
  Sandbox eager_side(reachable.to_copy, reachable.arrays, generator);
  if (!compiled.error) {
    compiled = observe(compiled_side, reachable,
                       [&] { return run_compiled(compiled_side, match, arguments, threads); });
  }
  const Outcome eager = observe(eager_side, reachable, [&] {
    const Sandbox::Entered entered(eager_side);
    const DefaultDevice scope(device_of(arguments));
    return body(arguments);
  });

  if (eager.error || compiled.error) {
    Report report;
    compare_errors(eager, compiled, report);
    return report;
  }
  return compare_outcomes(eager, compiled, match.variant->traced.graph, reachable, tolerance);
}

}  // namespace frit::frontend

frit::Report frit::detail::compare(const Function& function, const Body& body,
                                   const Leaves& arguments, const Tolerance& tolerance) {
  frontend::VariantCache& cache = function.cache();
  return frontend::compare_variant([&] { return cache.prepare(body, arguments); }, body, arguments,
                                   tolerance, cache.options().threads);
}
