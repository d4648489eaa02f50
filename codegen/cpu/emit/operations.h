#pragma once

#include <frit/dtype.h>
#include <llvm/IR/IRBuilder.h>

#include "ir/ops/primitive.h"

// The primitives in LLVM IR. Each works alike on scalars and on vectors.
namespace frit::codegen::cpu {

using Builder = llvm::IRBuilder<>;

/// A bool is an i1, and a half is the i16 that holds its bits.
llvm::Type* register_type(Builder& builder, DType dtype, int lanes = 1);
int lanes_of(const llvm::Value* value);

/// Any primitive but the casts. `dtype` is that of the last operand.
llvm::Value* emit_primitive(Builder& builder, ir::Primitive primitive, DType dtype,
                            llvm::ArrayRef<llvm::Value*> operands);
llvm::Value* emit_cast(Builder& builder, llvm::Value* value, DType from, DType to);
/// A cheaper cast of an f32 whose lower 16 bits are 0 if it is NaN, so that rounding leaves it NaN.
llvm::Value* emit_bf16_of_short_nans(Builder& builder, llvm::Value* value);
/// The same for an f32 that needs no rounding.
llvm::Value* emit_upper_half(Builder& builder, llvm::Value* value);

/// One step of a sum, prod, min or max.
llvm::Value* emit_combine(Builder& builder, ir::Reduction reduction, DType dtype,
                          llvm::Value* so_far, llvm::Value* value);

/// Whether any lane of a bool is set.
llvm::Value* emit_any(Builder& builder, llvm::Value* mask);

}  // namespace frit::codegen::cpu
