#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/core/array.h"

// A process-wide table of the values that variants have computed from frozen weights, so that all
// that need the same packed weight share one copy. It keeps no value alive.
namespace frit::frontend {

/// How one such value is computed.
struct Recipe {
  /// Only the nodes that the value needs, in an order that the rest of the setup does not affect.
  std::shared_ptr<const ir::Graph> graph;
  /// For each input of that graph, its position among the setup's inputs.
  std::vector<std::size_t> inputs;
};

/// One for each output of the setup.
std::vector<Recipe> recipes_of(const ir::Graph& setup);

/// A frozen weight, as it was when a value was computed from it.
struct Ingredient {
  const std::byte* data = nullptr;
  runtime::Extents strides;
  std::uint64_t checksum = 0;

  bool operator==(const Ingredient&) const = default;
};

/// Finds only a value that is on `device`, since a weight on the CPU may serve any device.
std::optional<runtime::Array> find_shared(const Recipe& recipe,
                                          const std::vector<Ingredient>& ingredients,
                                          Device device);
void share(const Recipe& recipe, std::vector<Ingredient> ingredients, runtime::Array value);

}  // namespace frit::frontend
