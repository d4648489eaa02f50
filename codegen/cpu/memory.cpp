#include "codegen/cpu/memory.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <optional>

namespace frit::codegen::cpu {
namespace {

using llvm::Value;

constexpr llvm::Align unaligned;
/// Up to this stride, loading everything and shuffling beats loading lane by lane.
constexpr std::int64_t widest_shuffled_stride = 4;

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

Value* lane_pointer(Builder& builder, const Access& access, int lane) {
  Value* offset = access.offsets != nullptr
                      ? builder.CreateExtractElement(access.offsets, lane)
                      : builder.CreateMul(access.stride, builder.getInt64(lane));
  return element_pointer(builder, access.dtype, access.base, offset);
}

Value* lane_pointers(Builder& builder, const Access& access) {
  Value* offsets = access.offsets;
  if (offsets == nullptr) {
    offsets = builder.CreateMul(builder.CreateVectorSplat(access.lanes, access.stride),
                                lane_numbers(builder.getInt64Ty(), access.lanes));
  }
  return element_pointer(builder, access.dtype, access.base, offsets);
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

/// Where a load whose condition fails is pointed, which is cheaper than a branch or a mask.
Value* zeros(Builder& builder) {
  constexpr int widest_vector = 128;
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(builder.getInt8Ty(), widest_vector);
  auto* global = llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal("zeros", type));
  global->setInitializer(llvm::Constant::getNullValue(type));
  global->setConstant(true);
  global->setLinkage(llvm::GlobalValue::InternalLinkage);
  return global;
}

Value* load_adjacent(Builder& builder, const Access& access) {
  llvm::Type* type = memory_type(builder, access.dtype, access.lanes);
  if (access.mask != nullptr && lanes_of(access.mask) > 1) {
    return builder.CreateMaskedLoad(type, access.base, unaligned, access.mask,
                                    llvm::Constant::getNullValue(type));
  }
  Value* pointer = access.mask == nullptr
                       ? access.base
                       : builder.CreateSelect(access.mask, access.base, zeros(builder));
  return builder.CreateAlignedLoad(type, pointer, unaligned);
}

/// The last vector is moved back, so that nothing past the last lane's element is read.
Value* load_and_shuffle(Builder& builder, const Access& access, int stride) {
  const int last_start = (stride - 1) * (access.lanes - 1);
  llvm::SmallVector<Value*> vectors;
  for (int vector = 0; vector < stride; ++vector) {
    Access part = access;
    const int start = vector + 1 < stride ? vector * access.lanes : last_start;
    part.base = element_pointer(builder, access.dtype, access.base, builder.getInt64(start));
    vectors.push_back(load_adjacent(builder, part));
  }
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < access.lanes; ++lane) {
    const int position = lane * stride;
    picks.push_back(position < (stride - 1) * access.lanes ? position : position + stride - 1);
  }
  return builder.CreateShuffleVector(llvm::concatenateVectors(builder, vectors), picks);
}

Value* load_raw(Builder& builder, const Access& access) {
  const auto stride = constant_stride(access);
  if (access.lanes == 1 || stride == 1) {
    return load_adjacent(builder, access);
  }
  if (stride == -1) {
    return builder.CreateVectorReverse(load_adjacent(builder, reversed(builder, access)));
  }
  llvm::Type* type = memory_type(builder, access.dtype, access.lanes);
  if (access.mask == nullptr && stride && *stride > 1 &&
      *stride <= std::min<std::int64_t>(widest_shuffled_stride, access.lanes)) {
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
  } else if (stride == 1) {
    builder.CreateMaskedStore(value, access.base, unaligned, vector_mask(builder, access));
  } else if (stride == -1) {
    store_raw(builder, reversed(builder, access), builder.CreateVectorReverse(value));
  } else if (access.mask != nullptr) {
    builder.CreateMaskedScatter(value, lane_pointers(builder, access), unaligned,
                                vector_mask(builder, access));
  } else {
    for (int lane = 0; lane < access.lanes; ++lane) {
      builder.CreateAlignedStore(builder.CreateExtractElement(value, lane),
                                 lane_pointer(builder, access, lane), unaligned);
    }
  }
}

}  // namespace

Value* element_pointer(Builder& builder, DType dtype, Value* base, Value* offset) {
  return builder.CreateGEP(memory_type(builder, dtype, 1), base, offset);
}

Value* emit_load(Builder& builder, const Access& access) {
  Value* raw = load_raw(builder, access);
  return access.dtype == DType::boolean ? builder.CreateIsNotNull(raw) : raw;
}

void emit_store(Builder& builder, const Access& access, Value* value) {
  const bool is_bool = access.dtype == DType::boolean;
  store_raw(builder, access,
            is_bool ? emit_cast(builder, value, DType::boolean, DType::u8) : value);
}

Value* lane_numbers(llvm::Type* type, int lanes) {
  llvm::SmallVector<llvm::Constant*> numbers;
  for (int lane = 0; lane < lanes; ++lane) {
    numbers.push_back(llvm::ConstantInt::get(type, lane));
  }
  return llvm::ConstantVector::get(numbers);
}

}  // namespace frit::codegen::cpu
