// The part of ValueEmitter that turns loads and stores into accesses of whole vectors.

#include <algorithm>

#include "codegen/cpu/emit/values.h"
#include "ir/base/dtypes.h"

namespace frit::codegen::cpu {
namespace {

using ir::Expr;
using ir::SymInt;
using llvm::Value;
using Kind = ir::ExprNode::Kind;

/// Adjacent vectors that are all read or all not need only one choice of pointer between them.
void share_condition(Builder& builder, llvm::MutableArrayRef<Access> accesses) {
  const auto* stride = llvm::dyn_cast_or_null<llvm::ConstantInt>(accesses.front().stride);
  Value* condition = accesses.back().mask;
  if (stride == nullptr || !stride->isOne() || condition == nullptr || lanes_of(condition) > 1) {
    return;
  }
  Value* base = or_zeros(builder, condition, accesses.front().base);
  for (Access& access : accesses) {
    access.mask = nullptr;
    access.base = base;
    base = element_pointer(builder, access.dtype, base, builder.getInt64(access.lanes));
  }
}

/// How many elements after `from` the other access is, if they are alike but for that.
std::optional<std::int64_t> distance_between(Expr from, Expr to) {
  if (from->slot != to->slot || from->dtype != to->dtype ||
      !from->operands[0].is(to->operands[0])) {
    return std::nullopt;
  }
  const SymInt distance = to->index - from->index;
  return distance.is_constant() ? std::optional(distance.constant()) : std::nullopt;
}

}  // namespace

Value* ValueEmitter::buffer(ir::BufferId number) {
  return number == ir::scratch_buffer ? arguments_.scratch
                                      : entry_load(builder_.getPtrTy(), arguments_.buffers, number);
}

Value* ValueEmitter::pointer_to(Expr address) {
  return pointer_to(address, address->index);
}

/// A step for each loop, so that an inner one starts from a pointer that was made outside it.
Value* ValueEmitter::pointer_to(Expr address, const SymInt& index) {
  Value* pointer = buffer(address->slot);
  for (Value* addend : addends_by_loop(index)) {
    pointer = element_pointer(builder_, address->dtype, pointer, addend);
  }
  return element_pointer(builder_, address->dtype, pointer, builder_.getInt64(index.constant()));
}

llvm::SmallVector<Access, 4> ValueEmitter::accesses_of(Expr address) {
  const Emitted condition = emit(address->operands[0]);
  SymInt own = 0;
  for (const ir::Term& term : step.lanes > 1 ? address->index.terms() : std::span<ir::Term>()) {
    const SymInt addend(0, {term});
    own = varies(addend) ? own + addend : own;
  }
  const auto stride = step.lanes > 1 ? ir::stride_of(own, step.axis) : std::nullopt;
  const bool is_strided = stride && !varies(*stride) && own == *stride * step.axis;
  Value* base = pointer_to(address, is_strided ? address->index : address->index - own);

  llvm::SmallVector<Access, 4> accesses;
  for (int part = 0; part < step.parts; ++part) {
    Access access{.dtype = address->dtype, .lanes = step.lanes, .base = base};
    if (!ir::is_true(address->operands[0])) {
      access.mask = condition.parts[condition.varies ? part : 0];
    }
    access.mask = both(builder_, access.mask, step.mask_of(part));
    if (is_strided) {
      access.stride = scalar_index(*stride);
      Value* offset = builder_.CreateMul(access.stride, builder_.getInt64(part * step.lanes));
      access.base = element_pointer(builder_, access.dtype, base, offset);
    } else if (step.lanes > 1) {
      access.offsets = vector_index(own, part);
    }
    accesses.push_back(access);
  }
  return accesses;
}

std::optional<int> ValueEmitter::shuffled_stride(Expr address) {
  if (step.lanes == 1 || address->operands.size() > 1) {
    return std::nullopt;
  }
  const auto stride = ir::stride_of(address->index, step.axis);
  const bool fits = stride && stride->is_constant() && is_shuffled(stride->constant(), step.lanes);
  return fits ? std::optional<int>(stride->constant()) : std::nullopt;
}

void ValueEmitter::note_loads(const ir::Block& block) {
  reach_.clear();
  if (step.lanes == 1) {
    return;
  }
  std::vector<Expr> loads = ir::reachable(roots_of(block));
  std::erase_if(loads,
                [&](Expr value) { return value->kind != Kind::load || !shuffled_stride(value); });
  for (const Expr load : loads) {
    auto& [before, after] = reach_[load->id];
    for (const Expr other : loads) {
      const std::int64_t distance = distance_between(load, other).value_or(0);
      before = std::max(before, -distance);
      after = std::max(after, distance);
    }
  }
}

Emitted ValueEmitter::load(Expr address) {
  const bool index_varies = varies(address->index);
  // Whatever lies between two elements that are read can be read too.
  std::int64_t field = 0;
  std::int64_t fields = 1;
  if (const auto stride = shuffled_stride(address)) {
    const auto [before, after] = reach_.lookup(address->id);
    field = std::min(before, std::max(before % *stride, *stride - 1 - after));
    fields = std::min<std::int64_t>(field + 1 + after, *stride);
  }
  Emitted result{.varies = index_varies || emit(address->operands[0]).varies};
  llvm::SmallVector<Access, 4> accesses = accesses_of(address);
  share_condition(builder_, accesses);
  for (int part = 0; part < (result.varies ? step.parts : 1); ++part) {
    Access access = accesses[part];
    if (index_varies) {
      access.base = element_pointer(builder_, access.dtype, access.base, builder_.getInt64(-field));
      access.field = static_cast<int>(field);
      access.fields = static_cast<int>(fields);
      result.parts.push_back(emit_load(builder_, access));
      continue;
    }
    // One element for all lanes, which is read if any of them wants it.
    Value* wanted = access.mask;
    access = {.dtype = access.dtype, .base = access.base};
    if (result.varies) {
      access.mask = emit_any(builder_, wanted);
    } else if (!ir::is_true(address->operands[0])) {
      access.mask = emit(address->operands[0]).parts[0];
    }
    Value* element = emit_load(builder_, access);
    if (result.varies) {
      element = builder_.CreateVectorSplat(step.lanes, element);
      element =
          builder_.CreateSelect(wanted, element, llvm::Constant::getNullValue(element->getType()));
    }
    result.parts.push_back(element);
  }
  return result;
}

void ValueEmitter::store_all(std::vector<const ir::Store*> stores) {
  while (!stores.empty()) {
    const ir::Store& first = *stores.front();
    std::vector<const ir::Store*> fields;
    for (int field = 0; field < shuffled_stride(first.address).value_or(0); ++field) {
      const auto found = std::ranges::find_if(stores, [&](const ir::Store* other) {
        return !other->combine && distance_between(first.address, other->address) == field;
      });
      fields.push_back(found == stores.end() ? nullptr : *found);
    }
    if (fields.empty() || std::ranges::count(fields, nullptr) > 0) {
      store(first);
      stores.erase(stores.begin());
      continue;
    }
    const llvm::SmallVector<Access, 4> accesses = accesses_of(first.address);
    for (int part = 0; part < step.parts; ++part) {
      llvm::SmallVector<Value*> vectors;
      for (const ir::Store* field : fields) {
        vectors.push_back(part_of(emit(field->value), part));
      }
      emit_interleaved_store(builder_, accesses[part], vectors);
    }
    std::erase_if(stores, [&](const auto* each) { return std::ranges::count(fields, each) > 0; });
  }
}

void ValueEmitter::store(const ir::Store& store) {
  const Emitted value = emit(store.value);
  const llvm::SmallVector<Access, 4> accesses = accesses_of(store.address);
  if (store.is_streamed && store.address->slot != ir::scratch_buffer) {
    llvm::SmallVector<Value*, 4> vectors;
    for (int part = 0; part < step.parts; ++part) {
      vectors.push_back(part_of(value, part));
    }
    emit_streamed_stores(builder_, accesses, vectors);
    return;
  }
  for (int part = 0; part < step.parts; ++part) {
    const Access& access = accesses[part];
    Value* stored = part_of(value, part);
    if (store.combine) {
      stored =
          emit_combine(builder_, *store.combine, access.dtype, emit_load(builder_, access), stored);
    }
    emit_store(builder_, access, stored);
  }
}

void ValueEmitter::prefetch(Expr address) {
  constexpr int line_bytes = 64;
  constexpr int all_caches = 3;
  const int bytes = step.parts * step.lanes * static_cast<int>(size_of(address->dtype));
  Value* first = pointer_to(address);
  for (int offset = 0; offset < bytes; offset += line_bytes) {
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {first->getType()},
        {builder_.CreateConstGEP1_64(builder_.getInt8Ty(), first, offset), builder_.getInt32(0),
         builder_.getInt32(all_caches), builder_.getInt32(1)});
  }
}

}  // namespace frit::codegen::cpu
