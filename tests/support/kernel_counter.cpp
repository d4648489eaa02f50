#include "support/kernel_counter.h"

#include "codegen/cpu/jit/jit.h"
#include "ir/base/environment.h"
#include "ir/base/fail.h"
#include "ir/program/loops.h"

namespace frit::testing {

runtime::MachineCode KernelCounter::generate_cpu_code(const ir::Program& program,
                                                      int threads) const {
  runtime::MachineCode code = Compiler::generate_cpu_code(program, threads);
  const auto never = [](codegen::cpu::Module& /*module*/) {
    ensure(false, "a program's kernels stay loaded under their text");
  };
  const std::scoped_lock lock(mutex_);
  for (const auto& kernel : program.kernels) {
    const std::string text = ir::in_standard_environment([&] { return to_string(*kernel); });
    libraries_.insert(codegen::cpu::library_for(text, never));
  }
  return code;
}

std::int64_t KernelCounter::count() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(libraries_);
}

}  // namespace frit::testing
