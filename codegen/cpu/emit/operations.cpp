#include "codegen/cpu/emit/operations.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using ir::Primitive;
using llvm::Value;
using Operands = llvm::ArrayRef<Value*>;

Value* integer_like(const Value* value, std::int64_t constant) {
  return llvm::ConstantInt::getSigned(value->getType(), constant);
}

llvm::Function* declare_pure(llvm::Module& module, const std::string& name, llvm::Type* type,
                             std::size_t arity) {
  const llvm::SmallVector<llvm::Type*> parameters(arity, type);
  auto* function = llvm::cast<llvm::Function>(
      module.getOrInsertFunction(name, llvm::FunctionType::get(type, parameters, false))
          .getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  function->addFnAttr(llvm::Attribute::NoBuiltin);
  return function;
}

/// A vector goes through a function of its own, so that each use is one call and not one a lane.
Value* call_library(Builder& builder, Primitive primitive, DType dtype, Operands operands) {
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  const std::string_view stem = primitive == Primitive::rem ? "fmod" : ir::info_of(primitive).name;
  const std::string name = fmt::format("{}{}", stem, dtype == DType::f32 ? "f" : "");
  llvm::Type* type = operands[0]->getType();
  llvm::Function* scalar = declare_pure(module, name, type->getScalarType(), operands.size());
  const int lanes = lanes_of(operands[0]);
  if (lanes == 1) {
    return builder.CreateCall(scalar, operands);
  }
  llvm::Function* vector =
      declare_pure(module, fmt::format("{}.x{}", name, lanes), type, operands.size());
  if (vector->empty()) {
    vector->setLinkage(llvm::GlobalValue::InternalLinkage);
    Builder inner(llvm::BasicBlock::Create(module.getContext(), "", vector));
    Value* result = llvm::PoisonValue::get(type);
    for (int lane = 0; lane < lanes; ++lane) {
      llvm::SmallVector<Value*> arguments;
      for (llvm::Argument& argument : vector->args()) {
        arguments.push_back(inner.CreateExtractElement(&argument, lane));
      }
      result = inner.CreateInsertElement(result, inner.CreateCall(scalar, arguments), lane);
    }
    inner.CreateRet(result);
  }
  return builder.CreateCall(vector, operands);
}

/// A select between the two sides of its comparison is one instruction on x86.
Value* extremum(Builder& builder, llvm::CmpInst::Predicate beats, Value* first, Value* last) {
  // Against a bound that is neither NaN nor 0, it does not matter which side wins a tie.
  const auto* bound = llvm::dyn_cast<llvm::Constant>(last);
  if (bound != nullptr && bound->isFiniteNonZeroFP()) {
    return builder.CreateSelect(builder.CreateFCmp(beats, last, first), last, first);
  }
  return builder.CreateSelect(
      builder.CreateFCmpUNO(first, first), first,
      builder.CreateSelect(builder.CreateFCmp(beats, first, last), first, last));
}

Value* float_primitive(Builder& builder, Primitive primitive, Operands operands) {
  Value* first = operands.front();
  Value* last = operands.back();
  const auto intrinsic = [&](llvm::Intrinsic::ID id) {
    return builder.CreateIntrinsic(id, {first->getType()}, operands);
  };
  switch (primitive) {
    case Primitive::neg:
      return builder.CreateFNeg(first);
    case Primitive::abs:
      return intrinsic(llvm::Intrinsic::fabs);
    case Primitive::add:
      return builder.CreateFAdd(first, last);
    case Primitive::sub:
      return builder.CreateFSub(first, last);
    case Primitive::mul:
      return builder.CreateFMul(first, last);
    case Primitive::div:
      return builder.CreateFDiv(first, last);
    case Primitive::min:
      return extremum(builder, llvm::CmpInst::FCMP_OLT, first, last);
    case Primitive::max:
      return extremum(builder, llvm::CmpInst::FCMP_OGT, first, last);
    case Primitive::fma:
      return intrinsic(llvm::Intrinsic::fma);
    case Primitive::sqrt:
      return intrinsic(llvm::Intrinsic::sqrt);
    case Primitive::floor:
      return intrinsic(llvm::Intrinsic::floor);
    case Primitive::ceil:
      return intrinsic(llvm::Intrinsic::ceil);
    case Primitive::trunc:
      return intrinsic(llvm::Intrinsic::trunc);
    case Primitive::round:
      return intrinsic(llvm::Intrinsic::nearbyint);
    case Primitive::copysign:
      return intrinsic(llvm::Intrinsic::copysign);
    case Primitive::eq:
      return builder.CreateFCmpOEQ(first, last);
    case Primitive::ne:
      return builder.CreateFCmpUNE(first, last);
    case Primitive::lt:
      return builder.CreateFCmpOLT(first, last);
    case Primitive::le:
      return builder.CreateFCmpOLE(first, last);
    default:
      fail(Error::Kind::internal, "internal error: {} on floats", ir::info_of(primitive).name);
  }
}

/// No processor divides vectors of integers, but a float with bits to spare truncates exactly.
Value* quotient_of(Builder& builder, bool is_signed, Value* dividend, Value* divisor) {
  llvm::Type* type = dividend->getType();
  const unsigned width = type->getScalarSizeInBits();
  if (lanes_of(dividend) == 1 || width == 64 || llvm::isa<llvm::Constant>(divisor)) {
    return is_signed ? builder.CreateSDiv(dividend, divisor)
                     : builder.CreateUDiv(dividend, divisor);
  }
  llvm::Type* word = type->getWithNewBitWidth(32);
  llvm::Type* real =
      type->getWithNewType(width == 32 ? builder.getDoubleTy() : builder.getFloatTy());
  if (!is_signed && width == 32) {
    Value* numerator = builder.CreateUIToFP(dividend, real);
    return builder.CreateFPToUI(builder.CreateFDiv(numerator, builder.CreateUIToFP(divisor, real)),
                                type);
  }
  const auto widened = [&](Value* value) {
    return builder.CreateSIToFP(builder.CreateIntCast(value, word, is_signed), real);
  };
  Value* numerator = widened(dividend);
  Value* ratio = builder.CreateFDiv(numerator, widened(divisor));
  return builder.CreateTrunc(builder.CreateFPToSI(ratio, word), type);
}

/// Divides by 1 where the hardware would trap, and then puts in the defined result.
Value* divide(Builder& builder, Primitive primitive, bool is_signed, Value* dividend,
              Value* divisor) {
  Value* zero = integer_like(dividend, 0);
  Value* by_zero = builder.CreateICmpEQ(divisor, zero);
  Value* negates = is_signed ? builder.CreateICmpEQ(divisor, integer_like(divisor, -1))
                             : llvm::ConstantInt::getFalse(by_zero->getType());
  Value* safe =
      builder.CreateSelect(builder.CreateOr(by_zero, negates), integer_like(divisor, 1), divisor);
  Value* quotient = quotient_of(builder, is_signed, dividend, safe);
  if (primitive == Primitive::rem) {
    return builder.CreateSub(dividend, builder.CreateMul(quotient, safe));
  }
  quotient = builder.CreateSelect(negates, builder.CreateNeg(dividend), quotient);
  return builder.CreateSelect(by_zero, zero, quotient);
}

/// Keeps LLVM from moving a select or a comparison across a change of width, which would have its
/// mask packed or unpacked too.
Value* fenced(Builder& builder, Value* value) {
  return llvm::isa<llvm::Constant>(value) ? value
                                          : builder.CreateArithmeticFence(value, value->getType());
}

/// For a value whose upper halves are about to be shifted out. If it is the widened bits of floats
/// and LLVM 22 sees that, it fails to select an instruction for part of an AVX-512 vector.
Value* with_upper_halves_kept(Builder& builder, Value* value) {
  llvm::Type* type = value->getType();
  if (lanes_of(value) == 1 || type->getScalarSizeInBits() != 64) {
    return value;
  }
  Value* reals = builder.CreateBitCast(value, type->getWithNewType(builder.getDoubleTy()));
  return builder.CreateBitCast(fenced(builder, reals), type);
}

/// LLVM makes a shift of a product with a power of two.
Value* multiply(Builder& builder, Value* first, Value* last) {
  if (llvm::isa<llvm::Constant>(first)) {
    std::swap(first, last);
  }
  const llvm::APInt* factor = nullptr;
  if (llvm::PatternMatch::match(last, llvm::PatternMatch::m_APInt(factor)) &&
      factor->countr_zero() >= 32) {
    first = with_upper_halves_kept(builder, first);
  }
  return builder.CreateMul(first, last);
}

Value* shift(Builder& builder, Primitive primitive, bool is_signed, Value* value, Value* count) {
  Value* widest = integer_like(value, value->getType()->getScalarSizeInBits() - 1);
  if (primitive == Primitive::shift_right && is_signed) {
    return builder.CreateAShr(value,
                              builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, count, widest));
  }
  Value* shifted = primitive == Primitive::shift_left
                       ? builder.CreateShl(with_upper_halves_kept(builder, value), count)
                       : builder.CreateLShr(value, count);
  return builder.CreateSelect(builder.CreateICmpULE(count, widest), shifted,
                              integer_like(value, 0));
}

Value* integer_primitive(Builder& builder, Primitive primitive, DType dtype, Operands operands) {
  namespace Intrinsic = llvm::Intrinsic;
  const bool is_signed = ir::is_signed(dtype);
  Value* first = operands.front();
  Value* last = operands.back();
  switch (primitive) {
    case Primitive::neg:
      return builder.CreateNeg(first);
    case Primitive::abs:
      return is_signed ? builder.CreateBinaryIntrinsic(Intrinsic::abs, first, builder.getFalse())
                       : first;
    case Primitive::add:
      return dtype == DType::boolean ? builder.CreateOr(first, last)
                                     : builder.CreateAdd(first, last);
    case Primitive::sub:
      return builder.CreateSub(first, last);
    case Primitive::mul:
      return multiply(builder, first, last);
    case Primitive::div:
    case Primitive::rem:
      return divide(builder, primitive, is_signed, first, last);
    case Primitive::min:
      return builder.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, first,
                                           last);
    case Primitive::max:
      return builder.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, first,
                                           last);
    case Primitive::eq:
      return builder.CreateICmpEQ(first, last);
    case Primitive::ne:
      return builder.CreateICmpNE(first, last);
    case Primitive::lt:
      return is_signed ? builder.CreateICmpSLT(first, last) : builder.CreateICmpULT(first, last);
    case Primitive::le:
      return is_signed ? builder.CreateICmpSLE(first, last) : builder.CreateICmpULE(first, last);
    case Primitive::bit_and:
      return builder.CreateAnd(first, last);
    case Primitive::bit_or:
      return builder.CreateOr(first, last);
    case Primitive::bit_xor:
      return builder.CreateXor(first, last);
    case Primitive::bit_not:
      return builder.CreateNot(first);
    case Primitive::shift_left:
    case Primitive::shift_right:
      return shift(builder, primitive, is_signed, first, last);
    default:
      fail(Error::Kind::internal, "internal error: {} on integers", ir::info_of(primitive).name);
  }
}

Value* widen_half(Builder& builder, Value* bits, DType dtype) {
  llvm::Type* type = bits->getType();
  llvm::Type* wide = type->getWithNewType(builder.getFloatTy());
  if (dtype == DType::f16) {
    Value* half = builder.CreateBitCast(bits, type->getWithNewType(builder.getHalfTy()));
    return fenced(builder, builder.CreateFPExt(half, wide));
  }
  return builder.CreateBitCast(
      builder.CreateShl(builder.CreateZExt(bits, type->getWithNewBitWidth(32)), 16), wide);
}

/// Adding just under half a unit rounds ties down. Setting bit 0 where the lowest kept bit is odd
/// turns those ties into more than half, so that ties go to even.
Value* with_rounding_bias(Builder& builder, Value* value) {
  Value* bits =
      builder.CreateBitCast(value, value->getType()->getWithNewType(builder.getInt32Ty()));
  bits = builder.CreateOr(bits, builder.CreateAnd(builder.CreateLShr(bits, 16), 1));
  Value* bias = integer_like(bits, 0x7fff);
  return builder.CreateBitCast(builder.CreateAdd(bits, bias), value->getType());
}

Value* round_to_half(Builder& builder, Value* value, DType dtype) {
  llvm::Type* type = value->getType();
  llvm::Type* narrow = type->getWithNewType(builder.getInt16Ty());
  if (dtype == DType::f16) {
    return builder.CreateBitCast(
        builder.CreateFPTrunc(value, type->getWithNewType(builder.getHalfTy())), narrow);
  }
  Value* is_nan = builder.CreateFCmpUNO(value, value);
  return emit_upper_half(builder, builder.CreateSelect(is_nan, llvm::ConstantFP::getQNaN(type),
                                                       with_rounding_bias(builder, value)));
}

Value* truncate_to_integer(Builder& builder, Value* value, DType dtype) {
  const int lanes = lanes_of(value);
  const int width = static_cast<int>(8 * size_of(ir::truncation_dtype(dtype)));
  llvm::Type* wide = value->getType()->getWithNewType(builder.getIntNTy(width));
  Value* limit = llvm::ConstantFP::get(value->getType(), std::ldexp(1.0, width - 1));
  if (dtype == DType::u64) {
    Value* lowered = builder.CreateFSub(value, llvm::ConstantFP::get(value->getType(), 0x1p64));
    value = builder.CreateSelect(builder.CreateFCmpOGE(value, limit), lowered, value);
  }
  Value* fits =
      builder.CreateFCmpOLT(builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value), limit);
  Value* bounded = builder.CreateSelect(fits, value, builder.CreateFNeg(limit));
  Value* result = builder.CreateFPToSI(fenced(builder, bounded), wide);
  return builder.CreateTrunc(result, register_type(builder, dtype, lanes));
}

}  // namespace

llvm::Type* register_type(Builder& builder, DType dtype, int lanes) {
  ensure(!ir::is_complex(dtype), "complex values are split before code generation");
  llvm::Type* type = builder.getIntNTy(dtype == DType::boolean ? 1 : 8 * size_of(dtype));
  if (dtype == DType::f32 || dtype == DType::f64) {
    type = dtype == DType::f32 ? builder.getFloatTy() : builder.getDoubleTy();
  }
  return lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes);
}

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

Value* emit_primitive(Builder& builder, Primitive primitive, DType dtype, Operands operands) {
  if (primitive == Primitive::select) {
    return builder.CreateSelect(operands[0], operands[1], operands[2]);
  }
  ensure(!ir::is_half(dtype), "halves are widened before arithmetic");
  if (ir::is_transcendental(primitive) || (primitive == Primitive::rem && ir::is_floating(dtype))) {
    return call_library(builder, primitive, dtype, operands);
  }
  return ir::is_floating(dtype) ? float_primitive(builder, primitive, operands)
                                : integer_primitive(builder, primitive, dtype, operands);
}

Value* emit_cast(Builder& builder, Value* value, DType from, DType to) {
  if (from == to) {
    return value;
  }
  if (ir::is_half(from)) {
    return emit_cast(builder, widen_half(builder, value, from), DType::f32, to);
  }
  if (ir::is_half(to)) {
    return round_to_half(builder, emit_cast(builder, value, from, DType::f32), to);
  }
  if (to == DType::boolean) {
    return emit_primitive(builder, Primitive::ne, from,
                          {value, llvm::Constant::getNullValue(value->getType())});
  }
  llvm::Type* type = register_type(builder, to, lanes_of(value));
  if (ir::is_floating(from)) {
    return ir::is_floating(to) ? builder.CreateFPCast(value, type)
                               : truncate_to_integer(builder, value, to);
  }
  if (ir::is_floating(to)) {
    return ir::is_signed(from) ? builder.CreateSIToFP(value, type)
                               : builder.CreateUIToFP(value, type);
  }
  return builder.CreateIntCast(value, type, ir::is_signed(from));
}

Value* emit_upper_half(Builder& builder, Value* value) {
  llvm::Type* type = value->getType();
  Value* bits =
      builder.CreateBitCast(fenced(builder, value), type->getWithNewType(builder.getInt32Ty()));
  return builder.CreateTrunc(builder.CreateLShr(bits, 16),
                             type->getWithNewType(builder.getInt16Ty()));
}

Value* emit_bf16_of_short_nans(Builder& builder, Value* value) {
  return emit_upper_half(builder, with_rounding_bias(builder, value));
}

Value* emit_combine(Builder& builder, ir::Reduction reduction, DType dtype, Value* so_far,
                    Value* value) {
  if (reduction <= ir::Reduction::prod) {
    const Primitive primitive = reduction == ir::Reduction::sum ? Primitive::add : Primitive::mul;
    return emit_primitive(builder, primitive, dtype, {so_far, value});
  }
  const bool is_min = reduction == ir::Reduction::min;
  if (!ir::is_floating(dtype)) {
    return emit_primitive(builder, is_min ? Primitive::min : Primitive::max, dtype,
                          {so_far, value});
  }
  // An accumulator that is NaN loses no comparison, and setting every bit makes it so.
  Value* wins =
      is_min ? builder.CreateFCmpOLT(value, so_far) : builder.CreateFCmpOGT(value, so_far);
  llvm::Type* bits = so_far->getType()->getWithNewType(builder.getIntNTy(8 * size_of(dtype)));
  Value* best = builder.CreateBitCast(builder.CreateSelect(wins, value, so_far), bits);
  Value* is_nan = builder.CreateSExt(builder.CreateFCmpUNO(value, value), bits);
  return builder.CreateBitCast(builder.CreateOr(best, is_nan), so_far->getType());
}

Value* emit_any(Builder& builder, Value* mask) {
  return lanes_of(mask) == 1 ? mask : builder.CreateOrReduce(mask);
}

}  // namespace frit::codegen::cpu
