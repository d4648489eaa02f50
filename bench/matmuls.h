#pragma once

namespace frit::bench {

/// Prints the speed of matmuls and convolutions, and each one's share of the measured peak of
/// FMAs. A thread count of 0 stands for all.
void time_matmuls(int threads);

}  // namespace frit::bench
