#pragma once

#include "fuzz/program.h"
#include "fuzz/random.h"

namespace frit::fuzz {

/// A program with no steps yet: its options, and calls whose sizes, strides and scalars change.
Program draw_calls(Random& random);

}  // namespace frit::fuzz
