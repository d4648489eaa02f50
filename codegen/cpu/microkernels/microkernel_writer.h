#pragma once

#include <llvm/ADT/Sequence.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <cstdint>
#include <vector>

#include "codegen/cpu/microkernels/microkernels.h"

namespace frit::codegen::cpu {

/// The vocabulary in which microkernels are written: a function that takes one pointer to its
/// arguments, and works on vectors of f32, f64 or i32. Addresses advance in bytes.
class MicrokernelWriter {
 protected:
  using Value = llvm::Value;
  using Values = std::vector<Value*>;

  /// Shuffles are cheapest when they stay within each 16 bytes of a vector: a quad.
  static constexpr int quad_bytes = 16;
  static constexpr int cache_line = 64;

  struct Place {
    Value* address;
    Value* mask = nullptr;
  };
  enum class Cache : std::uint8_t { l2 = 2, l1 = 3 };

  MicrokernelWriter(const Module& module, int element_bytes, int lanes, bool is_integer = false)
      : builder_(module.context()),
        lanes_(lanes),
        element_bytes_(element_bytes),
        vector_bytes_(lanes * element_bytes),
        quad_(quad_bytes / element_bytes),
        element_(is_integer ? builder_.getInt32Ty() : real_type(element_bytes)),
        vector_(llvm::FixedVectorType::get(element_, lanes)),
        zero_(llvm::Constant::getNullValue(vector_)),
        function_(llvm::Function::Create(
            llvm::FunctionType::get(builder_.getVoidTy(), {builder_.getPtrTy()}, false),
            llvm::Function::ExternalLinkage, MicrokernelSource::function, *module)) {
    builder_.SetInsertPoint(new_block());
  }

  // Control flow.

  /// Runs `body(index, values)` for each index below `count`, which is at least 1.
  Values iterate(Value* count, Values values, llvm::function_ref<void(Value*, Values&)> body) {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* head = new_block();
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    llvm::PHINode* index = phi_of(integer(0), before);
    std::vector<llvm::PHINode*> carried;
    for (Value*& value : values) {
      value = carried.emplace_back(phi_of(value, before));
    }
    body(index, values);
    Value* next = builder_.CreateNSWAdd(index, integer(1));
    index->addIncoming(next, builder_.GetInsertBlock());
    for (std::size_t i = 0; i < values.size(); ++i) {
      carried[i]->addIncoming(values[i], builder_.GetInsertBlock());
    }
    llvm::BasicBlock* after = new_block();
    builder_.CreateCondBr(builder_.CreateICmpNE(next, count), head, after);
    builder_.SetInsertPoint(after);
    return values;
  }

  /// The same, for a count that may be 0.
  Values iterate_any(Value* count, const Values& values,
                     llvm::function_ref<void(Value*, Values&)> body) {
    return when(count, values, [&](Values& inner) { inner = iterate(count, inner, body); });
  }

  void repeat(Value* count, llvm::function_ref<void(Value*)> body) {
    iterate(count, {}, [&](Value* index, Values& /*values*/) { body(index); });
  }

  /// Runs `body(values)` if `flag` is not zero.
  Values when(Value* flag, const Values& values, llvm::function_ref<void(Values&)> body) {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* taken = new_block();
    llvm::BasicBlock* after = new_block();
    builder_.CreateCondBr(builder_.CreateIsNotNull(flag), taken, after);
    builder_.SetInsertPoint(taken);
    Values merged = values;
    body(merged);
    taken = builder_.GetInsertBlock();
    builder_.CreateBr(after);
    builder_.SetInsertPoint(after);
    for (std::size_t i = 0; i < values.size(); ++i) {
      llvm::PHINode* phi = phi_of(values[i], before);
      phi->addIncoming(merged[i], taken);
      merged[i] = phi;
    }
    return merged;
  }

  // Memory.

  /// Fields of the arguments, by their offsets.
  Value* pointer_at(int offset) {
    return load(builder_.getPtrTy(), {advance(function_->getArg(0), offset)});
  }
  Value* integer_at(int offset) {
    return load(builder_.getInt64Ty(), {advance(function_->getArg(0), offset)});
  }

  Value* advance(Value* address, int bytes) { return advance(address, integer(bytes)); }
  Value* advance(Value* address, Value* bytes) { return builder_.CreatePtrAdd(address, bytes); }
  Value* advance(Value* address, Value* index, Value* step) {
    return advance(address, builder_.CreateMul(index, step));
  }

  Values rows_of(Value* first, Value* step, int count) {
    Values rows;
    for (int row = 0; row < count; ++row) {
      rows.push_back(advance(first, integer(row), step));
    }
    return rows;
  }

  /// Lanes that are masked off are 0.
  Value* load(llvm::Type* type, Place place) {
    if (place.mask != nullptr) {
      return builder_.CreateMaskedLoad(type, place.address, llvm::Align(1), place.mask,
                                       llvm::Constant::getNullValue(type));
    }
    return builder_.CreateAlignedLoad(type, place.address, llvm::Align(1), keeps_load_order_);
  }

  Value* broadcast(Value* address) {
    return builder_.CreateVectorSplat(lanes_, load(element_, {address}));
  }

  void store(Value* value, Place place) {
    if (place.mask != nullptr) {
      builder_.CreateMaskedStore(value, place.address, llvm::Align(1), place.mask);
    } else {
      builder_.CreateAlignedStore(value, place.address, llvm::Align(1));
    }
  }

  void prefetch(Value* address, Cache cache = Cache::l1) {
    Value* for_reading = builder_.getInt32(0);
    Value* locality = builder_.getInt32(static_cast<int>(cache));
    Value* as_data = builder_.getInt32(1);
    builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
                             {address, for_reading, locality, as_data});
  }

  // Integers and masks.

  Value* integer(std::int64_t value) { return builder_.getInt64(value); }
  Value* lesser(Value* a, Value* b) {
    return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b);
  }
  Value* steps_in(Value* extent, int step) {
    return builder_.CreateUDiv(builder_.CreateAdd(extent, integer(step - 1)), integer(step));
  }

  Value* first_lanes(Value* count) {
    llvm::Type* lane = builder_.getIntNTy(8 * element_bytes_);
    Value* numbers = builder_.CreateStepVector(llvm::FixedVectorType::get(lane, lanes_));
    return builder_.CreateICmpSLT(
        numbers, builder_.CreateVectorSplat(lanes_, builder_.CreateTrunc(count, lane)));
  }

  // Arithmetic.

  Value* add(Value* a, Value* b) {
    return element_->isIntegerTy() ? builder_.CreateAdd(a, b) : builder_.CreateFAdd(a, b);
  }

  Value* fma(Value* a, Value* b, Value* c) {
    return builder_.CreateIntrinsic(llvm::Intrinsic::fma, {a->getType()}, {a, b, c});
  }

  /// sums[i, j] += next(i) * held[j], which keeps only one of `next` in a register at a time.
  void add_products(Values& sums, const Values& held, llvm::function_ref<Value*(int)> next) {
    for (std::size_t first = 0; first < sums.size(); first += held.size()) {
      Value* factor = next(static_cast<int>(first / held.size()));
      for (std::size_t j = 0; j < held.size(); ++j) {
        sums[first + j] = fma(factor, held[j], sums[first + j]);
      }
    }
  }

  /// Of a quad's worth of vectors: a quad with the sum of each, all added in the same order.
  Value* sum_each(Values vectors) {
    while (vectors.size() > 1) {
      Values halved;
      for (std::size_t pair = 0; pair < vectors.size(); pair += 2) {
        const auto alternate = [&](int parity) {
          return shuffle_quads(vectors[pair], vectors[pair + 1],
                               [&](int lane) { return 2 * lane + parity; });
        };
        Value* even = alternate(0);
        halved.push_back(add(even, alternate(1)));
      }
      vectors = halved;
    }
    Value* sums = vectors.front();
    for (int half = lanes_ / 2; half >= quad_; half /= 2) {
      Value* low = slice(sums, 0, half);
      sums = add(low, slice(sums, half, half));
    }
    return sums;
  }

  // Shuffles.

  /// From one quad for each lane, a quad's worth of vectors: vector `k` has element `k` of every
  /// quad. Each quad is read straight into its place, which leaves only shuffles within quads.
  Values transposed(llvm::function_ref<Value*(int lane)> read_quad) {
    Values vectors;
    for (int first = 0; first < quad_; ++first) {
      Values quads;
      for (int lane = first; lane < lanes_; lane += quad_) {
        quads.push_back(read_quad(lane));
      }
      vectors.push_back(concatenate(quads));
    }
    for (int done = 1; done < quad_; done *= 2) {
      Values zipped;
      for (int pair = 0; pair < quad_ / 2; ++pair) {
        for (const int half : {0, quad_ / 2}) {
          zipped.push_back(shuffle_quads(vectors[pair], vectors[pair + quad_ / 2], [&](int lane) {
            return lane % 2 * quad_ + half + lane / 2;
          }));
        }
      }
      vectors = zipped;
    }
    return vectors;
  }

  Value* slice(Value* vector, int first, int count) {
    return builder_.CreateShuffleVector(vector, llvm::to_vector(llvm::seq(first, first + count)));
  }

  llvm::IRBuilder<> builder_;
  int lanes_;
  int element_bytes_;
  int vector_bytes_;
  /// The elements in a quad.
  int quad_;
  llvm::Type* element_;
  llvm::Type* vector_;
  Value* zero_;
  /// For a tile that fills the registers, where a load that was moved up would spill a sum.
  bool keeps_load_order_ = false;

 private:
  llvm::Type* real_type(int bytes) {
    return bytes == 4 ? builder_.getFloatTy() : builder_.getDoubleTy();
  }

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(builder_.getContext(), "", function_);
  }

  llvm::PHINode* phi_of(Value* value, llvm::BasicBlock* from) {
    llvm::PHINode* phi = builder_.CreatePHI(value->getType(), 2);
    phi->addIncoming(value, from);
    return phi;
  }

  Value* concatenate(Values parts) {
    for (int lanes = 2 * quad_; parts.size() > 1; lanes *= 2) {
      Values joined;
      for (std::size_t pair = 0; pair < parts.size(); pair += 2) {
        joined.push_back(builder_.CreateShuffleVector(parts[pair], parts[pair + 1],
                                                      llvm::to_vector(llvm::seq(0, lanes))));
      }
      parts = joined;
    }
    return parts.front();
  }

  /// Shuffles every quad alike: `pick(lane)` counts through the quad of `a` and then that of `b`.
  Value* shuffle_quads(Value* a, Value* b, llvm::function_ref<int(int)> pick) {
    std::vector<int> sources;
    for (int lane = 0; lane < lanes_; ++lane) {
      const int picked = pick(lane % quad_);
      sources.push_back(picked / quad_ * lanes_ + lane / quad_ * quad_ + picked % quad_);
    }
    return builder_.CreateShuffleVector(a, b, sources);
  }

  llvm::Function* function_;
};

}  // namespace frit::codegen::cpu
