#include "codegen/cpu/emit/memory.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <optional>

#include "codegen/cpu/emit/lane_order.h"
#include "codegen/cpu/emit/values.h"
#include "codegen/cpu/jit/jit.h"
#include "ir/program/accesses.h"

namespace frit::codegen::cpu {
namespace {

using llvm::Value;

constexpr llvm::Align unaligned;

bool has_masks_for(const Builder& builder, std::size_t element_bytes) {
  return masks_elements_of(*builder.GetInsertBlock()->getModule(), element_bytes);
}

llvm::Type* memory_type(Builder& builder, DType dtype, int lanes) {
  return register_type(builder, dtype == DType::boolean ? DType::u8 : dtype, lanes);
}

std::optional<std::int64_t> constant_stride(const Access& access) {
  const auto* constant = llvm::dyn_cast_or_null<llvm::ConstantInt>(access.stride);
  return constant == nullptr ? std::nullopt : std::optional(constant->getSExtValue());
}

Value* vector_mask(Builder& builder, const Access& access) {
  const bool is_shared = access.mask != nullptr && lanes_of(access.mask) == 1;
  return is_shared ? builder.CreateVectorSplat(access.lanes, access.mask) : access.mask;
}

Value* lane_pointer(Builder& builder, const Access& access, Value* lane) {
  Value* offset = access.offsets != nullptr ? builder.CreateExtractElement(access.offsets, lane)
                                            : builder.CreateMul(access.stride, lane);
  return element_pointer(builder, access.dtype, access.base, offset);
}

Value* lane_pointer(Builder& builder, const Access& access, int lane) {
  return lane_pointer(builder, access, builder.getInt64(lane));
}

Value* bits_of_mask(Builder& builder, Value* mask) {
  return builder.CreateZExt(builder.CreateBitCast(mask, builder.getIntNTy(lanes_of(mask))),
                            builder.getInt64Ty());
}

/// A loop over the set bits, lowest first. For a mask that the host cannot apply, LLVM would write
/// a branch for each lane, which is slow to compile.
void for_each_lane(Builder& builder, Value* bits, llvm::function_ref<void(Value* lane)> body) {
  emit_if(builder, builder.CreateIsNotNull(bits), [&] {
    llvm::BasicBlock* before = builder.GetInsertBlock();
    auto* head = llvm::BasicBlock::Create(builder.getContext(), "lane", before->getParent());
    auto* done = llvm::BasicBlock::Create(builder.getContext(), "done", before->getParent());
    builder.CreateBr(head);
    builder.SetInsertPoint(head);
    llvm::PHINode* left = builder.CreatePHI(bits->getType(), 2);
    body(builder.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, builder.getTrue()));
    Value* next = builder.CreateAnd(left, builder.CreateSub(left, builder.getInt64(1)));
    left->addIncoming(bits, before);
    left->addIncoming(next, head);
    builder.CreateCondBr(builder.CreateIsNotNull(next), head, done);
    builder.SetInsertPoint(done);
  });
}

/// Holds the value, so that a loop can reach its lanes.
Value* on_stack(Builder& builder, Value* value) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  Value* slot = Builder(&entry, entry.begin()).CreateAlloca(value->getType());
  builder.CreateStore(value, slot);
  return slot;
}

void copy_element(Builder& builder, DType dtype, Value* from, Value* to) {
  Value* element = builder.CreateAlignedLoad(memory_type(builder, dtype, 1), from, unaligned);
  builder.CreateAlignedStore(element, to, unaligned);
}

/// Of adjacent elements. If all lanes take part, they are read in place.
Value* load_by_lanes(Builder& builder, const Access& access, llvm::Type* type) {
  Value* slot = on_stack(builder, llvm::Constant::getNullValue(type));
  Value* is_whole = builder.CreateAndReduce(access.mask);
  Value* bits =
      builder.CreateSelect(is_whole, builder.getInt64(0), bits_of_mask(builder, access.mask));
  for_each_lane(builder, bits, [&](Value* lane) {
    copy_element(builder, access.dtype, element_pointer(builder, access.dtype, access.base, lane),
                 element_pointer(builder, access.dtype, slot, lane));
  });
  return builder.CreateAlignedLoad(type, builder.CreateSelect(is_whole, access.base, slot),
                                   unaligned);
}

void store_by_lanes(Builder& builder, const Access& access, Value* value) {
  Value* slot = on_stack(builder, value);
  for_each_lane(builder, bits_of_mask(builder, vector_mask(builder, access)), [&](Value* lane) {
    copy_element(builder, access.dtype, element_pointer(builder, access.dtype, slot, lane),
                 lane_pointer(builder, access, lane));
  });
}

/// The same elements with the lanes in the other order, for a stride of -1.
Access reversed(Builder& builder, Access access) {
  access.base = lane_pointer(builder, access, access.lanes - 1);
  access.stride = builder.getInt64(1);
  if (access.mask != nullptr && lanes_of(access.mask) > 1) {
    access.mask = builder.CreateVectorReverse(access.mask);
  }
  return access;
}

/// If LLVM 22 finds that only a few of 64 reversed bytes are used, it never ends lowering them.
Value* reverse(Builder& builder, Value* vector) {
  constexpr int words = 16;
  Value* result = builder.CreateVectorReverse(vector);
  if (lanes_of(vector) != 4 * words) {
    return result;
  }
  auto* reals = llvm::FixedVectorType::get(builder.getFloatTy(),
                                           words * vector->getType()->getScalarSizeInBits() / 8);
  return builder.CreateBitCast(
      builder.CreateArithmeticFence(builder.CreateBitCast(result, reals), reals),
      vector->getType());
}

/// Where a load whose condition fails is pointed, which is cheaper than a branch or a mask.
Value* zeros(Builder& builder) {
  constexpr int longest_step = 1024;
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(builder.getInt8Ty(), longest_step);
  auto* global = llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal("zeros", type));
  global->setInitializer(llvm::Constant::getNullValue(type));
  global->setConstant(true);
  global->setLinkage(llvm::GlobalValue::InternalLinkage);
  return global;
}

/// The number of lanes that take part, if they are known to be the first ones. A shorter vector
/// then does without the mask, which many processors are slow at, or lack for narrow elements.
std::optional<int> leading_lanes(const Access& access) {
  const auto* mask = llvm::dyn_cast_or_null<llvm::Constant>(access.mask);
  if (mask == nullptr || lanes_of(mask) == 1) {
    return std::nullopt;
  }
  int count = 0;
  for (int lane = 0; lane < access.lanes; ++lane) {
    if (mask->getAggregateElement(lane)->isOneValue() && count++ != lane) {
      return std::nullopt;
    }
  }
  return count == 0 ? std::nullopt : std::optional(count);
}

/// The same mask, behind a fence that hides its value from LLVM.
Value* opaque_mask(Builder& builder, Value* mask, DType dtype) {
  auto* reals = llvm::FixedVectorType::get(
      size_of(dtype) == 8 ? builder.getDoubleTy() : builder.getFloatTy(), lanes_of(mask));
  llvm::Type* integers = llvm::VectorType::getInteger(reals);
  Value* signs = builder.CreateBitCast(builder.CreateSExt(mask, integers), reals);
  return builder.CreateIsNeg(
      builder.CreateBitCast(builder.CreateArithmeticFence(signs, reals), integers));
}

/// LLVM has two ways to load every lane after all. It forgets that only the sign bits of an AVX
/// mask count, if a part of one turns out to be constant in vector registers. And it folds an
/// AVX-512 load into an instruction that has the same mask, and then takes it out again with none.
Value* load_mask(Builder& builder, const Access& access) {
  const bool has_mask_registers = has_masks_for(builder, 1);
  const bool is_safe = !has_mask_registers && llvm::isa<llvm::Constant>(access.mask);
  return is_safe ? access.mask : opaque_mask(builder, access.mask, access.dtype);
}

/// If LLVM 22 finds that one lane alone of a narrowed integer is stored under an AVX-512 mask, it
/// stores that lane at its former width.
Value* store_mask(Builder& builder, const Access& access, Value* value) {
  Value* mask = vector_mask(builder, access);
  const bool may_be_narrowed = value->getType()->isIntOrIntVectorTy() && size_of(access.dtype) < 8;
  return may_be_narrowed ? opaque_mask(builder, mask, access.dtype) : mask;
}

Value* load_adjacent(Builder& builder, const Access& access) {
  llvm::Type* type = memory_type(builder, access.dtype, access.lanes);
  if (const auto count = leading_lanes(access); count && size_of(access.dtype) < 4) {
    llvm::Type* shorter = llvm::FixedVectorType::get(type->getScalarType(), *count);
    llvm::SmallVector<int> picks;
    for (int lane = 0; lane < access.lanes; ++lane) {
      picks.push_back(std::min(lane, *count));
    }
    return builder.CreateShuffleVector(builder.CreateAlignedLoad(shorter, access.base, unaligned),
                                       llvm::Constant::getNullValue(shorter), picks);
  }
  if (access.mask != nullptr && lanes_of(access.mask) > 1) {
    if (!has_masks_for(builder, size_of(access.dtype))) {
      return load_by_lanes(builder, access, type);
    }
    return builder.CreateMaskedLoad(type, access.base, unaligned, load_mask(builder, access),
                                    llvm::Constant::getNullValue(type));
  }
  Value* pointer =
      access.mask == nullptr ? access.base : or_zeros(builder, access.mask, access.base);
  return builder.CreateAlignedLoad(type, pointer, unaligned);
}

/// Nothing past the last lane's last field is read: the last vector is moved back, or masked.
Value* load_and_shuffle(Builder& builder, const Access& access, int stride) {
  const bool is_masked = access.mask != nullptr && lanes_of(access.mask) > 1;
  const int overhang = is_masked ? 0 : stride - access.fields;
  const int last_start = (stride - 1) * access.lanes;
  llvm::SmallVector<Value*> vectors;
  for (int start = 0; start <= last_start; start += access.lanes) {
    Access part = access;
    part.base = element_pointer(builder, access.dtype, access.base,
                                builder.getInt64(start < last_start ? start : start - overhang));
    if (is_masked) {
      llvm::SmallVector<int> owners;
      for (int position = start; position < start + access.lanes; ++position) {
        owners.push_back(position % stride < access.fields ? position / stride : access.lanes);
      }
      Value* none = llvm::Constant::getNullValue(access.mask->getType());
      part.mask = builder.CreateShuffleVector(access.mask, none, owners);
    }
    vectors.push_back(load_adjacent(builder, part));
  }
  llvm::SmallVector<int> picks = llvm::createStrideMask(access.field, stride, access.lanes);
  for (int& position : picks) {
    position += position < last_start ? 0 : overhang;
  }
  if (stride != 2 || !has_quarters(vectors[0]->getType())) {
    return builder.CreateShuffleVector(llvm::concatenateVectors(builder, vectors), picks);
  }
  llvm::SmallVector<int> cheap_picks;
  for (int lane = 0; lane < access.lanes; ++lane) {
    cheap_picks.push_back(picks[exchanged_lane(lane, access.lanes)]);
  }
  return exchange_quarters(builder,
                           builder.CreateShuffleVector(vectors[0], vectors[1], cheap_picks));
}

Value* load_raw(Builder& builder, const Access& access) {
  const auto stride = constant_stride(access);
  if (access.lanes == 1 || stride == 1) {
    return load_adjacent(builder, access);
  }
  if (stride == -1) {
    return reverse(builder, load_adjacent(builder, reversed(builder, access)));
  }
  llvm::Type* type = memory_type(builder, access.dtype, access.lanes);
  if (stride && is_shuffled(*stride, access.lanes)) {
    return load_and_shuffle(builder, access, static_cast<int>(*stride));
  }
  // LLVM would expand a masked gather into a branch for each lane, which is slow to compile.
  Value* mask = vector_mask(builder, access);
  Value* result = llvm::PoisonValue::get(type);
  for (int lane = 0; lane < access.lanes; ++lane) {
    const Access one{.dtype = access.dtype,
                     .base = lane_pointer(builder, access, lane),
                     .mask = mask == nullptr ? nullptr : builder.CreateExtractElement(mask, lane)};
    result = builder.CreateInsertElement(result, load_adjacent(builder, one), lane);
  }
  return result;
}

void store_raw(Builder& builder, const Access& access, Value* value) {
  const auto stride = constant_stride(access);
  if (access.mask == nullptr && (access.lanes == 1 || stride == 1)) {
    builder.CreateAlignedStore(value, access.base, unaligned);
  } else if (access.lanes == 1) {
    builder.CreateMaskedStore(builder.CreateVectorSplat(1, value), access.base, unaligned,
                              vector_mask(builder, access));
  } else if (const auto count = leading_lanes(access); count && stride == 1) {
    builder.CreateAlignedStore(
        builder.CreateShuffleVector(value, llvm::createSequentialMask(0, *count, 0)), access.base,
        unaligned);
  } else if (stride == 1 && lanes_of(access.mask) == 1) {
    emit_if(builder, access.mask,
            [&] { builder.CreateAlignedStore(value, access.base, unaligned); });
  } else if (stride == 1 && has_masks_for(builder, size_of(access.dtype))) {
    builder.CreateMaskedStore(value, access.base, unaligned, store_mask(builder, access, value));
  } else if (stride == -1) {
    store_raw(builder, reversed(builder, access), reverse(builder, value));
  } else if (access.mask != nullptr) {
    store_by_lanes(builder, access, value);
  } else {
    for (int lane = 0; lane < access.lanes; ++lane) {
      builder.CreateAlignedStore(builder.CreateExtractElement(value, lane),
                                 lane_pointer(builder, access, lane), unaligned);
    }
  }
}

/// Alternate elements of one half of `first` and of `second`, within each run of `side` lanes.
Value* zipped(Builder& builder, Value* first, Value* second, int side, int half) {
  const int lanes = lanes_of(first);
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) {
    const int within = lane % side;
    picks.push_back(lane - within + (half * side / 2) + (within / 2) + (within % 2 * lanes));
  }
  return builder.CreateShuffleVector(first, second, picks);
}

Value* to_memory(Builder& builder, Value* value, DType dtype) {
  return dtype == DType::boolean ? emit_cast(builder, value, DType::boolean, DType::u8) : value;
}

}  // namespace

bool is_shuffled(std::int64_t stride, int lanes) {
  return stride > 1 && stride <= std::min<std::int64_t>(ir::widest_shuffled_stride, lanes);
}

Value* element_pointer(Builder& builder, DType dtype, Value* base, Value* offset) {
  return builder.CreateGEP(memory_type(builder, dtype, 1), base, offset);
}

Value* or_zeros(Builder& builder, Value* condition, Value* pointer) {
  return builder.CreateSelect(condition, pointer, zeros(builder));
}

Value* emit_load(Builder& builder, const Access& access) {
  Value* raw = load_raw(builder, access);
  return access.dtype == DType::boolean ? builder.CreateIsNotNull(raw) : raw;
}

void emit_store(Builder& builder, const Access& access, Value* value) {
  store_raw(builder, access, to_memory(builder, value, access.dtype));
}

void emit_streamed_stores(Builder& builder, llvm::ArrayRef<Access> accesses,
                          llvm::ArrayRef<Value*> vectors) {
  constexpr std::int64_t line_bytes = 64;
  constexpr std::int64_t shortest_bytes = 16;
  const Access& first = accesses.front();
  const auto bytes = static_cast<std::int64_t>(first.lanes * size_of(first.dtype));
  Value* streams = builder.getFalse();
  if (constant_stride(first) == 1 && accesses.back().mask == nullptr && bytes >= shortest_bytes &&
      bytes * std::ssize(accesses) % line_bytes == 0) {
    Value* address = builder.CreatePtrToInt(first.base, builder.getInt64Ty());
    streams = builder.CreateIsNull(builder.CreateAnd(address, line_bytes - 1));
  }
  emit_if(builder, streams, [&] {
    llvm::Metadata* one = llvm::ConstantAsMetadata::get(builder.getInt32(1));
    for (const auto& [access, vector] : llvm::zip(accesses, vectors)) {
      builder
          .CreateAlignedStore(to_memory(builder, vector, access.dtype), access.base,
                              llvm::Align(std::min(bytes, line_bytes)))
          ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                        llvm::MDNode::get(builder.getContext(), one));
    }
  });
  emit_if(builder, builder.CreateNot(streams), [&] {
    for (const auto& [access, vector] : llvm::zip(accesses, vectors)) {
      emit_store(builder, access, vector);
    }
  });
}

void emit_interleaved_store(Builder& builder, const Access& access, llvm::ArrayRef<Value*> fields) {
  const auto count = static_cast<int>(fields.size());
  Value* joined = to_memory(builder, llvm::concatenateVectors(builder, fields), access.dtype);
  const llvm::SmallVector<int> picks = llvm::createInterleaveMask(access.lanes, count);
  const llvm::SmallVector<int> owners = llvm::createReplicatedMask(count, access.lanes);
  Value* mask = vector_mask(builder, access);
  for (int start = 0; start < count * access.lanes; start += access.lanes) {
    const auto part = [&](Value* vector, llvm::ArrayRef<int> order) {
      return builder.CreateShuffleVector(vector, order.slice(start, access.lanes));
    };
    store_raw(builder,
              {.dtype = access.dtype,
               .lanes = access.lanes,
               .base = element_pointer(builder, access.dtype, access.base, builder.getInt64(start)),
               .stride = builder.getInt64(1),
               .mask = mask == nullptr ? nullptr : part(mask, owners)},
              part(joined, picks));
  }
}

// Each register takes rows that are `side` apart, so that the loads do all that crosses its parts.
void emit_transposed_copy(Builder& builder, const Access& source, const Access& target) {
  const int side = source.lanes;
  llvm::SmallVector<Value*> vectors;
  for (int vector = 0; vector < side; ++vector) {
    llvm::SmallVector<Value*> rows;
    for (int row = vector; row < target.lanes; row += side) {
      rows.push_back(load_adjacent(
          builder,
          {.dtype = source.dtype, .lanes = side, .base = lane_pointer(builder, source, row)}));
    }
    vectors.push_back(rows.size() == 1 ? rows[0] : llvm::concatenateVectors(builder, rows));
  }
  for (int round = 1; round < side; round *= 2) {
    llvm::SmallVector<Value*> next;
    for (int vector = 0; vector < side; ++vector) {
      next.push_back(
          zipped(builder, vectors[vector / 2], vectors[(vector + side) / 2], side, vector % 2));
    }
    vectors = std::move(next);
  }
  for (int vector = 0; vector < side; ++vector) {
    builder.CreateAlignedStore(vectors[vector], lane_pointer(builder, target, vector), unaligned);
  }
}

Value* lane_numbers(llvm::Type* type, int lanes) {
  llvm::SmallVector<llvm::Constant*> numbers;
  for (int lane = 0; lane < lanes; ++lane) {
    numbers.push_back(llvm::ConstantInt::get(type, lane));
  }
  return llvm::ConstantVector::get(numbers);
}

}  // namespace frit::codegen::cpu
