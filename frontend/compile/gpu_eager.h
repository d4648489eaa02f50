#pragma once

// Eager ops on any device. On a GPU each is compiled as a function of one op, and kept.

#include <frit/device.h>

#include <vector>

#include "ir/ops/call.h"
#include "runtime/core/array.h"

namespace frit::frontend {

/// The operands are on `device` or, where they may mix with its own, on the CPU.
std::vector<runtime::Array> run_on(Device device, const ir::Call<runtime::Array>& call);

/// Runs an op that has one result, on the GPU of its operands if they have one.
runtime::Array run_one(const ir::Call<runtime::Array>& call);

/// A contiguous copy of a GPU's array.
runtime::Array packed(const runtime::Array& array);

}  // namespace frit::frontend
