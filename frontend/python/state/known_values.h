#pragma once

// The values that a trace can know before anything is compiled: those that depend on no tensor
// among the call's own arguments.

#include <cstddef>
#include <optional>
#include <vector>

#include "frontend/compile/trace_arguments.h"

namespace frit::python {

struct KnownValues {
  /// Real and read-only.
  Tensor values;
  /// The positions, among the example's tensors, of the state that they were computed from. The
  /// caller must tie the compiled code to its contents.
  std::vector<std::size_t> state;
};

/// Runs the part of this thread's trace that leads to `traced`, and guards the numbers and sizes
/// that it uses. Empty if that part reads an argument or a random number, or writes an input.
std::optional<KnownValues> known_values(const frontend::TraceArguments& arguments,
                                        const Tensor& traced);

/// Whether a node of this thread's trace, from `first_node` on, writes the memory of `traced`.
bool is_written_since(const Tensor& traced, std::size_t first_node);

/// Whether `traced` is an input of this thread's trace, or a view of one.
bool is_in_input(const Tensor& traced);

/// Whether this thread's trace has written any of its inputs so far.
bool writes_an_input();

/// A read-only copy of a real tensor on the CPU, which is not an op of the trace.
Tensor snapshot(const Tensor& tensor);

}  // namespace frit::python
