#pragma once

#include <optional>

#include "fuzz/program.h"

// Worst-case error bounds, worked out from the data of an eager run. Most steps are exact: IEEE
// arithmetic on any data, and sums of data coarse enough that no order of addition rounds.
namespace frit::fuzz::bounds {

/// Reads only the sizes and dtypes of its operands.
std::optional<double> independent(const Trial& trial);
/// Gives eager's bits, and takes only operands that have them.
std::optional<double> exact(const Trial& trial);
/// The same, for an op that would show the sign or the payload of a NaN.
std::optional<double> exact_without_nan(const Trial& trial);
/// As `exact`, but good to a few ULP of the magnitude where a complex number is involved.
std::optional<double> exact_if_real(const Trial& trial);
/// A product of many, which in floats is exact in any order only if its factors are 0 and units.
std::optional<double> multiplied(const Trial& trial);
/// The magnitude of each element.
std::optional<double> measures(const Trial& trial);
/// Each result is an element of an operand, or its negation.
std::optional<double> moves(const Trial& trial);
std::optional<double> adds(const Trial& trial);
std::optional<double> multiplies(const Trial& trial);
/// Sums or averages the first operand's rows.
std::optional<double> sums(const Trial& trial);
std::optional<double> scans(const Trial& trial);
/// Sums or averages windows of the first operand.
std::optional<double> pools(const Trial& trial);
/// Sums products along the first operand's last axis, and adds the third operand if there is one.
std::optional<double> contracts(const Trial& trial);
/// The same over windows. No sum has more terms than one of the first two operands has elements.
std::optional<double> convolves(const Trial& trial);
/// Mixes a few elements of the first operand, with weights that are good to a few ULP.
std::optional<double> blends(const Trial& trial);
/// Shares each element of the first operand out over a window.
std::optional<double> spreads(const Trial& trial);
/// Of a query, a key, a value and perhaps a mask, with a scale of at most 1.
std::optional<double> attends(const Trial& trial);
/// The gradients of that. The gradient of its result is the last operand.
std::optional<double> attends_backward(const Trial& trial);
/// A function of each element alone, good to a few ULP.
std::optional<double> transcendental(const Trial& trial);
/// The same, but for real numbers it also has the special values of the C library.
std::optional<double> elementary(const Trial& trial);
/// A gamma, error or Bessel function, which is made of many such functions and roundings.
std::optional<double> special(const Trial& trial);
/// A well-conditioned function of rows of the first operand: softmax, a norm, a variance.
std::optional<double> row_statistic(const Trial& trial);
/// The same for a softmax, whose rows may hold infinities and NaN.
std::optional<double> weighs(const Trial& trial);

/// The largest finite magnitude.
double magnitude_of(const Tensor& tensor);

}  // namespace frit::fuzz::bounds
