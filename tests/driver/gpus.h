#pragma once

#include <frit/device.h>

#include <vector>

namespace frit::testing {

/// Whether FRIT_TEST_GPU names a real device. The mocks are then never loaded.
bool has_real_gpu();

/// Loads the mocks of the vendors' libraries, and opens "cuda" and "hip" on them.
const std::vector<Device>& mock_gpus();

/// The real GPU, or else the mock of CUDA.
Device test_gpu();

}  // namespace frit::testing
