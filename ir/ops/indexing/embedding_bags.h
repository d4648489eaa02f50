#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/ops/indexing/scatter.h"
#include "ir/ops/op.h"

namespace frit::ir {

/// How a bag combines its rows. ATen's ops take these numbers.
enum class BagMode : std::uint8_t { sum, mean, max };

BagMode parse_bag_mode(std::string_view name);
/// The `reduce` of `segment_reduce`, which may also spell the extremes "max" and "min".
Combine parse_segment_combine(std::string_view name);

}  // namespace frit::ir
