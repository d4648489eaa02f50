#pragma once

#include <optional>
#include <span>

#include "ir/sizes/sym_int.h"

// Sizes as the cost models see them. They decide speed alone, and record no guard.
namespace frit::passes {

/// A likely value: that of the example call, unless all of its symbolic sizes are small. One
/// compile serves all sizes, so such an example is not taken at its word.
double typical(const ir::SymInt& value);

/// The likely number of points on these axes.
double typical_points(std::span<const ir::SymInt> axes);

/// As `stride_of`, but for an index that is clamped, its stride in the middle of the axis. That is
/// what remains once the edges are cut off.
std::optional<ir::SymInt> interior_stride(const ir::SymInt& index, const ir::SymInt& axis);

/// Whether `rows` independent pieces of `row_work` iterations each can keep the threads busy, or
/// are too little work for that to matter. It ignores the thread count, because results must.
bool has_enough_parallelism(double rows, double row_work);

}  // namespace frit::passes
