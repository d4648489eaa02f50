#pragma once

#include <frit/device.h>

#include <memory>
#include <string>

#include "ir/base/target.h"
#include "runtime/gpu/executable.h"

namespace frit::frontend {

/// Raises if the driver or the device is missing.
ir::Target target_of(Device gpu, bool is_deterministic);

/// The source of a program's kernels, without the device library that every program starts with.
std::string kernel_source(Device gpu, const ir::Program& program);

/// Compiles a program that was scheduled for the device's target, and loads it there.
std::shared_ptr<const runtime::gpu::Executable> load_on(Device gpu, ir::Program program);

}  // namespace frit::frontend
