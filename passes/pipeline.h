#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/target.h"
#include "ir/graph/graph.h"
#include "ir/program/boundary.h"
#include "ir/program/program.h"

namespace frit::passes {

struct Decisions;

struct Compilation {
  /// Functional, simplified, and made of primitives alone.
  ir::Graph decomposed;
  ir::Program program;
  /// Takes the function's inputs, and gives those that `program` has after them.
  std::optional<ir::Program> setup;
  /// What `setup` was made from.
  ir::Graph setup_graph;
  /// The inputs on which the setup's results may depend.
  std::vector<std::size_t> frozen_inputs;
};

/// Prints the result of a pass. It is empty for a pass whose result is part of the program.
using PassText = std::function<std::string()>;
/// Called as each pass ends. The text may be asked for only during the call.
using PassObserver = std::function<void(std::string_view pass, const PassText& text)>;

/// Runs every pass on a traced graph, under the SymbolScope of its trace, to which guards may be
/// added. The program assumes that no written input overlaps another input. What depends only
/// on inputs that `may_freeze` marks, and that are not written, goes into the setup. The passes
/// note what they do in `decisions`, unless that is null.
Compilation run_pipeline(const ir::Graph& traced, const ir::Target& target,
                         const PassObserver& observe, std::vector<bool> may_freeze = {},
                         Decisions* decisions = nullptr);

}  // namespace frit::passes
