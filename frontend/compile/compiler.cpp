#include "frontend/compile/compiler.h"

#include <utility>

#include "codegen/cpu/compiler.h"

namespace frit::frontend {
namespace {

const Compiler*& chosen_compiler() {
  thread_local const Compiler* compiler = nullptr;
  return compiler;
}

}  // namespace

Compiler::Scope::Scope(const Compiler& compiler)
    : previous_(std::exchange(chosen_compiler(), &compiler)) {}

Compiler::Scope::~Scope() {
  chosen_compiler() = previous_;
}

const Compiler& Compiler::current() {
  // Never destroyed, because the destructors of users' statics may compile.
  static const auto* const standard = new Compiler;
  return chosen_compiler() != nullptr ? *chosen_compiler() : *standard;
}

passes::Compilation Compiler::run_passes(const ir::Graph& traced, const ir::Target& target,
                                         const passes::PassObserver& observe,
                                         const std::vector<bool>& may_freeze) const {
  return passes::run_pipeline(traced, target, observe, may_freeze);
}

runtime::MachineCode Compiler::generate_cpu_code(const ir::Program& program, int threads) const {
  return codegen::cpu::compile(program, threads);
}

}  // namespace frit::frontend
