#include "codegen/cpu/compiler.h"

#include <fmt/core.h>

#include <optional>

#include "codegen/cpu/jit.h"
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/product_kernels.h"

namespace frit::codegen::cpu {
namespace {

std::string kernel_name(std::size_t number) {
  return fmt::format("kernel{}", number);
}

Module module_of(const ir::Program& program) {
  Module module("frit");
  for (std::size_t number = 0; number < program.kernels.size(); ++number) {
    emit_kernel(module, kernel_name(number), *program.kernels[number]);
  }
  return module;
}

}  // namespace

runtime::MachineCode compile(const ir::Program& program) {
  runtime::MachineCode code;
  if (!program.kernels.empty()) {
    auto library = std::make_shared<Library>(link(module_of(program)));
    for (std::size_t number = 0; number < program.kernels.size(); ++number) {
      code.kernels.push_back(library->find<runtime::KernelFunction>(kernel_name(number)));
    }
    code.owner = std::move(library);
  }
  for (const ir::Step& step : program.steps) {
    const auto* routine = std::get_if<ir::Routine>(&step);
    const bool multiplies =
        routine != nullptr && std::holds_alternative<ir::Product>(routine->work);
    code.products.push_back(multiplies ? &product_kernels(routine->dtype) : nullptr);
  }
  return code;
}

std::string llvm_text(const ir::Program& program) {
  return optimized_text(module_of(program));
}

std::string assembly_text(const ir::Program& program) {
  return assembly_text(module_of(program));
}

}  // namespace frit::codegen::cpu
