#pragma once

#include <span>

#include "ir/ops/call.h"
#include "passes/serial/kernel_writer.h"

namespace frit::passes::serial {

/// Adds a branch or a loop to the kernel, and gives its results. It has no effect unless `active`
/// holds. A loop becomes a recurrence. Both sides of a branch are computed and the results are
/// selected, but the side that is not taken runs no loop, stores nothing and raises no error.
///
/// The ys of a counted loop are stored in `ys_buffers`, if those are given, and are then left out
/// of the results.
std::vector<Tensor> add_control_flow(const ir::Call<Tensor>& call,
                                     std::span<const ir::TensorType> results, ir::Expr active,
                                     KernelWriter& kernel,
                                     std::span<const ir::BufferId> ys_buffers = {});

}  // namespace frit::passes::serial
