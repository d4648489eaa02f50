#include "codegen/cpu/compiler.h"

#include <fmt/core.h>

#include "codegen/cpu/emit/kernel.h"
#include "codegen/cpu/jit/jit.h"
#include "codegen/cpu/microkernels/microkernels.h"
#include "codegen/cpu/workers.h"
#include "ir/base/environment.h"
#include "runtime/core/fork.h"
#include "runtime/cpu/custom_calls.h"

namespace frit::codegen::cpu {
namespace {

using Libraries = std::vector<std::shared_ptr<const Library>>;

constexpr const char* kernel_name = "kernel";

Libraries libraries_of(const ir::Program& program, int threads) {
  Libraries libraries(program.kernels.size());
  compile_each(libraries.size(), threads, [&](std::size_t number) {
    const ir::LoopNest& nest = *program.kernels[number];
    const std::string text = ir::in_standard_environment([&] { return to_string(nest); });
    libraries[number] =
        library_for(text, [&](Module& module) { emit_kernel(module, kernel_name, nest); });
  });
  return libraries;
}

Module module_of(const ir::Program& program) {
  Module module("frit");
  for (std::size_t number = 0; number < program.kernels.size(); ++number) {
    emit_kernel(module, fmt::format("{}{}", kernel_name, number), *program.kernels[number]);
  }
  return module;
}

}  // namespace

runtime::MachineCode compile(const ir::Program& program, int threads) {
  runtime::MachineCode code;
  auto libraries = std::make_shared<Libraries>(libraries_of(program, threads));
  for (const auto& library : *libraries) {
    code.kernels.push_back(library->find<runtime::KernelFunction>(kernel_name));
  }
  code.owner = std::move(libraries);
  for (const auto& nest : program.kernels) {
    code.has_recurrence.push_back(nest->has_recurrence);
  }
  code.microkernels = &host_microkernels();
  code.fft = &runtime::frit_fft_library;
  code.linalg = &runtime::frit_linalg_library;
  return code;
}

std::string llvm_text(const ir::Program& program) {
  const runtime::ForkDelay delay;
  return ir::in_standard_environment([&] { return optimized_text(module_of(program)); });
}

std::string assembly_text(const ir::Program& program) {
  const runtime::ForkDelay delay;
  return ir::in_standard_environment([&] { return assembly_text(module_of(program)); });
}

}  // namespace frit::codegen::cpu
