#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/sizes/guards.h"

// The file form of a graph, which docs/graph-format.md specifies.
namespace frit::ir {

struct Interface;

struct SavedSymbol {
  std::int64_t example = 0;
  bool may_be_negative = false;
  bool operator==(const SavedSymbol&) const = default;
};

/// A traced graph with all that it assumes of its sizes.
struct SavedGraph {
  Graph graph;
  /// Element `n` describes symbol `n`.
  std::vector<SavedSymbol> symbols;
  std::vector<Guard> guards;
  /// See SymbolScope::exact_layouts.
  bool exact_layouts = false;
  /// How the graph is called. If null, it takes its placeholders and returns its outputs.
  std::shared_ptr<const Interface> interface = {};
};

std::string to_json(const SavedGraph& saved);

/// Gives the op that a file means by a name, or null.
using OpFinder = Op (*)(std::string_view name);

/// Validates the text and infers every type again, under a scope of its own. The guards are those
/// in the text, then any more that inference needed. Placeholders come first. Errors name the
/// place.
SavedGraph from_json(std::string_view text, OpFinder find = find_op);

}  // namespace frit::ir
