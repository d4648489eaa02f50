#include "codegen/cpu/emit/accumulator.h"

#include <llvm/Analysis/VectorUtils.h>

#include <cmath>

#include "codegen/cpu/emit/lane_order.h"
#include "ir/base/dtypes.h"

namespace frit::codegen::cpu {

using ir::Reduction;
using llvm::Value;

AccumulatorEmitter::AccumulatorEmitter(Builder& builder, ValueEmitter& values,
                                       const ir::Accumulator& accumulator, DType positions)
    : builder_(builder),
      values_(values),
      accumulator_(accumulator),
      positions_(positions),
      is_per_lane_(values.step.lanes > 1),
      lanes_(is_per_lane_ ? values.step.lanes : accumulator.lanes) {
  llvm::BasicBlock& entry_block = builder.GetInsertBlock()->getParent()->getEntryBlock();
  State start{identity(accumulator.dtype, lanes_)};
  if (ir::finds_position(accumulator.reduction)) {
    start.position = llvm::Constant::getNullValue(register_type(builder, positions, lanes_));
  }
  for (int part = 0; part < (is_per_lane_ ? values.step.parts : accumulator.unroll); ++part) {
    Builder entry(&entry_block, entry_block.begin());
    slots_.push_back({entry.CreateAlloca(start.value->getType()),
                      start.position ? entry.CreateAlloca(start.position->getType()) : nullptr});
    save(part, start);
  }
}

Value* AccumulatorEmitter::identity(DType dtype, int lanes) const {
  llvm::Type* type = register_type(builder_, dtype, lanes);
  const Reduction reduction = accumulator_.reduction;
  const bool is_max = reduction == Reduction::max || reduction == Reduction::argmax;
  if (reduction == Reduction::sum) {
    return llvm::Constant::getNullValue(type);
  }
  if (ir::is_floating(dtype)) {
    return reduction == Reduction::prod ? llvm::ConstantFP::get(type, 1.0)
                                        : llvm::ConstantFP::getInfinity(type, is_max);
  }
  const unsigned width = type->getScalarSizeInBits();
  const llvm::APInt lowest =
      ir::is_signed(dtype) ? llvm::APInt::getSignedMinValue(width) : llvm::APInt::getZero(width);
  return reduction == Reduction::prod ? llvm::ConstantInt::get(type, 1)
                                      : llvm::ConstantInt::get(type, is_max ? lowest : ~lowest);
}

AccumulatorEmitter::State AccumulatorEmitter::load(std::size_t part) {
  const auto read = [this](Value* slot) -> Value* {
    return slot ? builder_.CreateLoad(llvm::cast<llvm::AllocaInst>(slot)->getAllocatedType(), slot)
                : nullptr;
  };
  return {read(slots_[part].value), read(slots_[part].position)};
}

void AccumulatorEmitter::save(std::size_t part, State state) {
  builder_.CreateStore(state.value, slots_[part].value);
  if (state.position != nullptr) {
    builder_.CreateStore(state.position, slots_[part].position);
  }
}

/// Strictly, so that the first of equals stays. NaN beats all but an earlier NaN.
Value* AccumulatorEmitter::beats(Value* value, Value* best) {
  const bool is_min = accumulator_.reduction == Reduction::argmin;
  Value* low = is_min ? value : best;
  Value* high = is_min ? best : value;
  if (!ir::is_floating(accumulator_.dtype)) {
    return emit_primitive(builder_, ir::Primitive::lt, accumulator_.dtype, {low, high});
  }
  return builder_.CreateAnd(builder_.CreateFCmpULT(low, high), builder_.CreateFCmpORD(best, best));
}

AccumulatorEmitter::State AccumulatorEmitter::join(State first, State second) {
  if (first.position == nullptr) {
    return {emit_combine(builder_, accumulator_.reduction, accumulator_.dtype, first.value,
                         second.value)};
  }
  Value* is_earlier_tie =
      builder_.CreateAnd(builder_.CreateNot(beats(first.value, second.value)),
                         builder_.CreateICmpSLT(second.position, first.position));
  Value* wins = builder_.CreateOr(beats(second.value, first.value), is_earlier_tie);
  return {builder_.CreateSelect(wins, second.value, first.value),
          builder_.CreateSelect(wins, second.position, first.position)};
}

/// A scan within the vector by doubling shifts, then the carry from earlier vectors, which has
/// the accumulator's wider dtype.
Value* AccumulatorEmitter::scan_lanes(Value* values, DType dtype) {
  const int lanes = lanes_of(values);
  for (int distance = 1; distance < lanes; distance *= 2) {
    const auto shifted = llvm::createSequentialMask(lanes - distance, lanes, 0);
    Value* earlier = builder_.CreateShuffleVector(identity(dtype, lanes), values, shifted);
    values = continued(earlier, values, dtype);
  }
  Value* carry = load(0).value;
  Value* last = builder_.CreateExtractElement(values, lanes - 1);
  const DType wide = accumulator_.dtype;
  save(0, {continued(carry, emit_cast(builder_, last, dtype, wide), wide)});
  carry = emit_cast(builder_, carry, wide, dtype);
  return continued(builder_.CreateVectorSplat(lanes, carry), values, dtype);
}

/// Of equals, which may be the two zeros, a scan keeps the later.
Value* AccumulatorEmitter::continued(Value* earlier, Value* later, DType dtype) {
  return emit_combine(builder_, accumulator_.reduction, dtype, later, earlier);
}

/// If the factors and the product so far are far enough from the ends of f64's range, no order of
/// multiplying them overflows or underflows, so they go through a tree. The same holds for a
/// product that is already 0, infinite or NaN. Otherwise they are multiplied in order.
void AccumulatorEmitter::multiply_lanes(llvm::ArrayRef<Value*> vectors) {
  constexpr int spare_exponent = 500;
  const auto magnitude = [&](Value* value) {
    return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value);
  };
  const auto is_within = [&](Value* least, Value* most, int exponent) {
    const auto power = [&](int by) {
      return llvm::ConstantFP::get(most->getType(), std::exp2(by));
    };
    return builder_.CreateAnd(builder_.CreateFCmpOLT(power(-exponent), least),
                              builder_.CreateFCmpOLT(most, power(exponent)));
  };
  // A NaN may hide the extremes, but it makes the product NaN in any order.
  Value* tree = vectors[0];
  Value* least = magnitude(tree);
  Value* most = least;
  for (Value* vector : vectors.drop_front()) {
    Value* size = magnitude(vector);
    least = builder_.CreateSelect(builder_.CreateFCmpOLT(size, least), size, least);
    most = builder_.CreateSelect(builder_.CreateFCmpOGT(size, most), size, most);
    tree = builder_.CreateFMul(tree, vector);
  }
  const int count = lanes_of(tree) * static_cast<int>(vectors.size());
  Value* so_far = load(0).value;
  Value* is_settled = builder_.CreateFCmpUEQ(builder_.CreateFAdd(so_far, so_far), so_far);
  Value* is_safe = builder_.CreateAnd(
      builder_.CreateAndReduce(is_within(least, most, spare_exponent / count)),
      builder_.CreateOr(is_within(magnitude(so_far), magnitude(so_far), spare_exponent),
                        is_settled));
  for (int half = lanes_of(tree) / 2; half > 0; half /= 2) {
    tree = builder_.CreateFMul(
        builder_.CreateShuffleVector(tree, llvm::createSequentialMask(0, half, 0)),
        builder_.CreateShuffleVector(tree, llvm::createSequentialMask(half, half, 0)));
  }
  save(0, {builder_.CreateFMul(so_far, builder_.CreateExtractElement(tree, std::uint64_t{0}))});
  const auto in_order = [&] {
    Value* product = so_far;
    for (Value* vector : vectors) {
      product = builder_.CreateFMulReduce(product, vector);
    }
    save(0, {product});
  };
  emit_if(builder_, builder_.CreateNot(is_safe), in_order, true);
}

void AccumulatorEmitter::add(const ir::Accumulate& step) {
  const VectorStep vector = values_.step;
  const DType dtype = step.value->dtype;
  const Emitted input = values_.emit(step.value);
  const Emitted position = step.position ? values_.emit(step.position) : Emitted();
  Emitted running{.varies = vector.lanes > 1};
  llvm::SmallVector<Value*, 4> vectors;
  for (int part = 0; part < vector.parts; ++part) {
    Value* value = values_.part_of(input, part);
    Value* mask = is_per_lane_ ? nullptr : vector.mask_of(part);
    vectors.push_back(mask ? builder_.CreateSelect(mask, value, identity(dtype, vector.lanes))
                           : value);
  }
  if (vector.lanes > lanes_ && !accumulator_.is_scan) {
    multiply_lanes(vectors);
    return;
  }
  for (int part = 0; part < vector.parts; ++part) {
    Value* value = vectors[part];
    if (vector.lanes > lanes_) {
      running.parts.push_back(scan_lanes(value, dtype));
      continue;
    }
    State state = load(part);
    if (step.position) {
      Value* wins = beats(value, state.value);
      Value* here = emit_cast(builder_, values_.part_of(position, part), DType::i64, positions_);
      state = {builder_.CreateSelect(wins, value, state.value),
               builder_.CreateSelect(wins, here, state.position)};
    } else {
      value = emit_cast(builder_, in_own_order(value), dtype, accumulator_.dtype);
      state = accumulator_.is_scan ? State{continued(state.value, value, accumulator_.dtype)}
                                   : join(state, {value});
    }
    save(part, state);
    running.parts.push_back(state.value);
  }
  if (accumulator_.is_scan) {
    values_.bind_accumulator(accumulator_.id, running);
  }
}

/// A sum keeps the order of lanes that its first term has, as lane_order.h describes.
Value* AccumulatorEmitter::in_own_order(Value* term) {
  if (accumulator_.is_scan || accumulator_.reduction != Reduction::sum) {
    return term;
  }
  Value* exchanged = before_exchange(term);
  is_exchanged_ = is_exchanged_.value_or(exchanged != nullptr);
  if (!*is_exchanged_) {
    return term;
  }
  return exchanged != nullptr ? exchanged : exchange_quarters(builder_, term);
}

void AccumulatorEmitter::finish() {
  if (accumulator_.is_scan) {
    return;
  }
  llvm::SmallVector<State, 4> states;
  for (std::size_t part = 0; part < slots_.size(); ++part) {
    State& state = states.emplace_back(load(part));
    if (is_per_lane_ && is_exchanged_.value_or(false)) {
      state.value = exchange_quarters(builder_, state.value);
    }
  }
  if (!is_per_lane_) {
    for (std::size_t half = states.size() / 2; half > 0; half /= 2) {
      for (std::size_t part = 0; part < half; ++part) {
        states[part] = join(states[part], states[part + half]);
      }
    }
    states.resize(1);
    for (int half = lanes_ / 2; half > 0; half /= 2) {
      const auto take = [&](Value* vector, int start) -> Value* {
        if (vector == nullptr) {
          return nullptr;
        }
        return half == 1 ? builder_.CreateExtractElement(vector, start)
                         : builder_.CreateShuffleVector(vector,
                                                        llvm::createSequentialMask(start, half, 0));
      };
      const State whole = states[0];
      states[0] = join({take(whole.value, 0), take(whole.position, 0)},
                       {take(whole.value, half), take(whole.position, half)});
    }
  }
  Emitted result{.varies = is_per_lane_};
  for (const State& state : states) {
    result.parts.push_back(
        state.position ? emit_cast(builder_, state.position, positions_, DType::i64) : state.value);
  }
  values_.bind_accumulator(accumulator_.id, result);
}

}  // namespace frit::codegen::cpu
