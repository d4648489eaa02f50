#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ir/format/graph_json.h"
#include "runtime/core/array.h"

namespace frit::detail {

/// A graph that differs from eager when it is compiled, and the inputs on which it does.
struct Reproducer {
  /// The examples of its symbols are their values for these inputs.
  ir::SavedGraph saved;
  /// One for each placeholder, on the CPU.
  std::vector<runtime::Array> inputs;
  std::vector<bool> frozen;
  /// The cuts around the nodes that are thought to show the mismatch alone, or 0 and 0 if unknown.
  std::size_t first = 0;
  std::size_t last = 0;

  /// The graph as JSON, with a distinct name for each input, and the frozen inputs marked as
  /// weights.
  [[nodiscard]] std::string to_json() const;
  /// Writes that, and the inputs beside it. `sources` keeps the lines of the user's program.
  void save(const std::string& path, bool sources = false) const;
};

/// "case.safetensors" for "case.json". Raises unless the path ends in ".json".
std::string inputs_path_for(const std::string& graph_path);
/// Raises unless both files can be written. The user has not named that of the inputs, so it may
/// replace only the inputs of the reproducer that the graph replaces.
void check_reproducer_paths(const std::string& graph_path);

}  // namespace frit::detail
