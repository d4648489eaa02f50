#include "codegen/cpu/emit/values.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "codegen/cpu/emit/lane_order.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using ir::Expr;
using ir::SymInt;
using llvm::Value;
using Kind = ir::ExprNode::Kind;

int accumulator_key(std::uint32_t accumulator) {
  return -1 - static_cast<int>(accumulator);
}

bool is_widened_bf16(Expr value) {
  return value->kind == Kind::apply && value->primitive == ir::Primitive::cast &&
         value->operands[0]->dtype == DType::bf16;
}

bool is_f32_op(Expr value, std::span<const ir::Primitive> primitives) {
  return value->kind == Kind::apply && value->dtype == DType::f32 &&
         std::ranges::count(primitives, value->primitive) > 0;
}

/// Whether it is an f32 that a bf16 holds exactly: a widened one, or a choice among such values.
bool fits_bf16(Expr value, int depth = 3) {
  using enum ir::Primitive;
  constexpr std::array choices{min, max, neg, abs};
  if (value->kind == Kind::constant) {
    return value->dtype == DType::f32 && (value->bits & 0xffff) == 0;
  }
  const auto fits = [depth](Expr operand) { return fits_bf16(operand, depth - 1); };
  return (value->dtype == DType::f32 && is_widened_bf16(value)) ||
         (depth > 0 && is_f32_op(value, choices) && std::ranges::all_of(value->operands, fits));
}

/// Whether it is f32 arithmetic on widened bf16 values and on numbers. Its NaN is then an operand's
/// or the processor's own, and none of those has a bit in its lower half.
bool has_short_nans(Expr value, int depth = 4) {
  using enum ir::Primitive;
  constexpr std::array arithmetic{add, sub, mul, div, fma, sqrt, min, max};
  const auto is_short = [depth](Expr operand) {
    if (operand->kind == Kind::constant) {
      return !std::isnan(std::bit_cast<float>(static_cast<std::uint32_t>(operand->bits)));
    }
    return is_widened_bf16(operand) || (depth > 0 && has_short_nans(operand, depth - 1));
  };
  return is_f32_op(value, arithmetic) && std::ranges::all_of(value->operands, is_short);
}

/// The expression's primitive, on one vector or scalar of each operand.
Value* apply_to(Builder& builder, Expr value, llvm::ArrayRef<Value*> arguments) {
  const DType from = value->operands.back()->dtype;
  Value* first = arguments[0];
  if (value->primitive == ir::Primitive::bitcast) {
    return builder.CreateBitCast(first, register_type(builder, value->dtype, lanes_of(first)));
  }
  if (value->primitive != ir::Primitive::cast) {
    return emit_primitive(builder, value->primitive, from, arguments);
  }
  if (value->dtype == DType::bf16 && fits_bf16(value->operands[0])) {
    return emit_upper_half(builder, first);
  }
  if (value->dtype == DType::bf16 && has_short_nans(value->operands[0])) {
    return emit_bf16_of_short_nans(builder, first);
  }
  return emit_cast(builder, first, from, value->dtype);
}

/// The two i32 that make up an i64, the lower first, if it is `(low & 0xffffffff) | (high << 32)`.
/// That is how a c64 is stored.
std::optional<std::pair<Expr, Expr>> halves_of(Expr value) {
  using enum ir::Primitive;
  const auto is = [](Expr each, ir::Primitive primitive) {
    return each->kind == Kind::apply && each->primitive == primitive && each->dtype == DType::i64;
  };
  const auto word_in = [&](Expr each, ir::Primitive primitive, std::int64_t constant) {
    const bool matches = is(each, primitive) && each->operands[1]->kind == Kind::constant &&
                         each->operands[1]->bits == constant && is(each->operands[0], cast) &&
                         each->operands[0]->operands[0]->dtype == DType::i32;
    return matches ? each->operands[0]->operands[0] : Expr();
  };
  if (!is(value, bit_or)) {
    return std::nullopt;
  }
  const Expr low = word_in(value->operands[0], bit_and, UINT32_MAX);
  const Expr high = word_in(value->operands[1], shift_left, 32);
  return low && high ? std::optional(std::pair(low, high)) : std::nullopt;
}

}  // namespace

Value* both(Builder& builder, Value* first, Value* second) {
  if (first == nullptr || second == nullptr) {
    return first == nullptr ? second : first;
  }
  if (lanes_of(first) < lanes_of(second)) {
    first = builder.CreateVectorSplat(lanes_of(second), first);
  }
  return builder.CreateAnd(first, second);
}

std::vector<Expr> roots_of(const ir::Block& block) {
  std::vector<Expr> roots;
  for (const ir::Statement& statement : block) {
    std::ranges::copy(ir::values_of(statement), std::back_inserter(roots));
  }
  return roots;
}

void emit_if(Builder& builder, Value* condition, llvm::function_ref<void()> body, bool is_rare) {
  if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(condition); constant && !is_rare) {
    if (constant->isOne()) {
      body();
    }
    return;
  }
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  auto* taken = llvm::BasicBlock::Create(builder.getContext(), "then", function);
  auto* after = llvm::BasicBlock::Create(builder.getContext(), "after");
  llvm::MDBuilder metadata(builder.getContext());
  builder.CreateCondBr(condition, taken, after,
                       is_rare ? metadata.createUnlikelyBranchWeights() : nullptr);
  builder.SetInsertPoint(taken);
  body();
  builder.CreateBr(after);
  after->insertInto(function);
  builder.SetInsertPoint(after);
}

ValueEmitter::Scope::~Scope() {
  while (values_.known_order_.size() > mark_) {
    values_.known_.erase(values_.known_order_.back());
    values_.known_order_.pop_back();
  }
}

ValueEmitter::ValueEmitter(Builder& builder, const ir::ExprPool& pool, KernelArguments arguments)
    : builder_(builder), pool_(pool), arguments_(arguments), entry_(builder.GetInsertBlock()) {}

void ValueEmitter::remember(int key, Emitted value) {
  known_[key] = std::move(value);
  known_order_.push_back(key);
}

void ValueEmitter::bind_accumulator(std::uint32_t accumulator, Emitted value) {
  remember(accumulator_key(accumulator), std::move(value));
}

Value* ValueEmitter::entry_load(llvm::Type* type, Value* array, std::size_t position) {
  Value*& loaded = entry_loads_[{array, position}];
  if (loaded == nullptr) {
    Builder entry(entry_, entry_->begin());
    loaded = entry.CreateLoad(type, entry.CreateConstGEP1_64(type, array, position));
  }
  return loaded;
}

Value* ValueEmitter::part_of(const Emitted& value, int part) {
  if (value.varies) {
    return value.parts[part];
  }
  return step.lanes == 1 ? value.parts[0] : builder_.CreateVectorSplat(step.lanes, value.parts[0]);
}

Emitted ValueEmitter::emit(Expr value) {
  if (const auto found = known_.find(value->id); found != known_.end()) {
    return found->second;
  }
  Emitted result = compute(value);
  remember(value->id, result);
  return result;
}

Emitted ValueEmitter::compute(Expr value) {
  switch (value->kind) {
    case Kind::constant:
      return constant(value);
    case Kind::index:
    case Kind::nonnegative:
      return index_value(value);
    case Kind::load:
      return load(value);
    case Kind::apply:
      return applied(value);
    case Kind::rarely:
      return rarely(value);
    case Kind::check:
      return checked(value);
    case Kind::accumulator:
      break;
  }
  ensure(known_.contains(accumulator_key(value->slot)),
         "an accumulator is read after it is complete");
  Emitted result = known_.lookup(accumulator_key(value->slot));
  if (ir::is_floating(value->dtype)) {
    for (Value*& part : result.parts) {
      part = builder_.CreateFPCast(part, register_type(builder_, value->dtype, lanes_of(part)));
    }
  }
  return result;
}

Emitted ValueEmitter::constant(Expr value) {
  llvm::Type* type = register_type(builder_, value->dtype);
  Value* bits = builder_.CreateTrunc(builder_.getInt64(value->bits),
                                     builder_.getIntNTy(type->getScalarSizeInBits()));
  return {{builder_.CreateBitCast(bits, type)}};
}

Emitted ValueEmitter::applied(Expr value) {
  if (step.lanes > 1) {
    if (std::optional<Emitted> result = joined_halves(value)) {
      return *result;
    }
    if (std::optional<Emitted> result = compared_in_32_bits(value)) {
      return *result;
    }
  }
  llvm::SmallVector<Emitted, 3> operands;
  Emitted result;
  for (const Expr operand : value->operands) {
    result.varies = operands.emplace_back(emit(operand)).varies || result.varies;
  }
  const bool keeps_width = value->dtype == DType::boolean ||
                           has_quarters(register_type(builder_, value->dtype, step.lanes));
  for (int part = 0; part < (result.varies ? step.parts : 1); ++part) {
    const auto can_wait = [part](const Emitted& operand) {
      return !operand.varies || before_exchange(operand.parts[part]) != nullptr;
    };
    const bool waits = result.varies && keeps_width && std::ranges::all_of(operands, can_wait);
    llvm::SmallVector<Value*, 3> arguments;
    for (const Emitted& operand : operands) {
      Value* argument = result.varies ? part_of(operand, part) : operand.parts[0];
      arguments.push_back(waits && operand.varies ? before_exchange(argument) : argument);
    }
    Value* own = apply_to(builder_, value, arguments);
    result.parts.push_back(waits ? exchange_quarters(builder_, own) : own);
  }
  return result;
}

std::optional<Emitted> ValueEmitter::joined_halves(Expr value) {
  const auto halves = halves_of(value);
  if (!halves) {
    return std::nullopt;
  }
  const Emitted low = emit(halves->first);
  const Emitted high = emit(halves->second);
  if (!low.varies || !high.varies) {
    return std::nullopt;
  }
  Emitted result{.varies = true};
  for (int part = 0; part < step.parts; ++part) {
    Value* pairs = builder_.CreateShuffleVector(low.parts[part], high.parts[part],
                                                llvm::createInterleaveMask(step.lanes, 2));
    result.parts.push_back(
        builder_.CreateBitCast(pairs, register_type(builder_, DType::i64, step.lanes)));
  }
  return result;
}

std::optional<Emitted> ValueEmitter::compared_in_32_bits(Expr value) {
  if (!ir::is_comparison(value->primitive) || value->operands[0]->dtype != DType::i64) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    const Expr index = value->operands[side];
    if (index->kind != Kind::index || !varies(index->index) || !has_close_lanes(index->index)) {
      continue;
    }
    const Emitted other = emit(value->operands[1 - side]);
    if (other.varies) {
      break;
    }
    Emitted result{.varies = true};
    for (int part = 0; part < step.parts; ++part) {
      Value* difference = saturated_index(index->index, part, other.parts[0]);
      std::array<Value*, 2> sides;
      sides.fill(llvm::Constant::getNullValue(difference->getType()));
      sides.at(side) = difference;
      result.parts.push_back(emit_primitive(builder_, value->primitive, DType::i32, sides));
    }
    return result;
  }
  return std::nullopt;
}

Emitted ValueEmitter::index_value(Expr value) {
  Emitted result{.varies = varies(value->index)};
  if (result.varies && value->kind == Kind::nonnegative && !fits_32_bits(value->index) &&
      has_close_lanes(value->index)) {
    for (int part = 0; part < step.parts; ++part) {
      result.parts.push_back(
          builder_.CreateIsNotNeg(saturated_index(value->index, part, builder_.getInt64(0))));
    }
    return result;
  }
  for (int part = 0; part < (result.varies ? step.parts : 1); ++part) {
    Value* index = result.varies ? vector_index(value->index, part) : scalar_index(value->index);
    result.parts.push_back(
        value->kind == Kind::nonnegative
            ? builder_.CreateIsNotNeg(index)
            : builder_.CreateSExt(index, index->getType()->getWithNewBitWidth(64)));
  }
  return result;
}

Emitted ValueEmitter::rarely(Expr value) {
  const Emitted condition = emit(value->operands[0]);
  Emitted result = emit(value->operands[2]);
  if (condition.varies && !result.varies) {
    result = {{static_cast<std::size_t>(step.parts), part_of(result, 0)}, true};
  }
  Value* needed = condition.parts[0];
  for (Value* part : llvm::drop_begin(condition.parts)) {
    needed = builder_.CreateOr(needed, part);
  }
  needed = emit_any(builder_, needed);
  llvm::BasicBlock* fast_end = builder_.GetInsertBlock();
  llvm::BasicBlock* slow_end = nullptr;
  Emitted mended = result;
  const auto mend = [&] {
    const Scope scope(*this);
    const Emitted slow = emit(value->operands[1]);
    ensure(result.varies || !slow.varies, "the arms of a rare choice vary together");
    for (int part = 0; part < std::ssize(result.parts); ++part) {
      mended.parts[part] = builder_.CreateSelect(
          condition.parts[condition.varies ? part : 0],
          result.varies ? part_of(slow, part) : slow.parts[0], result.parts[part]);
    }
    slow_end = builder_.GetInsertBlock();
  };
  emit_if(builder_, needed, mend, true);
  for (std::size_t part = 0; part < result.parts.size(); ++part) {
    llvm::PHINode* joined = builder_.CreatePHI(result.parts[part]->getType(), 2);
    joined->addIncoming(result.parts[part], fast_end);
    joined->addIncoming(mended.parts[part], slow_end);
    result.parts[part] = joined;
  }
  return result;
}

Emitted ValueEmitter::checked(Expr value) {
  const Emitted input = emit(value->operands[0]);
  const Emitted valid = emit(value->operands[1]);
  Emitted result{.varies = input.varies || valid.varies};
  for (int part = 0; part < (result.varies ? step.parts : 1); ++part) {
    Value* element = result.varies ? part_of(input, part) : input.parts[0];
    Value* is_valid = result.varies ? part_of(valid, part) : valid.parts[0];
    Value* failed =
        both(builder_, builder_.CreateNot(is_valid), result.varies ? step.mask_of(part) : nullptr);
    const auto report = [&] {
      Value* culprit = element;
      if (result.varies) {
        Value* bits = builder_.CreateBitCast(failed, builder_.getIntNTy(step.lanes));
        Value* lane =
            builder_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, builder_.getTrue());
        culprit = builder_.CreateExtractElement(element, lane);
      }
      builder_.CreateStore(builder_.getInt64(value->slot + 1), arguments_.fault);
      builder_.CreateStore(emit_cast(builder_, culprit, value->dtype, DType::i64),
                           builder_.CreateConstGEP1_64(builder_.getInt64Ty(), arguments_.fault, 1));
    };
    const auto report_first = [&] {
      Value* earlier = builder_.CreateLoad(builder_.getInt64Ty(), arguments_.fault);
      emit_if(builder_, builder_.CreateIsNull(earlier), report);
    };
    emit_if(builder_, emit_any(builder_, failed), report_first, true);
    result.parts.push_back(
        builder_.CreateSelect(is_valid, element, llvm::Constant::getNullValue(element->getType())));
  }
  return result;
}

void ValueEmitter::hoist_out_of(const ir::Block& body, const std::optional<SymInt>& axis) {
  note_loads(body);
  std::vector<Expr> pending = roots_of(body);
  llvm::DenseSet<int> changing;
  for (const Expr value : ir::reachable(pending)) {
    const bool is_unfinished =
        value->kind == Kind::accumulator && !known_.contains(accumulator_key(value->slot));
    const bool is_overwritten = value->kind == Kind::load && value->bits != 0;
    if (is_unfinished || is_overwritten || (axis && ir::depends_on(value->index, *axis)) ||
        std::ranges::any_of(value->operands,
                            [&](Expr operand) { return changing.contains(operand->id); })) {
      changing.insert(value->id);
    }
  }
  llvm::DenseSet<int> seen;
  while (!pending.empty()) {
    const Expr value = pending.back();
    pending.pop_back();
    if (!changing.contains(value->id)) {
      emit(value);
    } else if (seen.insert(value->id).second) {
      for (std::size_t operand = 0; operand < value->operands.size(); ++operand) {
        if (value->kind != Kind::rarely || operand != 1) {
          pending.push_back(value->operands[operand]);
        }
      }
    }
  }
}

}  // namespace frit::codegen::cpu
