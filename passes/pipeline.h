#pragma once

#include <functional>
#include <string_view>

#include "ir/boundary.h"
#include "ir/graph.h"
#include "ir/program.h"
#include "ir/target.h"

namespace frit::passes {

struct Compilation {
  /// Functional, simplified, and made of primitives alone.
  ir::Graph decomposed;
  ir::Program program;
};

/// Told the name of each pass as it ends, with its result if that is a graph.
using PassObserver = std::function<void(std::string_view pass, const ir::Graph* graph)>;

/// Runs every pass on a traced graph, under the SymbolScope of its trace, to which guards may be
/// added. The program assumes that no written input overlaps another input.
Compilation run_pipeline(const ir::Graph& traced, const ir::Target& target,
                         const PassObserver& observe);

}  // namespace frit::passes
