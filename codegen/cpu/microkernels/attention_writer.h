#pragma once

#include "codegen/cpu/emit/operations.h"
#include "codegen/cpu/microkernels/dot_products.h"
#include "codegen/cpu/microkernels/microkernel_writer.h"
#include "ir/base/dtypes.h"
#include "runtime/cpu/attention/kernels.h"

namespace frit::codegen::cpu {

/// All that a microkernel's code depends on. See runtime/cpu/attention/kernels.h.
struct AttentionRequest {
  DType dtype;
  int vector_bytes;
  runtime::AttentionKernelShape shape;
  DotProduct dot;

  [[nodiscard]] int real_bytes() const { return static_cast<int>(size_of(ir::widened(dtype))); }
};

/// What all of attention's microkernels know of halves and pairs.
class AttentionWriter : protected MicrokernelWriter {
 public:
  AttentionWriter(const Module& module, const AttentionRequest& request)
      : MicrokernelWriter(module, request.real_bytes(),
                          request.vector_bytes / request.real_bytes()),
        shape_(request.shape),
        dtype_(request.dtype),
        dot_(request.dot) {}

 protected:
  using Shape = runtime::AttentionKernelShape;

  static constexpr int half_bytes = 2;

  llvm::Type* integers(int bits) { return vector_->getWithNewType(builder_.getIntNTy(bits)); }
  Value* bits_of(Value* reals) {
    return builder_.CreateBitCast(reals, integers(8 * element_bytes_));
  }
  Value* reals_of(Value* bits) { return builder_.CreateBitCast(bits, vector_); }

  Value* widened(Value* halves) { return emit_cast(builder_, halves, dtype_, DType::f32); }
  Value* narrowed(Value* reals) { return emit_cast(builder_, reals, DType::f32, dtype_); }
  /// The first or the second half in each word.
  Value* half_of(Value* words, int which) {
    return builder_.CreateTrunc(builder_.CreateLShr(bits_of(words), which == 0 ? 0 : 16),
                                integers(16));
  }

  /// As `add_products`, for words that may be pairs.
  void add_dots(Values& sums, const Values& held, llvm::function_ref<Value*(int)> next) {
    using enum DotProduct::Side;
    for (int pass = 0; pass < dot_.passes(); ++pass) {
      for (std::size_t first = 0; first < sums.size(); first += held.size()) {
        Value* words = next(static_cast<int>(first / held.size()));
        Value* factor = dot_.operand(builder_, words, left, pass);
        for (std::size_t j = 0; j < held.size(); ++j) {
          Value* other = dot_.operand(builder_, held[j], right, pass);
          sums[first + j] = dot_.add(builder_, sums[first + j], factor, other);
        }
      }
    }
  }

  Shape shape_;

 private:
  DType dtype_;
  DotProduct dot_;
};

/// Writes a microkernel that multiplies or moves tiles.
void write_attention_tiles(const Module& module, const AttentionRequest& request);
/// Writes a microkernel that takes a ScoreBlock.
void write_attention_scores(const Module& module, const AttentionRequest& request);

}  // namespace frit::codegen::cpu
