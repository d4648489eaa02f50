#pragma once

// What Python asks of the graph that is being traced: the values that are known before anything is
// compiled, and which memory a tensor views or writes.

#include <cstddef>
#include <optional>
#include <utility>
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

/// Whether a node of this thread's trace, from `first_node` on, writes one of its inputs.
bool writes_an_input(std::size_t first_node);

/// The node and the result that allocated the memory of `tensor`, or nothing unless it is traced.
std::optional<std::pair<std::size_t, std::size_t>> memory_of(const Tensor& tensor);

/// One result of an op that gives views of its first operand.
struct ViewStep {
  ir::Call<ir::ValueId> call;
  std::size_t result;
};

/// The views that lead from the memory of `traced` to it.
std::vector<ViewStep> views_leading_to(const Tensor& traced);

/// A read-only copy of a real tensor on the CPU, which is not an op of the trace.
Tensor snapshot(const Tensor& tensor);

}  // namespace frit::python
