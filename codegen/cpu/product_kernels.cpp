#include "codegen/cpu/product_kernels.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "codegen/cpu/compiler.h"
#include "codegen/cpu/jit.h"
#include "ir/fail.h"

namespace frit::codegen::cpu {
namespace {

using llvm::Value;
using runtime::MicrokernelShape;
using runtime::Strip;
using runtime::Tiling;
using Values = std::vector<Value*>;

constexpr const char* kernel_name = "microkernel";
constexpr int cache_line = 64;

/// Shuffles are cheapest when they stay within each 16 bytes of a vector: a quad.
constexpr int quad_bytes = 16;

/// Writes one microkernel. See MicrokernelShape for what each kind does.
class MicrokernelWriter {
 public:
  MicrokernelWriter(const Module& module, Tiling tiling, MicrokernelShape shape)
      : builder_(module.context()),
        tiling_(tiling),
        shape_(shape),
        quad_(quad_bytes / tiling.element_bytes),
        vector_bytes_(tiling.lanes * tiling.element_bytes),
        element_(tiling.element_bytes == 4 ? builder_.getFloatTy() : builder_.getDoubleTy()),
        vector_(llvm::FixedVectorType::get(element_, tiling.lanes)),
        zero_(llvm::Constant::getNullValue(vector_)),
        function_(llvm::Function::Create(
            llvm::FunctionType::get(builder_.getVoidTy(), {builder_.getPtrTy()}, false),
            llvm::Function::ExternalLinkage, kernel_name, *module)) {}

  void write() {
    builder_.SetInsertPoint(new_block());
    read_strip();
    switch (shape_.kind) {
      case MicrokernelShape::Kind::outer:
        write_outer();
        break;
      case MicrokernelShape::Kind::inner:
        write_inner();
        break;
      case MicrokernelShape::Kind::copy:
        write_copy();
        break;
      case MicrokernelShape::Kind::transpose:
        write_transpose();
        break;
    }
    builder_.CreateRetVoid();
  }

 private:
  void write_outer() {
    Value* last_mask = mask_of_last_vector();
    const Values left_rows = rows_of(left_, left_row_step_, shape_.rows);
    repeat(panels_, [&](Value* panel) {
      Value* right = advance(right_, panel, right_panel_step_);
      Value* result = advance(result_, panel, integer(tiling_.panel_bytes()));
      const Values result_rows = rows_of(result, result_step_, shape_.rows);
      std::vector<Place> places;
      for (Value* row : result_rows) {
        for (int part = 0; part < shape_.width; ++part) {
          places.push_back({advance(row, part * vector_bytes_), mask_of(part, last_mask)});
        }
        for (int line = 0; line < shape_.width * vector_bytes_; line += cache_line) {
          prefetch(advance(row, line));
        }
      }
      const Values sums =
          iterate(depth_, Values(places.size(), zero_), [&](Value* k, Values& partial) {
            Value* right_row = advance(right, k, right_step_);
            Values rights;
            for (int part = 0; part < shape_.width; ++part) {
              rights.push_back(load(vector_, {advance(right_row, part * vector_bytes_)}));
            }
            add_products(partial, rights, [&](int row) {
              Value* left = load(element_, {advance(left_rows[row], k, left_depth_step_)});
              return builder_.CreateVectorSplat(tiling_.lanes, left);
            });
          });
      write_results(sums, places);
    });
  }

  void write_inner() {
    Value* whole_vectors = builder_.CreateUDiv(depth_, integer(tiling_.lanes));
    Value* tail_mask = first_lanes(builder_.CreateURem(depth_, integer(tiling_.lanes)));
    const Values left_rows = rows_of(left_, left_row_step_, shape_.rows);
    repeat(panels_, [&](Value* panel) {
      Value* right = advance(right_, panel, right_panel_step_);
      const Values right_columns = rows_of(right, right_step_, shape_.width);
      const auto add_vector = [&](Value* k, Values& partial, Value* mask) {
        const auto read = [&](Value* start) {
          return load(vector_, {advance(start, k, integer(vector_bytes_)), mask});
        };
        Values lefts;
        for (Value* row : left_rows) {
          lefts.push_back(read(row));
        }
        add_products(partial, lefts, [&](int column) { return read(right_columns[column]); });
      };
      Values sums(left_rows.size() * right_columns.size(), zero_);
      sums = iterate(whole_vectors, sums, [&](Value* k, Values& partial) {
        prefetch(advance(upcoming_, k, integer(2 * vector_bytes_)));
        add_vector(k, partial, nullptr);
      });
      if (shape_.ragged) {
        add_vector(whole_vectors, sums, tail_mask);
      }
      write_dot_products(sums,
                         advance(result_, panel, integer(shape_.width * tiling_.element_bytes)));
    });
  }

  /// `sums` holds a vector of partial sums for each row of each column.
  void write_dot_products(const Values& sums, Value* result) {
    const Values result_rows = rows_of(result, result_step_, shape_.rows);
    Values totals;
    std::vector<Place> places;
    for (int row = 0; row < shape_.rows; ++row) {
      for (int first = 0; first < shape_.width; first += quad_) {
        const int count = std::min(quad_, shape_.width - first);
        Values group(quad_, zero_);
        for (int column = 0; column < count; ++column) {
          group[column] = sums[(first + column) * shape_.rows + row];
        }
        totals.push_back(slice(sum_each(group), 0, count));
        places.push_back({advance(result_rows[row], first * tiling_.element_bytes)});
      }
    }
    write_results(totals, places);
  }

  void write_copy() {
    Value* last_mask = mask_of_last_vector();
    repeat(depth_, [&](Value* k) {
      Value* source_row = advance(right_, k, right_step_);
      Value* packed_row = advance(result_, k, integer(tiling_.panel_bytes()));
      repeat(panels_, [&](Value* panel) {
        Value* source = advance(source_row, panel, right_panel_step_);
        Value* packed = advance(packed_row, panel, result_step_);
        for (int part = 0; part < shape_.width; ++part) {
          const Place from{advance(source, part * vector_bytes_), mask_of(part, last_mask)};
          store(load(vector_, from), {advance(packed, part * vector_bytes_)});
        }
      });
    });
  }

  /// Columns past the edge repeat the last one, and the last step of depth overlaps the one before.
  void write_transpose() {
    Value* last_column = builder_.CreateSub(columns_, integer(1));
    Value* last_k = builder_.CreateSub(depth_, integer(quad_));
    repeat(panels_, [&](Value* panel) {
      Value* source = advance(right_, panel, right_panel_step_);
      Value* packed_panel = advance(result_, panel, result_step_);
      repeat(steps_in(columns_, tiling_.lanes), [&](Value* part) {
        Value* first_column = builder_.CreateMul(part, integer(tiling_.lanes));
        Values columns;
        for (int lane = 0; lane < tiling_.lanes; ++lane) {
          Value* column = lesser(builder_.CreateAdd(first_column, integer(lane)), last_column);
          columns.push_back(advance(source, column, right_step_));
        }
        Value* packed = advance(packed_panel, part, integer(vector_bytes_));
        repeat(steps_in(depth_, quad_), [&](Value* step) {
          Value* k = lesser(builder_.CreateMul(step, integer(quad_)), last_k);
          Value* packed_row = advance(packed, k, integer(tiling_.panel_bytes()));
          const Values rows = read_transposed(columns, k);
          for (int row = 0; row < quad_; ++row) {
            store(rows[row], {advance(packed_row, row * tiling_.panel_bytes())});
          }
        });
      });
    });
  }

  /// A quad's worth of vectors, each with one element of every column. The loads put each quad in
  /// its final place, which leaves only shuffles within quads.
  Values read_transposed(const Values& columns, Value* k) {
    auto* quad_type = llvm::FixedVectorType::get(element_, quad_);
    Values vectors;
    for (int first = 0; first < quad_; ++first) {
      Values quads;
      for (int lane = first; lane < tiling_.lanes; lane += quad_) {
        quads.push_back(
            load(quad_type, {advance(columns[lane], k, integer(tiling_.element_bytes))}));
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

  /// A quad that holds the sum of the lanes of each vector, all added in the same order.
  Value* sum_each(Values vectors) {
    while (vectors.size() > 1) {
      Values halved;
      for (std::size_t pair = 0; pair < vectors.size(); pair += 2) {
        const auto alternate = [&](int parity) {
          return shuffle_quads(vectors[pair], vectors[pair + 1],
                               [&](int lane) { return 2 * lane + parity; });
        };
        Value* even = alternate(0);
        halved.push_back(builder_.CreateFAdd(even, alternate(1)));
      }
      vectors = halved;
    }
    Value* sums = vectors.front();
    for (int half = tiling_.lanes / 2; half >= quad_; half /= 2) {
      Value* low = slice(sums, 0, half);
      sums = builder_.CreateFAdd(low, slice(sums, half, half));
    }
    return sums;
  }

  /// sums[i, j] += next(i) * held[j], which keeps only one of `next` in a register at a time.
  void add_products(Values& sums, const Values& held, llvm::function_ref<Value*(int)> next) {
    for (std::size_t first = 0; first < sums.size(); first += held.size()) {
      Value* factor = next(static_cast<int>(first / held.size()));
      for (std::size_t j = 0; j < held.size(); ++j) {
        sums[first + j] = builder_.CreateIntrinsic(llvm::Intrinsic::fma, {vector_},
                                                   {factor, held[j], sums[first + j]});
      }
    }
  }

  struct Place {
    Value* address;
    Value* mask = nullptr;
  };

  /// The one way out for sums, while they are still in registers.
  void write_results(const Values& sums, const std::vector<Place>& places) {
    const Values totals = when(accumulate_, sums, [&](Values& partial) {
      for (std::size_t i = 0; i < sums.size(); ++i) {
        partial[i] = builder_.CreateFAdd(sums[i], load(sums[i]->getType(), places[i]));
      }
    });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      store(totals[i], places[i]);
    }
  }

  // Control flow.

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(builder_.getContext(), "", function_);
  }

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

  llvm::PHINode* phi_of(Value* value, llvm::BasicBlock* from) {
    llvm::PHINode* phi = builder_.CreatePHI(value->getType(), 2);
    phi->addIncoming(value, from);
    return phi;
  }

  // Memory.

  void read_strip() {
    const auto field = [&](llvm::Type* type, int offset) {
      return builder_.CreateLoad(type, advance(function_->getArg(0), offset));
    };
    llvm::Type* pointer = builder_.getPtrTy();
    llvm::Type* count = builder_.getInt64Ty();
    left_ = field(pointer, offsetof(Strip, left));
    left_row_step_ = field(count, offsetof(Strip, left_row_step));
    left_depth_step_ = field(count, offsetof(Strip, left_depth_step));
    right_ = field(pointer, offsetof(Strip, right));
    right_panel_step_ = field(count, offsetof(Strip, right_panel_step));
    right_step_ = field(count, offsetof(Strip, right_step));
    result_ = field(pointer, offsetof(Strip, result));
    result_step_ = field(count, offsetof(Strip, result_step));
    depth_ = field(count, offsetof(Strip, depth));
    panels_ = field(count, offsetof(Strip, panels));
    columns_ = field(count, offsetof(Strip, columns));
    accumulate_ = field(count, offsetof(Strip, accumulate));
    upcoming_ = field(pointer, offsetof(Strip, upcoming));
  }

  Value* advance(Value* address, int bytes) {
    return builder_.CreatePtrAdd(address, integer(bytes));
  }
  Value* advance(Value* address, Value* index, Value* step) {
    return builder_.CreatePtrAdd(address, builder_.CreateMul(index, step));
  }

  Values rows_of(Value* first, Value* step, int count) {
    Values rows;
    for (int row = 0; row < count; ++row) {
      rows.push_back(advance(first, integer(row), step));
    }
    return rows;
  }

  Value* load(llvm::Type* type, Place place) {
    if (place.mask != nullptr) {
      return builder_.CreateMaskedLoad(type, place.address, llvm::Align(1), place.mask, zero_);
    }
    return builder_.CreateAlignedLoad(type, place.address, llvm::Align(1));
  }

  void store(Value* value, Place place) {
    if (place.mask != nullptr) {
      builder_.CreateMaskedStore(value, place.address, llvm::Align(1), place.mask);
    } else {
      builder_.CreateAlignedStore(value, place.address, llvm::Align(1));
    }
  }

  void prefetch(Value* address) {
    Value* for_reading = builder_.getInt32(0);
    Value* keep_close = builder_.getInt32(3);
    Value* as_data = builder_.getInt32(1);
    builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
                             {address, for_reading, keep_close, as_data});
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
    llvm::Type* lane = builder_.getIntNTy(8 * tiling_.element_bytes);
    Value* lanes = builder_.CreateStepVector(llvm::FixedVectorType::get(lane, tiling_.lanes));
    return builder_.CreateICmpSLT(
        lanes, builder_.CreateVectorSplat(tiling_.lanes, builder_.CreateTrunc(count, lane)));
  }

  Value* mask_of_last_vector() {
    return shape_.ragged ? first_lanes(builder_.CreateURem(columns_, integer(tiling_.lanes)))
                         : nullptr;
  }
  Value* mask_of(int part, Value* last_mask) const {
    return part == shape_.width - 1 ? last_mask : nullptr;
  }

  // Shuffles.

  Value* slice(Value* vector, int first, int count) {
    return builder_.CreateShuffleVector(vector, llvm::to_vector(llvm::seq(first, first + count)));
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
    for (int lane = 0; lane < tiling_.lanes; ++lane) {
      const int picked = pick(lane % quad_);
      sources.push_back(picked / quad_ * tiling_.lanes + lane / quad_ * quad_ + picked % quad_);
    }
    return builder_.CreateShuffleVector(a, b, sources);
  }

  llvm::IRBuilder<> builder_;
  Tiling tiling_;
  MicrokernelShape shape_;
  int quad_;
  int vector_bytes_;
  llvm::Type* element_;
  llvm::Type* vector_;
  Value* zero_;
  llvm::Function* function_;

  // The fields of the Strip.
  Value* left_ = nullptr;
  Value* left_row_step_ = nullptr;
  Value* left_depth_step_ = nullptr;
  Value* right_ = nullptr;
  Value* right_panel_step_ = nullptr;
  Value* right_step_ = nullptr;
  Value* result_ = nullptr;
  Value* result_step_ = nullptr;
  Value* depth_ = nullptr;
  Value* panels_ = nullptr;
  Value* columns_ = nullptr;
  Value* accumulate_ = nullptr;
  Value* upcoming_ = nullptr;
};

runtime::ProductKernels::Code generate(Tiling tiling, MicrokernelShape shape) {
  const std::string key = fmt::format(
      "product {} {} {} {}: {} {} {} {}", tiling.element_bytes, tiling.lanes, tiling.panel_vectors,
      tiling.inner_rows, static_cast<int>(shape.kind), shape.rows, shape.width, shape.ragged);
  const auto library =
      library_for(key, [&](Module& module) { MicrokernelWriter(module, tiling, shape).write(); });
  return {library->find<runtime::Microkernel>(kernel_name), library};
}

}  // namespace

runtime::ProductKernels make_product_kernels(DType dtype, ir::Target target) {
  ensure(dtype == DType::f32 || dtype == DType::f64, "a product is in f32 or f64");
  const Tiling tiling(dtype == DType::f32 ? 4 : 8, target);
  return {tiling, [tiling](MicrokernelShape shape) { return generate(tiling, shape); }};
}

const runtime::ProductKernels& product_kernels(DType dtype) {
  ensure(dtype == DType::f32 || dtype == DType::f64, "a product is in f32 or f64");
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static const auto* const singles = new auto(make_product_kernels(DType::f32, host_target()));
  static const auto* const doubles = new auto(make_product_kernels(DType::f64, host_target()));
  return dtype == DType::f32 ? *singles : *doubles;
}

}  // namespace frit::codegen::cpu
