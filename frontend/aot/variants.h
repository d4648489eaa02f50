#pragma once

#include <string>
#include <vector>

#include "frontend/compile/variant.h"
#include "frontend/model/model.h"
#include "passes/pipeline.h"
#include "runtime/aot/description.h"

namespace frit::frontend::aot {

/// The model's graph, traced for some example sizes and taken through the passes.
struct Plan {
  /// It has no machine code. Its guards include those that the passes added.
  Variant variant;
  passes::Compilation compilation;
  /// Those that can be checked before the call runs.
  std::vector<runtime::aot::FileGuard> file_guards;
};

struct Plans {
  /// The first is for the given sizes. All have the same signature, and the same sources.
  std::vector<Plan> all;
  /// Empty, unless some call that the file allows is known to pass no plan's guards.
  std::string warning;
};

/// The passes may assume more of sizes than the file does, where the JIT would compile again. So
/// this looks for calls that the file allows and no plan serves, and makes a plan for each.
/// `examples` has a value for each of the file's symbols, and becomes the model's own examples.
Plans make_plans(detail::ModelState& model, const std::vector<std::int64_t>& examples,
                 const ir::Target& target, bool fixes_sizes);

}  // namespace frit::frontend::aot
