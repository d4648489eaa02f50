#pragma once

#include <memory>

#include "runtime/gpu/driver.h"

namespace frit::testing {

/// A GPU that runs kernels on the host, as they are launched. Its modules are source, which g++
/// compiles. A launch raises if a thread leaves the memory that the kernel was given, makes a
/// misaligned access, races with another, reads shared memory that its block has not written, or
/// fails to meet the others at a barrier or a shuffle.
///
/// The CUDA one has warps of 32. The HIP one has warps of 64, and runs no more than five blocks, so
/// that they must stride over the rest. Neither captures graphs.
std::unique_ptr<runtime::gpu::Driver> make_emulated_driver(Device::Kind kind);

/// Makes "cuda" and "hip" emulated devices, if they are not yet.
void install_emulated_gpus();

/// The real GPU that FRIT_TEST_GPU names, if it is set, and otherwise the emulated one of the kind.
Device gpu_for_tests(Device::Kind kind);

}  // namespace frit::testing
