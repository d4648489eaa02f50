#pragma once

#include <string>

#include "codegen/cpu/jit/jit.h"
#include "ir/program/loops.h"

namespace frit::codegen::cpu {

/// Adds the nest to the module as a runtime::KernelFunction.
void emit_kernel(Module& module, const std::string& name, const ir::LoopNest& nest);

}  // namespace frit::codegen::cpu
