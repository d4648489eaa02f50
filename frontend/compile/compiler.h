#pragma once

#include <vector>

#include "passes/pipeline.h"
#include "runtime/core/machine_code.h"

namespace frit::frontend {

/// The stages of a compile that follow tracing. A subclass may wrap or replace any of them.
class Compiler {
 public:
  /// While this lives, the variants that this thread compiles are built with `compiler`.
  class Scope {
   public:
    explicit Scope(const Compiler& compiler);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const Compiler* previous_;
  };

  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  virtual ~Compiler() = default;

  static const Compiler& current();

  /// See `passes::run_pipeline`.
  [[nodiscard]] virtual passes::Compilation run_passes(const ir::Graph& traced,
                                                       const ir::Target& target,
                                                       const passes::PassObserver& observe,
                                                       const std::vector<bool>& may_freeze) const;
  /// See `codegen::cpu::compile`.
  [[nodiscard]] virtual runtime::MachineCode generate_cpu_code(const ir::Program& program,
                                                               int threads) const;
};

}  // namespace frit::frontend
