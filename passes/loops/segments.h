#pragma once

#include "ir/ops/primitives.h"
#include "passes/loops/elements.h"
#include "passes/loops/stages.h"

// A reduction of segments is the only stage whose loop has a length that comes from data.
//
//     parallel b, c:
//       for j < offsets[b + 1] - offsets[b]: y[b, c] += x[offsets[b] + j, c]
namespace frit::passes {

/// The stage that computes the result at `index`. It has no buffer and no independent axes yet.
Stage segment_stage(const ir::prim::SegmentReduce<ir::ValueId>& reduce, const ir::Shape& index,
                    Elements& elements, LoopContext& context);

/// The numbers of the expressions on whose values a loop's length depends.
std::vector<int> data_behind(const ir::SymInt& extent);

/// Whether the length of one of the stage's loops comes from data.
bool is_segmented(const Stage& stage);

}  // namespace frit::passes
