#pragma once

#include "codegen/cpu/emit/operations.h"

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
  /// With a stride that is shuffled, a lane reads its element `field` past that place, and may read
  /// `fields` from there on. Loads that differ only in `field` then share their vectors.
  int field = 0;
  int fields = 1;
};

/// Whether lanes this far apart are reached by whole vectors and shuffles.
bool is_shuffled(std::int64_t stride, int lanes);

llvm::Value* element_pointer(Builder& builder, DType dtype, llvm::Value* base, llvm::Value* offset);

/// The pointer, or if the condition fails one to as many zeros as a loop's step can read.
llvm::Value* or_zeros(Builder& builder, llvm::Value* condition, llvm::Value* pointer);

/// Lanes that take no part touch no memory, and read as 0.
llvm::Value* emit_load(Builder& builder, const Access& access);
void emit_store(Builder& builder, const Access& access, llvm::Value* value);

/// Stores the vectors of one step, and sends them past the caches if they fill whole lines.
void emit_streamed_stores(Builder& builder, llvm::ArrayRef<Access> accesses,
                          llvm::ArrayRef<llvm::Value*> vectors);

/// Stores the fields of each lane side by side. There are as many as the stride.
void emit_interleaved_store(Builder& builder, const Access& access,
                            llvm::ArrayRef<llvm::Value*> fields);

/// Copies a block whose rows lie along `source` so that its columns lie along `target`. Each access
/// is that of the first vector, and its stride leads to the next. The target's lanes are a multiple
/// of the source's.
void emit_transposed_copy(Builder& builder, const Access& source, const Access& target);

/// The vector 0, 1, 2 and so on.
llvm::Value* lane_numbers(llvm::Type* type, int lanes);

}  // namespace frit::codegen::cpu
