#pragma once

#include <vector>

#include "ir/types/window.h"
#include "passes/decompositions/value.h"

// Pieces that pooling and convolution have in common. The windows move along the last axes.
namespace frit::passes {

/// Whether the window is small enough to be unrolled, with one slice for each tap.
bool suits_slices(const ir::Windows& windows);

Value padded(Value x, const ir::Windows& windows, const Value& fill);

/// What each tap sees at every output, with the taps in row-major order.
std::vector<Value> taps_of(const Value& x, const ir::Windows& windows, const Value& fill);

/// A vector, lined up with the axis that has `later` axes after it.
Value before_axes(const Value& vector, std::size_t later);

}  // namespace frit::passes
