#pragma once

#include <map>

#include "codegen/cpu/emit/values.h"

namespace frit::codegen::cpu {

/// Emits the recurrences of one kernel: their variables, their tests, and the polls that let the
/// runtime stop a loop which would never end.
class RecurrenceEmitter {
 public:
  /// `fault` is the kernel's runtime::Fault.
  RecurrenceEmitter(Builder& builder, ValueEmitter& values, llvm::Value* fault)
      : builder_(builder), values_(values), fault_(fault) {}

  /// `emit_body` emits the statements of one iteration.
  void emit(const ir::Recurrence& recurrence, llvm::function_ref<void()> emit_body);
  void assign(const ir::Assign& assign);

 private:
  /// Stack slots, which become registers. There is one for each part of a vector step.
  struct Variable {
    llvm::SmallVector<llvm::AllocaInst*, 4> slots;
    bool varies = false;
  };

  llvm::AllocaInst* new_slot(llvm::Type* type);
  void declare(ir::Expr variable);
  Emitted load(ir::Expr variable);
  void bind_variables(const ir::Recurrence& recurrence);
  llvm::Value* continues(const ir::Recurrence& recurrence, llvm::Value* position);
  void poll();

  Builder& builder_;
  ValueEmitter& values_;
  llvm::Value* fault_;
  std::map<std::uint32_t, Variable> variables_;
  /// The iterations, of any of the kernel's recurrences, that are left until the next poll.
  llvm::AllocaInst* countdown_ = nullptr;
};

}  // namespace frit::codegen::cpu
