#pragma once

#include "frontend/model/model_file.h"

// Takes out of a model the data that its calls do not need, before it is saved. For example,
//
//     buffer.copy_(x); return buffer - records.mean(0)
//
// keeps neither `buffer` nor `records`, but has the new weight "records.mean".
namespace frit::frontend {

/// The weights must be on the CPU, and are left as they are. Arguments and random keys all stay.
ModelFile without_needless_data(const ModelFile& model);

namespace pruning {

// Its passes. Each needs the scope of the graph's symbols, and may leave dead code.

/// Zeroes the elements of written weights that a call overwrites first or never reads. A weight
/// that has no others becomes a temporary.
ModelFile drop_overwritten_data(const ModelFile& model);

/// Computes what depends on weights alone, and stores the results in their place. What only
/// rearranges a weight or makes it larger, as dequantising does, stays in the graph.
ModelFile fold_weights(const ModelFile& model);

}  // namespace pruning
}  // namespace frit::frontend
