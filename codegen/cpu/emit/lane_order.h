#pragma once

#include "codegen/cpu/emit/operations.h"

// AVX takes every other element of two vectors in one cheap shuffle, but leaves the middle quarters
// of the result exchanged, and a dear shuffle must put them back. Arithmetic does not mind the
// order of lanes, so that second shuffle is put off for as long as all operands are waiting for it.
// A store of pairs, such as complex numbers, then needs none.
namespace frit::codegen::cpu {

/// Whether values of this type are put in order that way.
bool has_quarters(const llvm::Type* type);

/// The lane that takes the place of `lane`.
int exchanged_lane(int lane, int lanes);

llvm::Value* exchange_quarters(Builder& builder, llvm::Value* vector);

/// If the vector was made by `exchange_quarters`, what it was made from. Otherwise null.
llvm::Value* before_exchange(llvm::Value* vector);

}  // namespace frit::codegen::cpu
