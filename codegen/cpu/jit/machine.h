#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "ir/base/target.h"

namespace llvm {
class TargetMachine;
}  // namespace llvm

namespace frit::codegen::cpu {

/// The processors that machine code is made for. Any number of threads may use one at once.
class Machine {
 public:
  /// The processor that this process runs on, with every instruction that it has.
  static const Machine& host();
  /// Every processor that has the target's features. Raises if LLVM has no backend for them.
  explicit Machine(const ir::Target& target);
  ~Machine();
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  /// What kernels are scheduled for. FRIT_TARGET may give the host another processor's schedules.
  [[nodiscard]] const ir::Target& target() const { return target_; }
  /// Whether the processors can really execute such instructions, whatever the target says.
  [[nodiscard]] bool has(ir::Target::Feature feature) const { return processor_.has(feature); }
  /// The narrowest elements that one instruction loads and stores under a mask, in bytes.
  [[nodiscard]] unsigned narrowest_masked_bytes() const;
  /// LLVM's name of the processor that instructions are chosen to be fast on. It may be empty.
  [[nodiscard]] const std::string& tuning() const { return tuning_; }
  /// All that decides the code of a module but the module: LLVM's version and the processors.
  [[nodiscard]] const std::string& description() const { return description_; }

  /// Lends a target machine, since each serves one thread at a time.
  [[nodiscard]] std::shared_ptr<llvm::TargetMachine> borrow() const;

 private:
  struct Specification;
  Machine();
  void describe();

  std::unique_ptr<Specification> specification_;
  ir::Target processor_;
  ir::Target target_;
  std::string tuning_;
  std::string description_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<llvm::TargetMachine>> idle_;
};

inline const ir::Target& host_target() {
  return Machine::host().target();
}

}  // namespace frit::codegen::cpu
