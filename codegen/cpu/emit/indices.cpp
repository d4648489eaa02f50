// The part of ValueEmitter that evaluates the index algebra.

#include <llvm/IR/InlineAsm.h>

#include <algorithm>

#include "codegen/cpu/emit/values.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using ir::Atom;
using ir::SymInt;
using llvm::Value;

Value* floor_quotient(Builder& builder, const Atom& atom, Value* dividend, Value* divisor) {
  llvm::Type* type = dividend->getType();
  Value* one = llvm::ConstantInt::get(type, 1);
  if (atom.right.bounds().low < 0) {
    Value* quotient = emit_primitive(builder, ir::Primitive::div, DType::i64, {dividend, divisor});
    Value* rest = emit_primitive(builder, ir::Primitive::rem, DType::i64, {dividend, divisor});
    Value* rounded_up = builder.CreateAnd(builder.CreateIsNotNull(rest),
                                          builder.CreateIsNeg(builder.CreateXor(rest, divisor)));
    return builder.CreateSub(quotient, builder.CreateZExt(rounded_up, type));
  }
  divisor = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, divisor, one);
  if (atom.left.bounds().low >= 0) {
    return builder.CreateUDiv(dividend, divisor);
  }
  // For a negative dividend, floor(a / b) is ~(~a / b).
  Value* sign = builder.CreateAShr(dividend, type->getScalarSizeInBits() - 1);
  return builder.CreateXor(builder.CreateUDiv(builder.CreateXor(dividend, sign), divisor), sign);
}

/// Hides how a scalar index was computed. When LLVM 22 folds a masked index into an address, it can
/// find the mask redundant in the lower half, drop it, and so leave the upper half uncleared.
Value* opaque_index(Builder& builder, Value* index) {
  llvm::Type* type = index->getType();
  if (type->isVectorTy() || llvm::isa<llvm::Constant, llvm::LoadInst, llvm::PHINode>(index)) {
    return index;
  }
  auto* const identity = llvm::FunctionType::get(type, {type}, /*isVarArg=*/false);
  llvm::CallInst* const hidden = builder.CreateCall(
      llvm::InlineAsm::get(identity, "", "=r,0", /*hasSideEffects=*/false), index);
  hidden->setDoesNotAccessMemory();
  hidden->setDoesNotThrow();
  hidden->addFnAttr(llvm::Attribute::WillReturn);
  return hidden;
}

}  // namespace

bool fits_32_bits(const SymInt& index) {
  return index.bounds().low > INT32_MIN && index.bounds().high < INT32_MAX;
}

bool ValueEmitter::varies(const SymInt& index) {
  if (step.lanes == 1) {
    return false;
  }
  for (const ir::Term& term : index.terms()) {
    for (const auto& atom : term.factors) {
      const bool is_lane = atom->kind == Atom::Kind::axis && atom->id == step.axis.as_atom()->id;
      if (is_lane || (atom->kind == Atom::Kind::indirect && emit(pool_.at(atom->id)).varies) ||
          (!atom->is_variable() && (varies(atom->left) || varies(atom->right)))) {
        return true;
      }
    }
  }
  return false;
}

/// A scalar i64, or with a part a vector of i32 or i64.
Value* ValueEmitter::atom_value(const Atom& atom, std::optional<int> part) {
  if (atom.kind == Atom::Kind::symbol) {
    return entry_load(builder_.getInt64Ty(), arguments_.sizes, atom.id);
  }
  if (atom.kind == Atom::Kind::indirect) {
    return opaque_index(builder_, emit(pool_.at(atom.id)).parts[part.value_or(0)]);
  }
  if (atom.kind == Atom::Kind::axis) {
    Value* first = axes_.lookup(atom.id).first;
    ensure(first != nullptr, "an axis is used inside its loop");
    if (!part) {
      return first;
    }
    llvm::Type* type = builder_.getIntNTy(fits_32_bits(step.axis) ? 32 : 64);
    first = builder_.CreateAdd(first, builder_.getInt64(std::int64_t{*part} * step.lanes));
    return builder_.CreateAdd(
        builder_.CreateVectorSplat(step.lanes, builder_.CreateTrunc(first, type)),
        lane_numbers(type, step.lanes));
  }
  Value* left = part ? vector_index(atom.left, *part) : scalar_index(atom.left);
  Value* right = part ? vector_index(atom.right, *part) : scalar_index(atom.right);
  if (left->getType() != right->getType()) {
    left = builder_.CreateSExt(left, left->getType()->getWithNewBitWidth(64));
    right = builder_.CreateSExt(right, left->getType());
  }
  if (atom.kind == Atom::Kind::quotient) {
    return floor_quotient(builder_, atom, left, right);
  }
  return builder_.CreateBinaryIntrinsic(
      atom.kind == Atom::Kind::min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, left, right);
}

int ValueEmitter::depth_of(const Atom& atom) const {
  if (atom.kind == Atom::Kind::axis) {
    const bool is_vector = step.lanes > 1 && atom.id == step.axis.as_atom()->id;
    return axes_.lookup(atom.id).second + (is_vector ? bindings_ + 1 : 0);
  }
  if (atom.is_variable()) {
    return atom.kind == Atom::Kind::indirect ? bindings_ + 1 : 0;
  }
  int depth = 0;
  for (const SymInt* side : {&atom.left, &atom.right}) {
    for (const ir::Term& term : side->terms()) {
      for (const auto& factor : term.factors) {
        depth = std::max(depth, depth_of(*factor));
      }
    }
  }
  return depth;
}

// Products of sizes are summed before they multiply an axis, so that a loop does one product.
llvm::SmallVector<Value*, 4> ValueEmitter::addends_by_loop(const SymInt& index) {
  struct Product {
    int depth = 0;
    /// The deepest factor, and the rest.
    Value* moving = nullptr;
    Value* scale = nullptr;
  };
  llvm::SmallVector<Product, 8> products;
  for (const ir::Term& term : index.terms()) {
    const auto depth = [this](const auto& atom) { return depth_of(*atom); };
    const auto deepest = std::ranges::max_element(term.factors, {}, depth);
    Value* scale = builder_.getInt64(term.coefficient);
    for (const auto& atom : term.factors) {
      if (&atom != &*deepest) {
        scale = builder_.CreateMul(atom_value(*atom, std::nullopt), scale);
      }
    }
    Value* moving = atom_value(**deepest, std::nullopt);
    auto* const same = std::ranges::find(products, moving, &Product::moving);
    if (same == products.end()) {
      products.push_back({depth(*deepest), moving, scale});
    } else {
      same->scale = builder_.CreateAdd(same->scale, scale);
    }
  }
  std::ranges::stable_sort(products, {}, &Product::depth);
  llvm::SmallVector<Value*, 4> addends;
  for (std::size_t place = 0; place < products.size(); ++place) {
    const auto& [depth, moving, scale] = products[place];
    Value* addend = scale == builder_.getInt64(1) ? moving : builder_.CreateMul(moving, scale);
    if (place > 0 && products[place - 1].depth == depth) {
      addend = builder_.CreateAdd(addends.pop_back_val(), addend);
    }
    addends.push_back(addend);
  }
  return addends;
}

Value* ValueEmitter::scalar_index(const SymInt& index) {
  Value* sum = nullptr;
  for (Value* addend : addends_by_loop(index)) {
    sum = sum == nullptr ? addend : builder_.CreateAdd(sum, addend);
  }
  Value* constant = builder_.getInt64(index.constant());
  return sum == nullptr ? constant : builder_.CreateAdd(sum, constant);
}

bool ValueEmitter::has_close_lanes(const SymInt& index) {
  constexpr std::int64_t longest_stride = 1 << 16;
  const auto stride = ir::stride_of(index, step.axis);
  return stride && stride->is_constant() && stride->constant() >= -longest_stride &&
         stride->constant() <= longest_stride && !varies(index - (*stride * step.axis));
}

Value* ValueEmitter::saturated_index(const SymInt& index, int part, Value* less) {
  constexpr std::int64_t far = 1 << 30;
  const std::int64_t stride = ir::stride_of(index, step.axis).value_or(0).constant();
  Value* first =
      builder_.CreateBinaryIntrinsic(llvm::Intrinsic::ssub_sat, scalar_index(index), less);
  first = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, first, builder_.getInt64(far));
  first = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, first, builder_.getInt64(-far));
  llvm::SmallVector<llvm::Constant*> distances;
  for (int lane = part * step.lanes; lane < (part + 1) * step.lanes; ++lane) {
    distances.push_back(llvm::ConstantInt::getSigned(builder_.getInt32Ty(), lane * stride));
  }
  return builder_.CreateAdd(
      builder_.CreateVectorSplat(step.lanes, builder_.CreateTrunc(first, builder_.getInt32Ty())),
      llvm::ConstantVector::get(distances));
}

/// In i32 if the whole fits, for then it does not matter that the terms may wrap.
Value* ValueEmitter::vector_index(const SymInt& index, int part) {
  llvm::Type* type =
      register_type(builder_, fits_32_bits(index) ? DType::i32 : DType::i64, step.lanes);
  const auto spread = [&](const SymInt& shared) {
    return builder_.CreateVectorSplat(
        step.lanes, builder_.CreateTrunc(scalar_index(shared), type->getScalarType()));
  };
  SymInt shared = index.constant();
  Value* sum = llvm::Constant::getNullValue(type);
  for (const ir::Term& term : index.terms()) {
    SymInt scale = term.coefficient;
    Value* own = nullptr;
    for (const auto& atom : term.factors) {
      const SymInt factor(0, {ir::Term{1, {atom}}});
      if (!varies(factor)) {
        scale = scale * factor;
        continue;
      }
      Value* lanes = builder_.CreateSExtOrTrunc(atom_value(*atom, part), type);
      own = own == nullptr ? lanes : builder_.CreateMul(own, lanes);
    }
    if (own == nullptr) {
      shared = shared + scale;
    } else {
      sum = builder_.CreateAdd(sum, builder_.CreateMul(own, spread(scale)));
    }
  }
  return builder_.CreateAdd(sum, spread(shared));
}

}  // namespace frit::codegen::cpu
