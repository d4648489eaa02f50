#pragma once

#include <frit/compare.h>

#include "runtime/core/array.h"

namespace frit::frontend {

/// What the default tolerance depends on, beside the values themselves.
struct ErrorModel {
  /// The coarsest floating dtype in which anything that led to the values was computed.
  DType precision = DType::f64;
  /// The least magnitude that errors are measured against, for results that cancel to nothing.
  double least_scale = 1;
};

/// Whichever has the larger rounding error. A dtype that is not floating or complex has none.
DType coarser(DType left, DType right);

/// The largest finite magnitude among the elements.
double largest_magnitude(const runtime::Array& array);

/// How far each side is from `exact`, at most, in the elements where the two differ.
Report::Cause::Errors errors_against(const runtime::Array& exact, const runtime::Array& eager,
                                     const runtime::Array& compiled);

/// Compares arrays of one dtype and shape. The row has no name yet.
Report::Row compare_values(const runtime::Array& eager, const runtime::Array& compiled,
                           const Tolerance& tolerance, const ErrorModel& model);

}  // namespace frit::frontend
