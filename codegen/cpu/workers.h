#pragma once

#include <cstddef>
#include <functional>

namespace frit::codegen::cpu {

/// Calls `compile` for each number below `count`, on several threads. They are not OpenMP's, which
/// would spin while they wait for the longest kernel. A thread count of 0 stands for OpenMP's own.
void compile_each(std::size_t count, int threads, const std::function<void(std::size_t)>& compile);

}  // namespace frit::codegen::cpu
