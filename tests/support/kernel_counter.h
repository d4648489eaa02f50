#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "frontend/compile/compiler.h"

namespace frit::testing {

/// The compiler, with a count of the distinct kernels that it has loaded. With the disk cache off,
/// LLVM has generated each of them. It serves the thread that made it, and others through a
/// `Scope`.
class KernelCounter final : public frontend::Compiler {
 public:
  [[nodiscard]] runtime::MachineCode generate_cpu_code(const ir::Program& program,
                                                       int threads) const override;
  [[nodiscard]] std::int64_t count() const;

 private:
  mutable std::mutex mutex_;
  /// They are weak, so that counting a kernel does not keep it loaded.
  mutable std::set<std::weak_ptr<const void>, std::owner_less<>> libraries_;
  Scope scope_{*this};
};

}  // namespace frit::testing
