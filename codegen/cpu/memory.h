#pragma once

#include "codegen/cpu/operations.h"

namespace frit::codegen::cpu {

/// The elements that the lanes of one vector, or one scalar, refer to. None need be aligned.
struct Access {
  DType dtype = DType::f32;
  int lanes = 1;
  llvm::Value* base = nullptr;
  /// Lane k is at base + k * stride, or else at base + offsets[k]. A scalar has neither.
  llvm::Value* stride = nullptr;
  llvm::Value* offsets = nullptr;
  /// The lanes that take part, as one bool for all or as a vector. Null stands for all.
  llvm::Value* mask = nullptr;
};

llvm::Value* element_pointer(Builder& builder, DType dtype, llvm::Value* base, llvm::Value* offset);

/// Lanes that take no part touch no memory, and read as 0.
llvm::Value* emit_load(Builder& builder, const Access& access);
void emit_store(Builder& builder, const Access& access, llvm::Value* value);

/// The vector 0, 1, 2 and so on.
llvm::Value* lane_numbers(llvm::Type* type, int lanes);

}  // namespace frit::codegen::cpu
