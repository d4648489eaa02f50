#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/types/tensor_type.h"

namespace frit::ir {

/// Memory into which one output of a functional graph is stored.
struct Destination {
  /// Its layout, in which no two elements coincide. The offset is 0.
  TensorType type;
  /// The input that is overwritten, or none for memory that each call allocates.
  std::optional<std::size_t> input;
};

/// One tensor that the function returns: a view of an input or of a new destination.
struct Returned {
  enum class Base : std::uint8_t { input, destination };
  Base base;
  std::size_t index;
  /// The offset counts from the base's first element.
  TensorType type;
};

/// What a functional graph leaves out: the layouts, aliasing and writes that a caller can see.
struct Boundary {
  std::vector<TensorType> inputs;
  /// One for each output of the functional graph.
  std::vector<Destination> destinations;
  std::vector<Returned> results;
};

}  // namespace frit::ir
