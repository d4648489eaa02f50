#include "codegen/cpu/compiler.h"

#include <fmt/core.h>

#include <atomic>
#include <future>
#include <limits>

#include "codegen/cpu/emit/kernel.h"
#include "codegen/cpu/jit/jit.h"
#include "codegen/cpu/microkernels/attention_kernels.h"
#include "codegen/cpu/microkernels/matmul_kernels.h"
#include "ir/base/environment.h"
#include "runtime/core/fork.h"
#include "runtime/core/interrupts.h"
#include "runtime/core/threads.h"

namespace frit::codegen::cpu {
namespace {

using Libraries = std::vector<std::shared_ptr<const Library>>;

constexpr const char* kernel_name = "kernel";

/// These threads are not OpenMP's, which would spin while they wait for the longest kernel.
Libraries libraries_of(const ir::Program& program, int threads) {
  Libraries libraries(program.kernels.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    runtime::InterruptPoll poll;
    for (std::size_t number = next++; number < libraries.size(); number = next++) {
      const ir::LoopNest& nest = *program.kernels[number];
      const std::string text = ir::in_standard_environment([&] { return to_string(nest); });
      libraries[number] =
          library_for(text, [&](Module& module) { emit_kernel(module, kernel_name, nest); });
      poll.between_steps();
    }
  };
  const int workers =
      runtime::worker_count(std::ssize(libraries), std::numeric_limits<int>::max(), threads);
  std::vector<std::future<void>> helpers(workers - 1);
  for (std::future<void>& helper : helpers) {
    helper = std::async(std::launch::async | std::launch::deferred, work);
  }
  try {
    work();
  } catch (...) {
    // The helpers are waited for, so they must start nothing more.
    next = libraries.size();
    throw;
  }
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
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
  code.attention = attention_kernels;
  code.matmul = matmul_kernels;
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
