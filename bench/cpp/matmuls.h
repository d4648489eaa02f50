#pragma once

namespace frit::bench {

/// Prints the speed of matmuls and convolutions, in f32, bf16 and int8, and each one's share of
/// its instruction's measured peak. A thread count of 0 stands for all.
void time_matmuls(int threads);

}  // namespace frit::bench
