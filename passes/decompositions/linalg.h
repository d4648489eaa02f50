#pragma once

#include <vector>

#include "passes/decompositions/table.h"

namespace frit::passes {

std::vector<Decomposition> linalg_decompositions();
std::vector<Decomposition> matrix_norm_decompositions();
std::vector<Decomposition> contraction_decompositions();
std::vector<Decomposition> fourier_decompositions();

/// The fallback of prim.linalg, prim.solve and prim.fft. Small matrices are unrolled, and a general
/// system becomes an LU factorisation and two triangular solves. Any other call raises.
std::vector<Value> linalg_fallback(const ir::Call<Value>& call);

}  // namespace frit::passes
