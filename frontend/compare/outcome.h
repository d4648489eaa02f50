#pragma once

// What one run of a function did, and how two runs differ.

#include <frit/compare.h>

#include <optional>
#include <string>
#include <vector>

#include "frontend/compare/compare_values.h"
#include "ir/graph/graph.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// The tensors that the function is given or has captured, in the order of their placeholders.
struct Reachable {
  std::vector<std::string> names;
  std::vector<runtime::Array> arrays;
  /// Whether the compiled code writes each.
  std::vector<bool> written;
  /// Each run works on copies of the arguments and of whatever is written, and shares the rest.
  std::vector<runtime::Array> to_copy;
};

/// The results, writes and error of one run. Its arrays are on the CPU.
struct Outcome {
  std::optional<Error> error;
  detail::Leaves leaves;
  std::vector<runtime::Array> results;
  /// One for each reachable tensor.
  std::vector<runtime::Array> inputs;

  /// The tensor that a row of a report speaks of.
  [[nodiscard]] const runtime::Array& tensor_of(const Report::Row& row,
                                                const Reachable& reachable) const;
};

/// How far two outcomes may differ.
struct Bounds {
  Tolerance tolerance;
  std::vector<ErrorModel> results;
  ErrorModel writes;
};

Bounds bounds_for(const ir::Graph& graph, const Reachable& reachable, const Tolerance& tolerance);

Report compare_outcomes(const Outcome& eager, const Outcome& compiled, const Reachable& reachable,
                        const Bounds& bounds);

}  // namespace frit::frontend
