#include "codegen/cpu/kernel.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "codegen/cpu/accumulator.h"
#include "codegen/cpu/values.h"
#include "codegen/vector_math.h"
#include "ir/rewrite.h"

namespace frit::codegen::cpu {
namespace {

using ir::SymInt;
using llvm::Value;

bool is_multiple_of(const SymInt& value, std::int64_t factor) {
  const auto divides_term = [factor](const ir::Term& term) {
    return term.coefficient % factor == 0 ||
           std::ranges::any_of(term.factors, [factor](const auto& atom) {
             return atom->kind >= ir::Atom::Kind::min && is_multiple_of(atom->left, factor) &&
                    is_multiple_of(atom->right, factor);
           });
  };
  return value.constant() % factor == 0 && std::ranges::all_of(value.terms(), divides_term);
}

DType position_dtype(const ir::Block& body) {
  bool fits = true;
  ir::for_each_statement(body, [&fits](const ir::Statement& statement) {
    const auto* step = std::get_if<ir::Accumulate>(&statement);
    fits = fits && (step == nullptr || !step->position || fits_32_bits(step->position->index));
  });
  return fits ? DType::i32 : DType::i64;
}

class KernelEmitter {
 public:
  KernelEmitter(Builder& builder, const ir::ExprPool& pool, KernelArguments arguments)
      : builder_(builder), values_(builder, pool, arguments) {}

  /// Items [begin, end) are done in runs along the last axis, so that only a run's start divides.
  void emit_items(const ir::Shape& parallel, const ir::Block& body, Value* begin, Value* end) {
    if (parallel.empty()) {
      emit_block(body);
      return;
    }
    repeat(begin, end, [&](Value* item) {
      Value* extent = values_.scalar_index(ir::extent_of(parallel.back()));
      Value* first = parallel.size() == 1 ? item : builder_.CreateURem(item, extent);
      Value* rest = builder_.CreateUDiv(item, extent);
      for (std::size_t axis = parallel.size() - 1; axis-- > 0;) {
        Value* outer_extent = values_.scalar_index(ir::extent_of(parallel[axis]));
        values_.bind_axis(parallel[axis],
                          axis == 0 ? rest : builder_.CreateURem(rest, outer_extent));
        rest = builder_.CreateUDiv(rest, outer_extent);
      }
      Value* length = builder_.CreateBinaryIntrinsic(
          llvm::Intrinsic::smin, builder_.CreateSub(end, item), builder_.CreateSub(extent, first));
      run(parallel.back(), body, first, builder_.CreateAdd(first, length), 1);
      return builder_.CreateAdd(item, length);
    });
  }

 private:
  /// Runs at least once. `body` gives the next value of the counter.
  void repeat(Value* begin, Value* end, llvm::function_ref<Value*(Value*)> body) {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    auto* head = llvm::BasicBlock::Create(builder_.getContext(), "loop", before->getParent());
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    llvm::PHINode* counter = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    counter->addIncoming(begin, before);
    Value* next = body(counter);
    counter->addIncoming(next, builder_.GetInsertBlock());
    auto* done = llvm::BasicBlock::Create(builder_.getContext(), "done", before->getParent());
    builder_.CreateCondBr(builder_.CreateICmpSLT(next, end), head, done);
    builder_.SetInsertPoint(done);
  }

  void iterate(const SymInt& axis, const ir::Block& body, Value* position) {
    const ValueEmitter::Scope scope(values_);
    values_.bind_axis(axis, position);
    emit_block(body);
  }

  void run(const SymInt& axis, const ir::Block& body, Value* begin, Value* end, int stride) {
    const auto* known_begin = llvm::dyn_cast<llvm::ConstantInt>(begin);
    const auto* known_end = llvm::dyn_cast<llvm::ConstantInt>(end);
    if (known_begin && known_end &&
        known_begin->getSExtValue() + stride == known_end->getSExtValue()) {
      iterate(axis, body, begin);
      return;
    }
    repeat(begin, end, [&](Value* position) {
      iterate(axis, body, position);
      return builder_.CreateNSWAdd(position, builder_.getInt64(stride));
    });
  }

  /// Covers as much of [begin, extent) as whole steps of `parts` vectors can, and says where it
  /// ends.
  Value* whole_steps(const ir::Loop& loop, int parts, Value* begin, Value* extent) {
    const int stride = loop.lanes * parts;
    if (ir::extent_of(loop.axis).bounds().high < stride) {
      return begin;
    }
    Value* end = builder_.CreateAnd(extent, -stride);
    emit_if(builder_, builder_.CreateICmpSLT(begin, end), [&] {
      values_.step = {loop.axis, loop.lanes, parts};
      run(loop.axis, loop.body, begin, end, stride);
    });
    return end;
  }

  Value* first_lanes(int lanes, Value* count) {
    llvm::Type* type = builder_.getInt32Ty();
    return builder_.CreateICmpSLT(
        lane_numbers(type, lanes),
        builder_.CreateVectorSplat(lanes, builder_.CreateTrunc(count, type)));
  }

  void emit_vector_loop(const ir::Loop& loop, Value* extent) {
    const SymInt& size = ir::extent_of(loop.axis);
    Value* done = whole_steps(loop, loop.unroll, builder_.getInt64(0), extent);
    if (is_multiple_of(size, std::int64_t{loop.lanes} * loop.unroll)) {
      return;
    }
    if (size.is_constant()) {
      const auto rest =
          static_cast<int>(size.constant() % (std::int64_t{loop.lanes} * loop.unroll));
      const int last = rest % loop.lanes;
      values_.step = {loop.axis, loop.lanes, (rest + loop.lanes - 1) / loop.lanes,
                      last == 0 ? nullptr : first_lanes(loop.lanes, builder_.getInt64(last))};
      iterate(loop.axis, loop.body, done);
      return;
    }
    // Masks are slow enough to be worth another copy of a short body, but not of a long one.
    const bool needs_mask = !is_multiple_of(size, loop.lanes);
    if (!needs_mask || loop.unroll > 2) {
      done = whole_steps(loop, 1, done, extent);
    }
    if (needs_mask) {
      emit_if(builder_, builder_.CreateICmpSLT(done, extent), [&] {
        repeat(done, extent, [&](Value* position) {
          values_.step = {loop.axis, loop.lanes, 1,
                          first_lanes(loop.lanes, builder_.CreateSub(extent, position))};
          iterate(loop.axis, loop.body, position);
          return builder_.CreateNSWAdd(position, builder_.getInt64(loop.lanes));
        });
      });
    }
  }

  void emit_loop(const ir::Loop& loop) {
    Value* extent = values_.scalar_index(ir::extent_of(loop.axis));
    // Nothing is hoisted past this test, as an empty tensor has no element to load.
    emit_if(builder_, builder_.CreateICmpSGT(extent, builder_.getInt64(0)), [&] {
      const ValueEmitter::Scope scope(values_);
      values_.hoist_out_of(loop);
      if (loop.lanes == 1) {
        run(loop.axis, loop.body, builder_.getInt64(0), extent, 1);
      } else {
        emit_vector_loop(loop, extent);
        values_.step = {};
      }
    });
  }

  void emit_reduce(const ir::Reduce& reduce) {
    const DType positions = position_dtype(reduce.body);
    for (const ir::Accumulator& accumulator : reduce.accumulators) {
      totals_.try_emplace(accumulator.id, builder_, values_, accumulator, positions);
    }
    emit_block(reduce.body);
    for (const ir::Accumulator& accumulator : reduce.accumulators) {
      totals_.at(accumulator.id).finish();
      totals_.erase(accumulator.id);
    }
  }

  void emit_branch(const ir::Branch& branch) {
    Value* condition = values_.emit(branch.condition).parts[0];
    const auto emit_arm = [&](Value* when, const ir::Block& block) {
      emit_if(builder_, when, [&] {
        const ValueEmitter::Scope scope(values_);
        emit_block(block);
      });
    };
    emit_arm(condition, branch.if_true);
    emit_arm(builder_.CreateNot(condition), branch.if_false);
  }

  void emit_block(const ir::Block& block) {
    std::vector<const ir::Store*> stores;
    const auto flush = [&] {
      for (const ir::Store* store : std::exchange(stores, {})) {
        values_.store(*store, values_.emit(store->value));
      }
    };
    for (const ir::Statement& statement : block) {
      for (const ir::Expr value : ir::values_of(statement)) {
        values_.emit(value);
      }
      if (const auto* store = std::get_if<ir::Store>(&statement)) {
        stores.push_back(store);
      } else if (const auto* prefetch = std::get_if<ir::Prefetch>(&statement)) {
        values_.prefetch(prefetch->address);
      } else if (const auto* step = std::get_if<ir::Accumulate>(&statement)) {
        totals_.at(step->total->slot).add(*step);
      } else if (const auto* loop = std::get_if<ir::Loop>(&statement)) {
        flush();
        emit_loop(*loop);
      } else if (const auto* reduce = std::get_if<ir::Reduce>(&statement)) {
        flush();
        emit_reduce(*reduce);
      } else if (const auto* branch = std::get_if<ir::Branch>(&statement)) {
        flush();
        emit_branch(*branch);
      }
    }
    flush();
  }

  Builder& builder_;
  ValueEmitter values_;
  std::map<std::uint32_t, RunningTotal> totals_;
};

ir::Expr inline_math(ir::ExprNode& node) {
  const bool is_math =
      node.kind == ir::ExprNode::Kind::apply && ir::is_transcendental(node.primitive);
  return is_math ? expand_math(node.primitive, node.operands).value_or(ir::Expr()) : ir::Expr();
}

}  // namespace

void emit_kernel(Module& module, const std::string& name, const ir::LoopNest& nest) {
  ir::ExprPool pool;
  const ir::Block body = ir::Rewriter(*nest.pool, pool, {}, inline_math)(nest.body);

  Builder builder(module.context());
  llvm::Type* pointer = builder.getPtrTy();
  llvm::Type* integer = builder.getInt64Ty();
  auto* type = llvm::FunctionType::get(
      builder.getVoidTy(), {pointer, pointer, integer, integer, pointer, pointer}, false);
  auto* function = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, name, *module);
  function->setDoesNotThrow();
  // Loop strength reduction would take a third of the compile, to save an addition or two in a
  // step.
  function->addFnAttr("frit-plain-addresses");
  const std::array names{"buffers", "sizes", "begin", "end", "scratch", "fault"};
  for (llvm::Argument& argument : function->args()) {
    argument.setName(names.at(argument.getArgNo()));
  }
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.context(), "entry", function));
  const KernelArguments arguments{function->getArg(0), function->getArg(1), function->getArg(4),
                                  function->getArg(5)};
  KernelEmitter(builder, pool, arguments)
      .emit_items(nest.parallel, body, function->getArg(2), function->getArg(3));
  builder.CreateRetVoid();
}

}  // namespace frit::codegen::cpu
