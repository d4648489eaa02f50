#pragma once

#include <vector>

#include "passes/transforms/batching.h"
#include "passes/transforms/derivative.h"

// How linear algebra and Fourier transforms are differentiated and batched.
namespace frit::passes {

std::vector<Derivative> linalg_derivatives();
std::vector<BatchingRule> linalg_batching_rules();

}  // namespace frit::passes
