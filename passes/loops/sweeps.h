#pragma once

#include <variant>
#include <vector>

#include "ir/program/loops.h"
#include "passes/loops/fuse.h"

namespace frit::passes {

/// One pass over a row.
struct Sweep {
  /// Independent axes, outermost first.
  ir::Shape axes;
  /// Axes inside those, along which the accumulators run or stores keep their order.
  ir::Shape ordered;
  std::vector<ir::Accumulator> accumulators;
  /// Runs at each point of all the axes. It holds no loop.
  ir::Block body;
  /// Runs at each point of `axes`, with the totals. It holds no loop.
  ir::Block after;

  [[nodiscard]] ir::Shape all_axes() const { return joined(axes, ordered); }
};

/// A fused kernel, before any target's schedule: parallel outer axes around ordered sweeps.
struct Kernel {
  ir::Shape outer;
  std::vector<Sweep> sweeps;
  /// What one row needs of ir::scratch_buffer. Each array there starts on a multiple of 64 bytes.
  ir::SymInt scratch_bytes;
};

using KernelStep = std::variant<Kernel, ir::LibraryCall>;

/// Arranges each group's members in as few sweeps as their dependences allow. A value that stays
/// within its sweep, or is one to a row, lives in a register; one that a later sweep reads, in
/// scratch; only those that leave the kernel keep their buffers.
std::vector<KernelStep> form_kernels(std::vector<FusedOperation> operations, LoopContext& context);

/// A kernel of one stage.
Kernel kernel_of(Stage stage, LoopContext& context);

}  // namespace frit::passes
