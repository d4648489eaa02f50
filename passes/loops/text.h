#pragma once

#include <string>
#include <vector>

#include "passes/loops/sweeps.h"

// The forms between the graph and the program as text, in the notation of a program's kernels. Each
// lists the buffers that it uses, and then its operations in order.
namespace frit::passes {

std::string to_string(const std::vector<Operation>& stages, const LoopContext& context);
std::string to_string(const std::vector<FusedOperation>& groups, const LoopContext& context);
std::string to_string(const std::vector<KernelStep>& kernels, const LoopContext& context);

}  // namespace frit::passes
