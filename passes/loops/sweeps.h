#pragma once

#include <variant>
#include <vector>

#include "ir/program/loops.h"
#include "passes/loops/fuse.h"

namespace frit::passes {

/// One pass of a kernel over a row: a perfect nest of loops.
struct Sweep {
  /// Independent axes, outermost first.
  ir::Shape axes;
  /// Axes inside those, along which the accumulators run or stores keep their order.
  ir::Shape ordered;
  std::vector<ir::Accumulator> accumulators;
  /// Runs at each point of all the axes. It holds no loop.
  ir::Block body;
  /// Runs at each point of `axes`, once the accumulators are complete. It holds no loop.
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

/// Turns each group into a kernel, with as few sweeps as the members' dependences allow. A value
/// stays in a register if it is used only in its own sweep, or if a row has just one. It goes to
/// scratch if a later sweep reads it, and keeps its buffer only if it leaves the kernel.
///
///     for i:                                  for i:
///       for j: e[i, j] = exp(x[i, j])           for j: scratch[j] = v = exp(x[i, j]); acc0 += v
///       for j: s[i] += e[i, j]            ->    for j: y[i, j] = scratch[j] / acc0
///       for j: y[i, j] = e[i, j] / s[i]
std::vector<KernelStep> form_kernels(std::vector<FusedOperation> operations, LoopContext& context);

/// A kernel of one stage.
Kernel kernel_of(Stage stage, LoopContext& context);

}  // namespace frit::passes
