#pragma once

// Multiplies a few rows of f32 by quantised columns, which the microkernels unpack in registers.

#include "runtime/cpu/matmul/drivers.h"

namespace frit::runtime::matmuls {

/// With more rows, it is faster to run the prologue once and to multiply what that makes.
bool suits_quantized_dots(const MatmulCall& call, int64_t rows);

/// Writes the sums of a piece.
void multiply_quantized(const MatmulCall& call, const Piece& piece, Sums sums);

void prepare_quantized_dots(const MatmulKernels& kernels, const ir::QuantizedColumns& format,
                            int64_t columns);

}  // namespace frit::runtime::matmuls
