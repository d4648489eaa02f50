#include "codegen/cpu/emit/recurrence.h"

#include <cstddef>

#include "runtime/core/machine_code.h"

namespace frit::codegen::cpu {
namespace {

using llvm::Value;

/// The largest body takes a few tens of milliseconds over this many.
constexpr std::int64_t iterations_between_polls = 8192;

}  // namespace

llvm::AllocaInst* RecurrenceEmitter::new_slot(llvm::Type* type) {
  llvm::BasicBlock& entry = builder_.GetInsertBlock()->getParent()->getEntryBlock();
  return Builder(&entry, entry.begin()).CreateAlloca(type);
}

void RecurrenceEmitter::declare(ir::Expr variable) {
  Variable declared{.varies = values_.varies(variable->index)};
  const VectorStep step = declared.varies ? values_.step : VectorStep();
  for (int part = 0; part < step.parts; ++part) {
    declared.slots.push_back(new_slot(register_type(builder_, variable->dtype, step.lanes)));
  }
  variables_[variable->slot] = std::move(declared);
}

void RecurrenceEmitter::assign(const ir::Assign& assign) {
  const Variable& variable = variables_.at(assign.variable->slot);
  const Emitted value = values_.emit(assign.value);
  for (int part = 0; part < std::ssize(variable.slots); ++part) {
    builder_.CreateStore(variable.varies ? values_.part_of(value, part) : value.parts[0],
                         variable.slots[part]);
  }
}

Emitted RecurrenceEmitter::load(ir::Expr variable) {
  const Variable& declared = variables_.at(variable->slot);
  Emitted value{.varies = declared.varies};
  for (llvm::AllocaInst* slot : declared.slots) {
    value.parts.push_back(builder_.CreateLoad(slot->getAllocatedType(), slot));
  }
  return value;
}

void RecurrenceEmitter::bind_variables(const ir::Recurrence& recurrence) {
  for (const ir::Assign& each : recurrence.variables) {
    values_.bind_accumulator(each.variable->slot, load(each.variable));
  }
}

/// Whether there is an iteration at this position.
Value* RecurrenceEmitter::continues(const ir::Recurrence& recurrence, Value* position) {
  Value* is_within = builder_.getTrue();
  if (recurrence.axis) {
    is_within =
        builder_.CreateICmpSLT(position, values_.scalar_index(ir::extent_of(*recurrence.axis)));
  }
  if (!recurrence.condition) {
    return is_within;
  }
  const Emitted condition = load(recurrence.condition);
  Value* is_wanted = llvm::Constant::getNullValue(condition.parts[0]->getType());
  for (int part = 0; part < std::ssize(condition.parts); ++part) {
    Value* const mask = condition.varies ? values_.step.mask_of(part) : nullptr;
    Value* const lanes = condition.parts[part];
    is_wanted = builder_.CreateOr(mask ? builder_.CreateAnd(lanes, mask) : lanes, is_wanted);
  }
  return builder_.CreateAnd(emit_any(builder_, is_wanted), is_within);
}

void RecurrenceEmitter::poll() {
  llvm::Type* const integer = builder_.getInt64Ty();
  Value* const interval = builder_.getInt64(iterations_between_polls);
  if (countdown_ == nullptr) {
    countdown_ = new_slot(integer);
    Builder(countdown_->getParent(), std::next(countdown_->getIterator()))
        .CreateStore(interval, countdown_);
  }
  Value* const left =
      builder_.CreateSub(builder_.CreateLoad(integer, countdown_), builder_.getInt64(1));
  builder_.CreateStore(left, countdown_);
  const auto ask = [&] {
    builder_.CreateStore(interval, countdown_);
    Value* const field = builder_.CreateConstGEP1_64(builder_.getInt8Ty(), fault_,
                                                     offsetof(runtime::Fault, should_stop));
    auto* const type = llvm::FunctionType::get(builder_.getInt8Ty(), {fault_->getType()}, false);
    Value* const answer =
        builder_.CreateCall(type, builder_.CreateLoad(builder_.getPtrTy(), field), {fault_});
    llvm::Function* const function = builder_.GetInsertBlock()->getParent();
    auto* const stop = llvm::BasicBlock::Create(builder_.getContext(), "stop", function);
    auto* const resume = llvm::BasicBlock::Create(builder_.getContext(), "resume", function);
    builder_.CreateCondBr(builder_.CreateIsNotNull(answer), stop, resume);
    Builder(stop).CreateRetVoid();
    builder_.SetInsertPoint(resume);
  };
  emit_if(builder_, builder_.CreateIsNull(left), ask, true);
}

void RecurrenceEmitter::emit(const ir::Recurrence& recurrence,
                             llvm::function_ref<void()> emit_body) {
  for (const ir::Assign& first : recurrence.variables) {
    declare(first.variable);
    assign(first);
  }
  // Nothing is hoisted past the first test, as a loop that never runs must not load or raise.
  emit_if(builder_, continues(recurrence, builder_.getInt64(0)), [&] {
    const ValueEmitter::Scope scope(values_);
    values_.hoist_out_of(recurrence.body, recurrence.axis);
    llvm::BasicBlock* const before = builder_.GetInsertBlock();
    auto* const head = llvm::BasicBlock::Create(builder_.getContext(), "step", before->getParent());
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    llvm::PHINode* const position = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    if (recurrence.axis) {
      values_.bind_axis(*recurrence.axis, position);
    }
    bind_variables(recurrence);
    emit_body();
    poll();
    Value* const next = builder_.CreateNSWAdd(position, builder_.getInt64(1));
    Value* const repeats = continues(recurrence, next);
    position->addIncoming(builder_.getInt64(0), before);
    position->addIncoming(next, builder_.GetInsertBlock());
    auto* const done = llvm::BasicBlock::Create(builder_.getContext(), "done", before->getParent());
    builder_.CreateCondBr(repeats, head, done);
    builder_.SetInsertPoint(done);
  });
  bind_variables(recurrence);
}

}  // namespace frit::codegen::cpu
