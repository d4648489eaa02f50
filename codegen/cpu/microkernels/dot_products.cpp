#include "codegen/cpu/microkernels/dot_products.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace frit::codegen::cpu {

/// An instruction that takes the sums, the left words and the right words, in that order.
struct DotInstruction {
  DType left;
  ir::Target::Feature feature;
  int vector_bytes;
  llvm::Intrinsic::ID intrinsic;
  std::string_view name;
};

/// The instructions that multiply bytes, and i16, and add each pair of products.
struct PairInstructions {
  ir::Target::Feature feature;
  int vector_bytes;
  llvm::Intrinsic::ID of_bytes;
  llvm::Intrinsic::ID of_i16;
};

namespace {

using llvm::Value;
using enum ir::Target::Feature;
namespace intrinsic = llvm::Intrinsic;

constexpr DotInstruction instructions[] = {
    {DType::bf16, avx512_bf16, 64, intrinsic::x86_avx512bf16_dpbf16ps_512, "vdpbf16ps"},
    {DType::bf16, avx512_bf16, 32, intrinsic::x86_avx512bf16_dpbf16ps_256, "vdpbf16ps"},
    {DType::u8, avx512_vnni, 64, intrinsic::x86_avx512_vpdpbusd_512, "vpdpbusd"},
    {DType::u8, avx512_vnni, 32, intrinsic::x86_avx512_vpdpbusd_256, "vpdpbusd"},
    {DType::u8, avx_vnni, 32, intrinsic::x86_avx512_vpdpbusd_256, "vpdpbusd"},
};

constexpr PairInstructions pair_instructions[] = {
    {avx2, 32, intrinsic::x86_avx2_pmadd_ub_sw, intrinsic::x86_avx2_pmadd_wd},
    {avx512, 64, intrinsic::x86_avx512_pmaddubs_w_512, intrinsic::x86_avx512_pmaddw_d_512},
};

Value* as_integers(llvm::IRBuilder<>& builder, Value* vector, unsigned bits) {
  const auto count = vector->getType()->getPrimitiveSizeInBits().getFixedValue() / bits;
  return builder.CreateBitCast(vector, llvm::FixedVectorType::get(builder.getIntNTy(bits), count));
}

/// The odd bytes in pass 0, and the even ones in pass 1, as 16-bit integers.
Value* byte_of_each_pair(llvm::IRBuilder<>& builder, Value* words, DotProduct::Side side,
                         int pass) {
  Value* pairs = as_integers(builder, words, 16);
  if (pass == 1) {
    pairs = builder.CreateShl(pairs, 8);
  }
  return side == DotProduct::Side::left ? builder.CreateLShr(pairs, 8)
                                        : builder.CreateAShr(pairs, 8);
}

/// Multiplies 16-bit integers and adds each pair of products. x86 does it in one instruction, and
/// unlike the one for bytes, that cannot saturate here.
Value* sums_of_pairs(llvm::IRBuilder<>& builder, Value* left, Value* right) {
  const unsigned count = llvm::cast<llvm::FixedVectorType>(left->getType())->getNumElements();
  llvm::Type* wide = left->getType()->getWithNewType(builder.getInt32Ty());
  Value* wide_left = builder.CreateSExt(left, wide);
  Value* products = builder.CreateMul(wide_left, builder.CreateSExt(right, wide));
  Value* even = builder.CreateShuffleVector(products, llvm::createStrideMask(0, 2, count / 2));
  Value* odd = builder.CreateShuffleVector(products, llvm::createStrideMask(1, 2, count / 2));
  return builder.CreateAdd(even, odd);
}

/// The same x86 vector, in a register, and of an origin that LLVM cannot see. LLVM would otherwise
/// regroup a chain of integer sums, and spill the products that then wait for each other.
Value* pinned(llvm::IRBuilder<>& builder, Value* vector) {
  auto* type = llvm::FunctionType::get(vector->getType(), {vector->getType()}, false);
  return builder.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", /*hasSideEffects=*/true),
                            vector);
}

}  // namespace

DotProduct::DotProduct(DType left, const ir::Target& target, const Machine& machine)
    : dtype_(left), is_narrow_(left == DType::bf16 || left == DType::u8) {
  // LLVM cannot split these instructions, as it does others that are wider than the machine's
  // vectors.
  if (target.vector_bytes > machine.target().vector_bytes) {
    return;
  }
  pins_sums_ = machine.has(avx2) && target.vector_bytes <= 32;
  for (const DotInstruction& row : instructions) {
    if (row.left == left && row.vector_bytes == target.vector_bytes && target.has(row.feature) &&
        machine.has(row.feature)) {
      instruction_ = &row;
    }
  }
  for (const PairInstructions& row : pair_instructions) {
    if (row.vector_bytes == target.vector_bytes && machine.has(row.feature)) {
      pair_instructions_ = &row;
    }
  }
}

std::string_view DotProduct::name() const {
  return instruction_ != nullptr ? instruction_->name : "portable";
}

Value* DotProduct::operand(llvm::IRBuilder<>& builder, Value* words, Side side, int pass) const {
  if (passes() == 1) {
    return words;
  }
  if (dtype_ == DType::bf16) {
    // The instruction adds the odd product first.
    Value* bits = as_integers(builder, words, 32);
    bits = pass == 0 ? builder.CreateAnd(bits, 0xffff0000) : builder.CreateShl(bits, 16);
    return builder.CreateBitCast(bits, words->getType());
  }
  return byte_of_each_pair(builder, words, side, pass);
}

Value* DotProduct::add(llvm::IRBuilder<>& builder, Value* sums, Value* left, Value* right) const {
  if (instruction_ != nullptr) {
    // The operands' types differ between versions of LLVM.
    llvm::Type* words =
        intrinsic::getType(builder.getContext(), instruction_->intrinsic)->getParamType(1);
    return builder.CreateIntrinsic(
        sums->getType(), instruction_->intrinsic,
        {sums, builder.CreateBitCast(left, words), builder.CreateBitCast(right, words)});
  }
  if (dtype_ == DType::u8 || dtype_ == DType::i16) {
    return add_pairs(builder, sums, left, right);
  }
  return builder.CreateIntrinsic(intrinsic::fma, {sums->getType()}, {left, right, sums});
}

Value* DotProduct::byte_pairs(llvm::IRBuilder<>& builder, Value* left, Value* right) const {
  if (pair_instructions_ != nullptr) {
    Value* bytes = as_integers(builder, left, 8);
    return builder.CreateIntrinsic(pair_instructions_->of_bytes, {},
                                   {bytes, as_integers(builder, right, 8)});
  }
  const auto product = [&](int pass) {
    Value* bytes = byte_of_each_pair(builder, left, Side::left, pass);
    return builder.CreateMul(bytes, byte_of_each_pair(builder, right, Side::right, pass));
  };
  Value* odd = product(0);
  return builder.CreateAdd(odd, product(1));
}

Value* DotProduct::add_pairs(llvm::IRBuilder<>& builder, Value* sums, Value* left,
                             Value* right) const {
  left = as_integers(builder, left, 16);
  right = as_integers(builder, right, 16);
  Value* products = pair_instructions_ != nullptr
                        ? builder.CreateIntrinsic(pair_instructions_->of_i16, {}, {left, right})
                        : sums_of_pairs(builder, left, right);
  sums = builder.CreateAdd(sums, products);
  return pins_sums_ ? pinned(builder, sums) : sums;
}

}  // namespace frit::codegen::cpu
