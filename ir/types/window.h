#pragma once

#include <cstdint>
#include <vector>

#include "ir/sizes/sym_int.h"

namespace frit::ir {

/// How a window moves along one axis. At output p, its tap t is at p*stride - padding + t*dilation.
struct Window {
  SymInt size;     ///< Of the axis.
  SymInt outputs;  ///< The size of the pooled or convolved axis.
  /// Instead, output p spans from floor(p*size/outputs) up to ceil((p+1)*size/outputs).
  bool is_adaptive = false;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;
  /// How much further than `padding` the last window may reach past the end.
  std::int64_t overhang = 0;
};

/// One for each of a tensor's last axes.
using Windows = std::vector<Window>;

}  // namespace frit::ir
