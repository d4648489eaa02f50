#pragma once

#include <vector>

#include "passes/graph/select_library_calls.h"

namespace frit::passes::gpu {

/// A GPU's ways to serve each library call, in order of preference.
std::vector<LibraryRow> library_rows();

// The parts of that table. A part's rows for the primitives of ir/ops/primitives/vendors.h
// decompose them: selection meets one only after a library has declined it.
std::vector<LibraryRow> matmul_rows();
std::vector<LibraryRow> attention_rows();
std::vector<LibraryRow> convolution_rows();
std::vector<LibraryRow> linalg_rows();

/// Marks a row whose rewrite is a decomposition.
inline constexpr bool decomposes = true;

bool is_for_cuda(const Candidate& call);

/// The half from which the call's first two operands were both widened.
std::optional<DType> half_of_operands(const Candidate& call);

/// Whether all that becomes of the call's result is to be rearranged and rounded to that half. The
/// library may then round it, and no f32 result is stored.
bool is_only_rounded(const Candidate& call, DType half);

}  // namespace frit::passes::gpu
