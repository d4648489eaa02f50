#pragma once

#include "passes/graph/select_library_calls.h"

// The graph's side of Winograd's convolution. See runtime/cpu/matmul/winograd.h.
namespace frit::passes {

/// Whether the call is an f32 convolution with frozen 3 x 3 filters that is large enough to gain.
bool suits_winograd(const Candidate& call);

/// Whether a convolution of bytes, less their zero points, would gain from it in i16, where it is
/// exact.
bool suits_integer_winograd(const Candidate& call);

/// Filters [1, features, channels, 3, 3] as panels whose K is [16 points, channels]. In f32, they
/// are all NaN if the filters are such that the transform would lose accuracy. In i16, they are
/// words of four times the points.
Value winograd_panels_of(const Value& filters, const ir::Target& target);

}  // namespace frit::passes
