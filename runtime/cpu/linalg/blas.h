#pragma once

#include "runtime/cpu/linalg/linalg.h"
#include "runtime/cpu/linalg/matrix.h"

// The matrix-matrix operations in which factorisations spend their time, for float and double.
// They use just one of the matmul's microkernels, so that a first call has little to generate.
namespace frit::runtime::linalg {

enum class Triangle : std::uint8_t { both, lower, upper };

/// Whether a product of M x K and K x N matrices is worth packing for the microkernel.
bool suits_microkernel(LinalgResources resources, int64_t m, int64_t n, int64_t k);

/// result += factor * left * right, within a triangle of the result. It is fastest if the rows of
/// `result` and `right` are dense.
template <class Real>
void add_product(Matrix<Real> result, Real factor, Matrix<Real> left, Matrix<Real> right,
                 Triangle triangle, LinalgResources resources);

/// Finds the solution of matrix * solution = right, for the lower or the upper triangle of the
/// matrix. The solution may take the place of `right`.
template <class Real>
void substitute(Matrix<Real> matrix, Triangle triangle, bool has_unit_diagonal, Matrix<Real> right,
                Matrix<Real> solution, LinalgResources resources);

/// For any layouts. It needs no microkernel.
template <class Real>
void copy(Matrix<Real> target, Matrix<Real> source, int threads);

}  // namespace frit::runtime::linalg
