#include "frontend/compare/outcome.h"

#include <algorithm>
#include <cmath>

#include "frontend/dispatch/devices.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::frontend {
namespace {

using runtime::Array;

std::string result_name(std::size_t index) {
  return fmt::format("result {}", index);
}

std::string written_name(const Reachable& reachable, std::size_t index) {
  return "written " + reachable.names[index];
}

Report compare_errors(const Outcome& eager, const Outcome& compiled) {
  if (eager.error && compiled.error && eager.error->kind() == compiled.error->kind()) {
    return {.shared_error = eager.error->what()};
  }
  const auto describe = [](const Outcome& outcome) {
    return outcome.error ? fmt::format("raised \"{}\"", outcome.error->what()) : "did not raise";
  };
  return {
      .problems = {fmt::format("eager {}, but compiled {}", describe(eager), describe(compiled))}};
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

}  // namespace

const Array& Outcome::tensor_of(const Report::Row& row, const Reachable& reachable) const {
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (row.name == result_name(index)) {
      return results[index];
    }
  }
  std::size_t index = 0;
  while (index < inputs.size() && row.name != written_name(reachable, index)) {
    ++index;
  }
  ensure(index < inputs.size(), "a row is of a result or of an input");
  return inputs[index];
}

Bounds bounds_for(const ir::Graph& graph, const Reachable& reachable, const Tolerance& tolerance) {
  const std::vector<DType> precisions = precisions_of(graph);
  const double least_scale = least_scale_of(reachable);
  Bounds bounds{.tolerance = tolerance, .writes = {precisions.back(), least_scale}};
  for (const ir::ValueId output : graph.outputs()) {
    bounds.results.push_back({coarser(precisions[output.node], precisions.back()), least_scale});
  }
  return bounds;
}

Report compare_outcomes(const Outcome& eager, const Outcome& compiled, const Reachable& reachable,
                        const Bounds& bounds) {
  if (eager.error || compiled.error) {
    return compare_errors(eager, compiled);
  }
  Report report;
  if (eager.results.size() != compiled.results.size()) {
    report.problems.push_back(fmt::format("eager returned {} tensors, but compiled returned {}",
                                          eager.results.size(), compiled.results.size()));
  } else if (eager.leaves.structure != compiled.leaves.structure ||
             !std::ranges::equal(eager.leaves.scalars, compiled.leaves.scalars, same_scalar)) {
    report.problems.emplace_back("the results differ in their nesting or in a plain value");
  }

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
    report.rows.push_back(compare_values(wanted, actual, bounds.tolerance, bounds.results[index]));
    report.rows.back().name = result_name(index);
  }

  for (std::size_t index = 0; index < reachable.arrays.size(); ++index) {
    if (eager.inputs[index].data == compiled.inputs[index].data) {
      continue;
    }
    Report::Row row = compare_values(eager.inputs[index], compiled.inputs[index], bounds.tolerance,
                                     bounds.writes);
    if (reachable.written[index] || row.absolute_error > 0) {
      row.name = written_name(reachable, index);
      report.rows.push_back(std::move(row));
    }
  }
  return report;
}

}  // namespace frit::frontend
