#pragma once

#include "fuzz/generator.h"

namespace frit::fuzz {

Step linear_algebra(Draft& draft);
Step fourier_transform(Draft& draft);

}  // namespace frit::fuzz
