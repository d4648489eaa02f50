#pragma once

#include <string>

#include "codegen/cpu/jit/jit.h"
#include "ir/program/program.h"
#include "runtime/core/machine_code.h"

namespace frit::codegen::cpu {

/// Finds or generates every kernel of the program. A thread count of 0 stands for OpenMP's own.
runtime::MachineCode compile(const ir::Program& program, int threads = 0);

/// The LLVM IR and the assembly of what `compile` produces.
std::string llvm_text(const ir::Program& program);
std::string assembly_text(const ir::Program& program);

}  // namespace frit::codegen::cpu
