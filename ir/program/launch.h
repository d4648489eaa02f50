#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/sizes/sym_int.h"

namespace frit::ir {

using BufferId = std::uint32_t;

/// The error to raise when a check in a kernel fails. See prim.check.
struct Failure {
  std::string message;
  std::optional<SymInt> limit;
};

/// One call of a generated kernel.
struct Launch {
  std::size_t kernel = 0;
  std::vector<BufferId> buffers;
  /// The values of the kernel's own symbols.
  Shape sizes;
  std::vector<Failure> failures;
  /// A CPU kernel takes any range of [0, items). On a GPU an item is one block's work, and the
  /// blocks stride over the items, so that a grid of any size from 1 to `items` is right.
  SymInt items;
  /// Roughly the instructions in one item, from which the grain is chosen.
  SymInt item_cost;
  /// For each thread of a CPU, or each block of a GPU's grid. There it is a multiple of 16.
  SymInt scratch_bytes;
  /// The threads in each block of a GPU's grid.
  int block_threads = 0;
};

}  // namespace frit::ir
