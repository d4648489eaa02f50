#pragma once

#include <optional>

#include "passes/graph/select_library_calls.h"

// Decomposition widens f16 and bf16 to f32. These find the halves again, for kernels that read
// them.
namespace frit::passes {

/// The half from which an f32 value was widened, if its elements have only been moved since, or
/// padded with zeros.
std::optional<DType> half_behind(const ir::Graph& graph, ir::ValueId value);

/// The value in that half dtype, or as it is if there is none.
Value narrowed(const ir::Graph& graph, ir::ValueId value, const Values& values);

/// Whether the call's first two operands are bf16, and the target multiplies pairs of those.
bool suits_bf16_dot_products(const Candidate& call);

}  // namespace frit::passes
