#pragma once

#include <frit/dtype.h>
#include <llvm/IR/IRBuilder.h>

#include <cstdint>

#include "codegen/cpu/jit/machine.h"

namespace frit::codegen::cpu {

struct DotInstruction;
struct PairInstructions;

/// How a microkernel adds the products of two vectors of words to a vector of sums. A word is one
/// f32 or f64, two bf16 or i16, or four bytes, which are unsigned on the left and signed on the
/// right.
///
/// Without an instruction for bf16 or bytes, it takes two passes: over the even elements of each
/// word, and over the odd ones. The sums are the same, but for bf16's subnormals, which the
/// instruction takes as zero.
class DotProduct {
 public:
  enum class Side : std::uint8_t { left, right };

  DotProduct(DType left, const ir::Target& target, const Machine& machine);

  [[nodiscard]] int passes() const { return instruction_ == nullptr && is_narrow_ ? 2 : 1; }
  /// Names the way, for the key of the code.
  [[nodiscard]] std::string_view name() const;

  /// What a pass takes of an operand's words.
  llvm::Value* operand(llvm::IRBuilder<>& builder, llvm::Value* words, Side side, int pass) const;
  /// Takes the operands of one pass.
  llvm::Value* add(llvm::IRBuilder<>& builder, llvm::Value* sums, llvm::Value* left,
                   llvm::Value* right) const;

  /// Multiplies words of bytes, and sums each pair of products in 16 bits, where it must fit.
  llvm::Value* byte_pairs(llvm::IRBuilder<>& builder, llvm::Value* left, llvm::Value* right) const;
  /// Adds the dot products of words of two i16.
  llvm::Value* add_pairs(llvm::IRBuilder<>& builder, llvm::Value* sums, llvm::Value* left,
                         llvm::Value* right) const;

 private:
  DType dtype_;
  bool is_narrow_;
  /// Whether the sums are known to fit registers of x86.
  bool pins_sums_ = false;
  const DotInstruction* instruction_ = nullptr;
  const PairInstructions* pair_instructions_ = nullptr;
};

}  // namespace frit::codegen::cpu
