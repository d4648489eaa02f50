#pragma once

#include <span>

#include "ir/sym_int.h"

// Sizes as the cost models see them. They decide speed alone, and record no guard.
namespace frit::passes {

/// A likely value. One compile serves all sizes, so a small example is not taken at its word.
double typical(const ir::SymInt& value);

/// The likely number of points on these axes.
double typical_points(std::span<const ir::SymInt> axes);

/// Whether `rows` independent pieces of `row_work` iterations each can keep the threads busy, or
/// are too little work for that to matter. It ignores the thread count, because results must.
bool has_enough_parallelism(double rows, double row_work);

}  // namespace frit::passes
