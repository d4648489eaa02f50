#pragma once

#include <optional>
#include <span>

#include "ir/program/expr.h"
#include "ir/sizes/sym_int.h"

// Sizes as the cost models see them. They decide speed alone, and record no guard.
namespace frit::passes {

/// A likely value, which is usually that of the example call. A symbolic size is raised if the
/// example is unlikely to be typical, because one compile serves all sizes.
double typical(const ir::SymInt& value);

/// The likely number of points on these axes.
double typical_points(std::span<const ir::SymInt> axes);

/// Roughly the instructions that one vector of the expression takes, its operands aside.
int instructions_for(ir::Expr value);

/// The size of the widest element that any of these loads and stores moves, or 0 if there is none.
double widest_element_bytes(std::span<const ir::Expr> accesses);

/// Like `stride_of`, but a clamped index has the stride that it has in the middle of the axis. That
/// is the stride that remains once `partition` has cut off the edges.
std::optional<ir::SymInt> interior_stride(const ir::SymInt& index, const ir::SymInt& axis);

}  // namespace frit::passes
