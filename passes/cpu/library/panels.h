#pragma once

#include "ir/base/target.h"
#include "passes/decompositions/value.h"
#include "passes/graph/quantized.h"

// The layout in which the microkernels read a packed right operand. See prim::PackedMatmul.
namespace frit::passes {

/// Matrices [..., K, N] as panels [..., N / width, K, width].
Value panels_of(const Value& matrices, const ir::Target& target);

/// Matrices [..., K, N] of bf16, i16 or bytes as i32 matrices with fewer rows. Each word holds the
/// consecutive elements of a column that one dot-product instruction takes.
Value words_of(const Value& matrices);

/// Appends zeros along an axis, up to a multiple of `multiple`.
Value padded_to_multiple(const Value& x, std::int64_t axis, std::int64_t multiple);

/// Whether to widen both operands' bytes to i16, unless the call can bound them. Without an
/// instruction for dot products of bytes, that spares the microkernel from splitting each word, and
/// the sums from the zero points. It doubles the panels, so it suits only frozen weights that serve
/// many rows.
bool suits_pairs_of_i16(const Candidate& call, const ByteOperands& bytes, const ir::SymInt& rows);

/// The sizes of a matmul of bytes, or of one group of a convolution.
struct ByteSizes {
  ir::SymInt rows;
  ir::SymInt columns;
  /// K is so many runs of so many adjacent elements.
  ir::SymInt taps;
  ir::SymInt channels;
};

/// Whether a call with packed bytes is likely to gain by bounding its left operand. See
/// runtime/cpu/matmul/bounded_bytes.h.
bool suits_bounded_bytes(const ir::Target& target, const ByteSizes& sizes);

}  // namespace frit::passes
