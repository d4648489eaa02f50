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
  /// Along this outer axis such rows read the same elements, which are best transposed only once.
  std::optional<ir::SymInt> sharing_axis;
  /// Otherwise each sweep may have a vector axis of its own.
  std::vector<std::optional<Vectorized>> within_sweeps;
};

/// Chooses the vector axes with the fewest estimated instructions, by strides and extents.
VectorPlan plan_vectors(const Kernel& kernel, const ir::Target& target);

/// Roughly the instructions that one vector of the sweep's body takes.
int instructions_in(const Sweep& sweep);

}  // namespace frit::passes
