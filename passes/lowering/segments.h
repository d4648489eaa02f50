#pragma once

#include "ir/ops/primitives/primitives.h"
#include "passes/loops/stages.h"
#include "passes/lowering/elements.h"

// A reduction of segments is the only stage whose loop has a length that comes from data.
//
//     parallel b, c:
//       for j < offsets[b + 1] - offsets[b]: y[b, c] += x[offsets[b] + j, c]
namespace frit::passes {

/// The stage that computes the result at `index`. It has no buffer and no independent axes yet.
Stage segment_stage(const ir::prim::SegmentReduce<ir::ValueId>& reduce, const ir::Shape& index,
                    Elements& elements, LoopContext& context);

}  // namespace frit::passes
