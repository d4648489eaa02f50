#include "codegen/cpu/emit/kernel.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "codegen/cpu/emit/accumulator.h"
#include "codegen/cpu/emit/recurrence.h"
#include "codegen/cpu/emit/values.h"
#include "codegen/math/vector_math.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "ir/program/accesses.h"
#include "ir/program/rewrite.h"

namespace frit::codegen::cpu {
namespace {

using ir::SymInt;
using llvm::Value;

/// What the value may leave when divided by `factor`, which is a power of two. Empty if unknown.
std::set<std::int64_t> residues_of(const SymInt& value, std::int64_t factor) {
  std::set<std::int64_t> sums{value.constant() & (factor - 1)};
  for (const ir::Term& term : value.terms()) {
    if (term.coefficient % factor == 0) {
      continue;
    }
    const ir::Atom& atom = *term.factors.front();
    if (term.factors.size() > 1 || atom.kind < ir::Atom::Kind::min) {
      return {};
    }
    const std::set<std::int64_t> earlier = std::exchange(sums, {});
    for (const SymInt* side : {&atom.left, &atom.right}) {
      const std::set<std::int64_t> own = residues_of(*side * term.coefficient, factor);
      if (own.empty()) {
        return {};
      }
      for (const std::int64_t first : earlier) {
        for (const std::int64_t second : own) {
          sums.insert((first + second) & (factor - 1));
        }
      }
    }
  }
  return sums;
}

bool is_multiple_of(const SymInt& value, std::int64_t factor) {
  return residues_of(value, factor) == std::set<std::int64_t>{0};
}

/// The length of what whole steps leave of the extent, if only one is possible but for 0.
std::optional<int> known_rest(const SymInt& extent, std::int64_t step) {
  std::set<std::int64_t> residues = residues_of(extent, step);
  residues.erase(0);
  return residues.size() == 1 ? std::optional<int>(*residues.begin()) : std::nullopt;
}

DType position_dtype(const ir::Block& body) {
  bool fits = true;
  ir::for_each_statement(body, [&fits](const ir::Statement& statement) {
    const auto* step = std::get_if<ir::Accumulate>(&statement);
    fits = fits && (step == nullptr || !step->position || fits_32_bits(step->position->index));
  });
  return fits ? DType::i32 : DType::i64;
}

bool is_mostly_lane_by_lane(const ir::Loop& loop) {
  return ir::lane_by_lane_accesses(loop.body, loop.axis) >= ir::many_lane_by_lane_accesses;
}

class KernelEmitter {
 public:
  KernelEmitter(Builder& builder, const ir::ExprPool& pool, KernelArguments arguments)
      : builder_(builder),
        values_(builder, pool, arguments),
        recurrences_(builder, values_, arguments.fault) {}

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
    if (loop.may_repeat && loop.unroll == 1 && is_mostly_lane_by_lane(loop) &&
        !is_multiple_of(size, loop.lanes)) {
      emit_one_vector_body(loop, extent);
      return;
    }
    Value* done = whole_steps(loop, loop.unroll, builder_.getInt64(0), extent);
    if (is_multiple_of(size, std::int64_t{loop.lanes} * loop.unroll)) {
      return;
    }
    if (const auto rest = known_rest(size, std::int64_t{loop.lanes} * loop.unroll)) {
      const int last = *rest % loop.lanes;
      values_.step = {loop.axis, loop.lanes, (*rest + loop.lanes - 1) / loop.lanes,
                      last == 0 ? nullptr : first_lanes(loop.lanes, builder_.getInt64(last))};
      emit_if(builder_, builder_.CreateICmpSLT(done, extent),
              [&] { iterate(loop.axis, loop.body, done); });
      return;
    }
    const bool is_ragged = !is_multiple_of(size, loop.lanes);
    if (is_ragged && loop.may_repeat) {
      emit_overlapping_rest(loop, done, extent);
      return;
    }
    // Masks are slow enough to be worth another copy of a short body, but not of a long one.
    if (!is_ragged || loop.unroll > 2) {
      done = whole_steps(loop, 1, done, extent);
    }
    if (is_ragged) {
      emit_if(builder_, builder_.CreateICmpSLT(done, extent), [&] {
        repeat(done, extent, [&](Value* position) {
          masked_step(loop, position, extent);
          return builder_.CreateNSWAdd(position, builder_.getInt64(loop.lanes));
        });
      });
    }
  }

  /// Code that moves lanes one by one is long, and longer under a mask. So the last step overlaps
  /// the one before, and an axis that is shorter than a vector is done in scalars.
  void emit_one_vector_body(const ir::Loop& loop, Value* extent) {
    Value* is_long = builder_.CreateICmpSGE(extent, builder_.getInt64(loop.lanes));
    emit_if(builder_, is_long, [&] {
      values_.step = {loop.axis, loop.lanes, 1};
      overlapping_steps(loop.axis, loop.lanes, [&] {
        const ValueEmitter::Scope scope(values_);
        emit_block(loop.body);
      });
    });
    emit_if(builder_, builder_.CreateNot(is_long), [&] {
      values_.step = {};
      run(loop.axis, loop.body, builder_.getInt64(0), extent, 1);
    });
  }

  void masked_step(const ir::Loop& loop, Value* position, Value* extent) {
    Value* mask = first_lanes(loop.lanes, builder_.CreateSub(extent, position));
    values_.step = {loop.axis, loop.lanes, 1, mask};
    iterate(loop.axis, loop.body, position);
  }

  /// Only an axis that is shorter than one vector needs a mask.
  void emit_overlapping_rest(const ir::Loop& loop, Value* done, Value* extent) {
    const ir::Interval bounds = ir::extent_of(loop.axis).bounds();
    Value* last = builder_.CreateSub(extent, builder_.getInt64(loop.lanes));
    Value* is_long = bounds.low >= loop.lanes ? builder_.getTrue() : builder_.CreateIsNotNeg(last);
    if (bounds.high >= loop.lanes) {
      emit_if(builder_, builder_.CreateAnd(builder_.CreateICmpSLT(done, extent), is_long), [&] {
        repeat(done, extent, [&](Value* position) {
          values_.step = {loop.axis, loop.lanes, 1};
          iterate(loop.axis, loop.body,
                  builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, position, last));
          return builder_.CreateNSWAdd(position, builder_.getInt64(loop.lanes));
        });
      });
    }
    emit_if(builder_, builder_.CreateNot(is_long),
            [&] { masked_step(loop, builder_.getInt64(0), extent); });
  }

  /// Steps along the axis, and moves the last step back to end with it. It is at least a step long.
  void overlapping_steps(const SymInt& axis, int length, llvm::function_ref<void()> body) {
    Value* extent = values_.scalar_index(ir::extent_of(axis));
    Value* last = builder_.CreateSub(extent, builder_.getInt64(length));
    const bool overlaps = !is_multiple_of(ir::extent_of(axis), length);
    repeat(builder_.getInt64(0), extent, [&](Value* position) {
      values_.bind_axis(
          axis, overlaps ? builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, position, last)
                         : position);
      body();
      return builder_.CreateNSWAdd(position, builder_.getInt64(length));
    });
  }

  void emit_transpose(const ir::Loop& outer, const ir::Loop& inner) {
    const auto& copy = std::get<ir::Store>(inner.body.front());
    const bool reads_along_inner = ir::stride_of(copy.value->index, inner.axis) == SymInt(1);
    const auto vectors_of = [&](ir::Expr address, bool is_along_inner) {
      const SymInt& across = is_along_inner ? outer.axis : inner.axis;
      return Access{
          .dtype = address->dtype,
          .lanes = is_along_inner ? inner.lanes : outer.lanes,
          .base = values_.pointer_to(address),
          .stride = values_.scalar_index(ir::stride_of(address->index, across).value_or(0))};
    };
    const auto fills_step = [&](const ir::Loop& loop) {
      return builder_.CreateICmpSGE(values_.scalar_index(ir::extent_of(loop.axis)),
                                    builder_.getInt64(loop.lanes));
    };
    Value* fits = builder_.CreateAnd(fills_step(outer), fills_step(inner));
    emit_if(builder_, fits, [&] {
      overlapping_steps(outer.axis, outer.lanes, [&] {
        overlapping_steps(inner.axis, inner.lanes, [&] {
          const Access source = vectors_of(copy.value, reads_along_inner);
          emit_transposed_copy(builder_, source, vectors_of(copy.address, !reads_along_inner));
        });
      });
    });
    emit_if(builder_, builder_.CreateNot(fits), [&] {
      emit_loop({.axis = outer.axis, .body = {ir::Loop{.axis = inner.axis, .body = inner.body}}});
    });
  }

  void emit_loop(const ir::Loop& loop) {
    const auto* inner = loop.body.empty() ? nullptr : std::get_if<ir::Loop>(&loop.body.front());
    if (loop.lanes > 1 && inner != nullptr && inner->lanes > 1) {
      emit_transpose(loop, *inner);
      return;
    }
    ensure(!values_.varies(ir::extent_of(loop.axis)), "all lanes share an inner loop");
    Value* extent = values_.scalar_index(ir::extent_of(loop.axis));
    // Nothing is hoisted past this test, as an empty tensor has no element to load.
    emit_if(builder_, builder_.CreateICmpSGT(extent, builder_.getInt64(0)), [&] {
      const ValueEmitter::Scope scope(values_);
      values_.hoist_out_of(loop.body, loop.axis);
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
      accumulators_.try_emplace(accumulator.id, builder_, values_, accumulator, positions);
    }
    emit_block(reduce.body);
    for (const ir::Accumulator& accumulator : reduce.accumulators) {
      accumulators_.at(accumulator.id).finish();
      accumulators_.erase(accumulator.id);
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
    const auto flush = [&] { values_.store_all(std::exchange(stores, {})); };
    values_.note_loads(block);
    for (const ir::Statement& statement : block) {
      const auto* recurrence = std::get_if<ir::Recurrence>(&statement);
      if (recurrence != nullptr) {
        // The first values of its variables may be loads of what has just been stored.
        flush();
      }
      for (const ir::Expr value : ir::values_of(statement)) {
        values_.emit(value);
      }
      if (const auto* store = std::get_if<ir::Store>(&statement)) {
        stores.push_back(store);
      } else if (const auto* prefetch = std::get_if<ir::Prefetch>(&statement)) {
        values_.prefetch(prefetch->address);
      } else if (const auto* step = std::get_if<ir::Accumulate>(&statement)) {
        accumulators_.at(step->accumulator->slot).add(*step);
      } else if (const auto* loop = std::get_if<ir::Loop>(&statement)) {
        flush();
        emit_loop(*loop);
      } else if (const auto* reduce = std::get_if<ir::Reduce>(&statement)) {
        flush();
        emit_reduce(*reduce);
      } else if (const auto* branch = std::get_if<ir::Branch>(&statement)) {
        flush();
        emit_branch(*branch);
      } else if (recurrence != nullptr) {
        recurrences_.emit(*recurrence, [&] { emit_block(recurrence->body); });
      } else if (const auto* assign = std::get_if<ir::Assign>(&statement)) {
        recurrences_.assign(*assign);
      }
      if (!ir::blocks_of(statement).empty()) {
        values_.note_loads(block);
      }
    }
    flush();
  }

  Builder& builder_;
  ValueEmitter values_;
  RecurrenceEmitter recurrences_;
  std::map<std::uint32_t, AccumulatorEmitter> accumulators_;
};

bool has_streamed_store(const ir::Block& body) {
  bool found = false;
  ir::for_each_statement(body, [&found](const ir::Statement& statement) {
    const auto* store = std::get_if<ir::Store>(&statement);
    found = found || (store != nullptr && store->is_streamed);
  });
  return found;
}

ir::Expr inline_math(Goal goal, ir::ExprNode& node) {
  if (node.kind != ir::ExprNode::Kind::apply) {
    return {};
  }
  if (node.primitive == ir::Primitive::rem && ir::is_floating(node.dtype)) {
    return expand_fmod(node.operands[0], node.operands[1]);
  }
  return expand_math(node.primitive, node.operands, goal).value_or(ir::Expr());
}

}  // namespace

void emit_kernel(Module& module, const std::string& name, const ir::LoopNest& nest) {
  ir::ExprPool pool;
  const bool is_serial = nest.has_recurrence && nest.parallel.empty();
  const auto expand = std::bind_front(inline_math, is_serial ? Goal::latency : Goal::vectors);
  const ir::Block body = ir::Rewriter(*nest.pool, pool, {}, expand)(nest.body);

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
  // Streamed stores are weakly ordered, and another thread may read them next.
  if (has_streamed_store(body)) {
    builder.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
  }
  builder.CreateRetVoid();
}

}  // namespace frit::codegen::cpu
