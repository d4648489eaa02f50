#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/format/graph_json.h"

namespace frit::ir {

/// What makes a function of a saved graph: where each input comes from, and what is returned. Plain
/// values are None, a bool, an integer (which may be symbolic), a float or a string.
struct Interface {
  struct Weight {
    /// The name of a tensor in the model's file.
    std::string stored;
    /// If set, the input is a view of the stored elements, which begins at this one.
    std::optional<std::int64_t> start = {};
  };

  struct Input {
    std::string name;
    /// The position among the graph's inputs.
    std::optional<std::size_t> placeholder = {};
    /// What the argument must equal. An input that has no placeholder has this.
    std::optional<Argument> value = {};
    std::optional<Weight> weight = {};
    bool is_random_key = false;
    /// Whether that key is a branch's or a loop's, which come from a stream of their own.
    bool is_flow_key = false;
  };

  struct Result {
    enum class Kind : std::uint8_t { output, value, tuple, list, dict };
    Kind kind = Kind::tuple;
    /// The key of an item of a dict, or the field of a named tuple.
    std::string name = {};
    /// The position among the graph's outputs.
    std::size_t output = 0;
    Argument value = {};
    std::vector<Result> items = {};
  };

  /// Arguments are in the order of the function's parameters.
  std::vector<Input> inputs;
  /// If not set, the graph's only output, or else a tuple of them all.
  std::optional<Result> returns = {};
  /// Whether the graph holds only for arguments that have their placeholders' strides.
  bool fixed_layouts = false;
  /// Whether it holds only if the arguments that it writes overlap no others.
  bool isolated_writes = false;
  /// The guards whose cause is known, each with the place in the user's program.
  std::vector<std::pair<Guard, std::string>> guard_sources = {};

  /// Empty if it is not known.
  [[nodiscard]] std::string_view source_of(const Guard& guard) const {
    for (const auto& [known, source] : guard_sources) {
      if (known == guard) {
        return source;
      }
    }
    return {};
  }
};

/// The graph's own or, if it has none, one that takes each placeholder as an argument.
inline Interface interface_of(const SavedGraph& saved) {
  if (saved.interface != nullptr) {
    return *saved.interface;
  }
  Interface interface;
  for (const ValueId input : saved.graph.inputs()) {
    interface.inputs.push_back({saved.graph.node_of(input).name, interface.inputs.size()});
  }
  return interface;
}

}  // namespace frit::ir
