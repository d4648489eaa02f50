#pragma once

#include <optional>
#include <vector>

#include "ir/base/target.h"
#include "passes/loops/sweeps.h"

namespace frit::passes {

/// An axis that runs `unroll` vectors of `lanes` at a time.
struct Vectorized {
  ir::SymInt axis;
  int lanes = 1;
  int unroll = 1;

  [[nodiscard]] int step() const { return lanes * unroll; }
};

struct VectorPlan {
  /// If set, whole rows run side by side in the lanes, and the sweeps' own loops are scalar.
  std::optional<Vectorized> across_rows;
  /// An outer axis along which such rows read the same elements, which are transposed only once.
  std::optional<ir::SymInt> sharing_axis;
  /// An outer axis along which a stencil slides while its weights stay the same. It becomes a loop
  /// inside the vector loop, so that the weights stay in registers.
  std::optional<ir::SymInt> sliding_axis;
  /// Otherwise each sweep may have a vector axis of its own.
  std::vector<std::optional<Vectorized>> within_sweeps;
};

/// Chooses the vector axes that take the fewest estimated instructions. A softmax of 1000 x 1000
/// gets vectors along each row. One of 1000 x 5 gets a row in each lane.
VectorPlan plan_vectors(const Kernel& kernel, const ir::Target& target);

/// Roughly the instructions that one vector of the sweep's body takes.
int instructions_in(const Sweep& sweep);

}  // namespace frit::passes
