#include "codegen/cpu/microkernels/matmul_kernels.h"

#include <fmt/core.h>

#include "codegen/cpu/microkernels/microkernel_writer.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using runtime::DepthRun;
using runtime::MicrokernelShape;
using runtime::Strip;
using runtime::Tiling;
using Kind = MicrokernelShape::Kind;

/// Writes one microkernel. See MicrokernelShape for what each kind does.
class MatmulWriter : MicrokernelWriter {
 public:
  MatmulWriter(const Module& module, Tiling tiling, MicrokernelShape shape)
      : MicrokernelWriter(module, tiling.element_bytes, tiling.lanes),
        tiling_(tiling),
        shape_(shape),
        right_bytes_(shape.kind == Kind::outer ? tiling.element_bytes : tiling.right_bytes),
        right_(pointer_at(offsetof(Strip, right))),
        right_panel_step_(integer_at(offsetof(Strip, right_panel_step))),
        right_step_(integer_at(offsetof(Strip, right_step))),
        panels_(integer_at(offsetof(Strip, panels))) {}

  void write() {
    switch (shape_.kind) {
      case Kind::outer:
      case Kind::widening_outer:
        write_outer();
        break;
      case Kind::inner:
        write_inner();
        break;
      case Kind::copy:
        write_copy();
        break;
      case Kind::transpose:
        write_transpose();
        break;
    }
    builder_.CreateRetVoid();
  }

 private:
  // Fields are read where they are used, so that they hold no register during the inner loop.
  void write_outer() {
    repeat(panels_, [&](Value* tile) {
      Value* first_panel = builder_.CreateMul(tile, integer(shape_.panels));
      Value* right = advance(right_, first_panel, right_panel_step_);
      Values sums(static_cast<std::size_t>(shape_.rows) * vectors(), zero_);
      sums.push_back(advance(pointer_at(offsetof(Strip, upcoming)), first_panel,
                             integer_at(offsetof(Strip, upcoming_panel_step))));
      const auto add = [&](Value* run, Values& partial) { add_run(run, right, partial); };
      sums = iterate_any(integer_at(offsetof(Strip, run_count)), sums, add);
      sums.pop_back();

      Value* last_mask = mask_of_last_vector();
      std::vector<Place> places(sums.size());
      for (int row = 0; Value* start : row_pointers(offsetof(Strip, result))) {
        Value* result = advance(start, first_panel, integer(tiling_.panel_bytes()));
        for (int part = 0; part < vectors(); ++part) {
          const int sum = holds_left() ? part * shape_.rows + row : row * vectors() + part;
          places[sum] = {advance(result, part * vector_bytes_), mask_of(part, last_mask)};
        }
        ++row;
      }
      write_results(sums, places);
    });
  }

  /// `state` is the sums, and then the address to prefetch.
  void add_run(Value* number, Value* right, Values& state) {
    Value* run = advance(pointer_at(offsetof(Strip, runs)), number, integer(sizeof(DepthRun)));
    const auto field = [&](int offset) {
      return load(builder_.getInt64Ty(), {advance(run, offset)});
    };
    Value* depth = field(offsetof(DepthRun, depth));
    Value* left_step = integer_at(offsetof(Strip, left_depth_step));
    Value* upcoming_step = integer_at(offsetof(Strip, upcoming_step));
    Value* upcoming_panel_step = integer_at(offsetof(Strip, upcoming_panel_step));
    Values left_rows = row_pointers(offsetof(Strip, left));
    for (Value*& row : left_rows) {
      // Frozen, the sum is opaque, and all the rows come to share one index register.
      row = builder_.CreateFreeze(advance(row, field(offsetof(DepthRun, left_offset))));
    }
    right = advance(right, field(offsetof(DepthRun, first)), right_step_);

    // Unrolling needs constant steps, or the addresses would not fit in registers.
    const int packed_step = tiling_.panel_columns * right_bytes_;
    Value* is_dense = builder_.CreateAnd(builder_.CreateICmpEQ(left_step, integer(element_bytes_)),
                                         builder_.CreateICmpEQ(right_step_, integer(packed_step)));
    Value* rounds = builder_.CreateSelect(
        is_dense, builder_.CreateUDiv(depth, integer(Strip::unroll)), integer(0));
    state = iterate_any(rounds, state, [&](Value* round, Values& sums) {
      Value* upcoming = sums.back();
      sums.pop_back();
      Value* offset =
          builder_.CreateMul(round, integer(std::int64_t{Strip::unroll} * element_bytes_));
      Value* panel_row = advance(right, round, integer(std::int64_t{Strip::unroll} * packed_step));
      for (int step = 0; step < Strip::unroll; ++step) {
        const auto left = [&](int row) {
          return advance(advance(left_rows[row], offset), step * element_bytes_);
        };
        add_outer_product(sums, left, panel_row, step * packed_step);
      }
      for (Value* panel : rows_of(upcoming, upcoming_panel_step, shape_.panels)) {
        prefetch(panel, Cache::second);
      }
      sums.push_back(advance(upcoming, upcoming_step));
    });

    Value* upcoming = state.back();
    state.pop_back();
    Value* done = builder_.CreateMul(rounds, integer(Strip::unroll));
    state = iterate_any(builder_.CreateSub(depth, done), state, [&](Value* step, Values& sums) {
      Value* k = builder_.CreateAdd(done, step);
      const auto left = [&](int row) { return advance(left_rows[row], k, left_step); };
      add_outer_product(sums, left, advance(right, k, right_step_), 0);
    });
    state.push_back(upcoming);
  }

  void add_outer_product(Values& sums, llvm::function_ref<Value*(int row)> left_address,
                         Value* panel_row, int offset) {
    const auto left = [&](int row) { return broadcast(left_address(row)); };
    const auto right = [&](int part) {
      Value* panel = advance(panel_row, integer(part / shape_.width), right_panel_step_);
      const int within = offset + part % shape_.width * lanes_ * right_bytes_;
      return read_right(lanes_, {advance(panel, within)});
    };
    keeps_load_order_ = true;
    Values held;
    for (int index = 0; index < (holds_left() ? shape_.rows : vectors()); ++index) {
      held.push_back(holds_left() ? left(index) : right(index));
    }
    add_products(sums, held, [&](int index) { return holds_left() ? right(index) : left(index); });
    keeps_load_order_ = false;
  }

  [[nodiscard]] int vectors() const { return shape_.width * shape_.panels; }
  /// The shorter side of a tile stays in registers.
  [[nodiscard]] bool holds_left() const { return shape_.rows < vectors(); }

  void write_inner() {
    Value* depth = integer_at(offsetof(Strip, depth));
    Value* upcoming = pointer_at(offsetof(Strip, upcoming));
    Value* whole_vectors = builder_.CreateUDiv(depth, integer(lanes_));
    Value* tail_mask = first_lanes(builder_.CreateURem(depth, integer(lanes_)));
    const Values left_rows = row_pointers(offsetof(Strip, left));
    const int right_vector_bytes = lanes_ * right_bytes_;
    repeat(panels_, [&](Value* panel) {
      Value* right = advance(right_, panel, right_panel_step_);
      const Values right_columns = rows_of(right, right_step_, shape_.width);
      const auto add_vector = [&](Value* k, Values& partial, Value* mask) {
        Values lefts;
        for (Value* row : left_rows) {
          lefts.push_back(load(vector_, {advance(row, k, integer(vector_bytes_)), mask}));
        }
        add_products(partial, lefts, [&](int column) {
          Value* address = advance(right_columns[column], k, integer(right_vector_bytes));
          return read_right(lanes_, {address, mask});
        });
      };
      Values sums(left_rows.size() * right_columns.size(), zero_);
      sums = iterate(whole_vectors, sums, [&](Value* k, Values& partial) {
        prefetch(advance(upcoming, k, integer(2 * right_vector_bytes)));
        add_vector(k, partial, nullptr);
      });
      if (shape_.ragged) {
        add_vector(whole_vectors, sums, tail_mask);
      }
      write_dot_products(sums, builder_.CreateMul(panel, integer(shape_.width * element_bytes_)));
    });
  }

  /// `sums` holds a vector of partial sums for each row of each column.
  void write_dot_products(const Values& sums, Value* offset) {
    const Values result_rows = row_pointers(offsetof(Strip, result));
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
        places.push_back({advance(advance(result_rows[row], offset), first * element_bytes_)});
      }
    }
    write_results(totals, places);
  }

  void write_copy() {
    Value* last_mask = mask_of_last_vector();
    Value* result = pointer_at(offsetof(Strip, result));
    Value* packed_step = integer_at(offsetof(Strip, packed_panel_step));
    repeat(integer_at(offsetof(Strip, depth)), [&](Value* k) {
      Value* source_row = advance(right_, k, right_step_);
      Value* packed_row = advance(result, k, integer(tiling_.panel_bytes()));
      repeat(panels_, [&](Value* panel) {
        Value* source = advance(source_row, panel, right_panel_step_);
        Value* packed = advance(packed_row, panel, packed_step);
        prefetch(advance(source, integer(rows_prefetched_ahead), right_step_));
        for (int part = 0; part < shape_.width; ++part) {
          const Place from{advance(source, part * lanes_ * right_bytes_), mask_of(part, last_mask)};
          store(read_right(lanes_, from), {advance(packed, part * vector_bytes_)});
        }
      });
    });
  }

  /// Columns past the edge repeat the last one, and the last step of depth overlaps the one before.
  void write_transpose() {
    Value* depth = integer_at(offsetof(Strip, depth));
    Value* column_count = integer_at(offsetof(Strip, columns));
    Value* result = pointer_at(offsetof(Strip, result));
    Value* packed_step = integer_at(offsetof(Strip, packed_panel_step));
    Value* last_column = builder_.CreateSub(column_count, integer(1));
    Value* last_k = builder_.CreateSub(depth, integer(quad_));
    repeat(panels_, [&](Value* panel) {
      Value* source = advance(right_, panel, right_panel_step_);
      Value* packed_panel = advance(result, panel, packed_step);
      repeat(steps_in(column_count, lanes_), [&](Value* part) {
        Value* first_column = builder_.CreateMul(part, integer(lanes_));
        Values columns;
        for (int lane = 0; lane < lanes_; ++lane) {
          Value* column = lesser(builder_.CreateAdd(first_column, integer(lane)), last_column);
          columns.push_back(advance(source, column, right_step_));
        }
        Value* packed = advance(packed_panel, part, integer(vector_bytes_));
        repeat(steps_in(depth, quad_), [&](Value* step) {
          Value* k = lesser(builder_.CreateMul(step, integer(quad_)), last_k);
          Value* packed_row = advance(packed, k, integer(tiling_.panel_bytes()));
          const Values rows = transposed([&](int lane) {
            return read_right(quad_, {advance(columns[lane], k, integer(right_bytes_))});
          });
          for (int row = 0; row < quad_; ++row) {
            store(rows[row], {advance(packed_row, row * tiling_.panel_bytes())});
          }
        });
      });
    });
  }

  /// Elements of the right factor, widened if they are halves.
  Value* read_right(int count, Place place) {
    auto* wide = llvm::FixedVectorType::get(element_, count);
    if (right_bytes_ == element_bytes_) {
      return load(wide, place);
    }
    Value* bits = load(wide->getWithNewType(builder_.getInt16Ty()), place);
    if (tiling_.right_dtype == DType::f16) {
      llvm::Type* halves = wide->getWithNewType(builder_.getHalfTy());
      return builder_.CreateFPExt(builder_.CreateBitCast(bits, halves), wide);
    }
    Value* extended = builder_.CreateZExt(bits, wide->getWithNewType(builder_.getInt32Ty()));
    return builder_.CreateBitCast(builder_.CreateShl(extended, 16), wide);
  }

  /// The one way out for sums, while they are still in registers.
  void write_results(const Values& sums, const std::vector<Place>& places) {
    const Values totals = when(integer_at(offsetof(Strip, accumulate)), sums, [&](Values& partial) {
      for (std::size_t i = 0; i < sums.size(); ++i) {
        partial[i] = builder_.CreateFAdd(sums[i], load(sums[i]->getType(), places[i]));
      }
    });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      store(totals[i], places[i]);
    }
  }

  Values row_pointers(int offset) {
    Values rows;
    for (int row = 0; row < shape_.rows; ++row) {
      rows.push_back(pointer_at(offset + row * static_cast<int>(sizeof(void*))));
    }
    return rows;
  }

  Value* mask_of_last_vector() {
    if (!shape_.ragged) {
      return nullptr;
    }
    return first_lanes(builder_.CreateURem(integer_at(offsetof(Strip, columns)), integer(lanes_)));
  }
  Value* mask_of(int part, Value* last_mask) const {
    return part == shape_.width - 1 ? last_mask : nullptr;
  }

  /// The rows of a source that is being packed are too far apart for the processor to follow.
  static constexpr int rows_prefetched_ahead = 8;

  Tiling tiling_;
  MicrokernelShape shape_;
  int right_bytes_;
  Value* right_;
  Value* right_panel_step_;
  Value* right_step_;
  Value* panels_;
};

runtime::MatmulKernels::Code generate(Tiling tiling, MicrokernelShape shape) {
  // Whatever the right factor was, panels that have been packed are in the dtype of the sums.
  const DType read =
      shape.kind == Kind::outer ? ir::widened(tiling.right_dtype) : tiling.right_dtype;
  const std::string key = fmt::format("product {} {} {} {}", name_of(read), tiling.lanes,
                                      tiling.panel_columns, shape.number());
  const auto library =
      library_for(key, [&](Module& module) { MatmulWriter(module, tiling, shape).write(); });
  return {library->find<runtime::Microkernel>(MicrokernelWriter::kernel_name), library};
}

/// Never destroyed, because compiled functions in users' statics may outlive ours.
template <DType right>
const runtime::MatmulKernels& host_kernels() {
  static const auto* const kernels = new auto(make_matmul_kernels(right, host_target()));
  return *kernels;
}

}  // namespace

runtime::MatmulKernels make_matmul_kernels(DType right, ir::Target target) {
  ensure(ir::is_floating(right), "a product is of real floats");
  const Tiling tiling(right, target);
  return {tiling, [tiling](MicrokernelShape shape) { return generate(tiling, shape); }};
}

const runtime::MatmulKernels& matmul_kernels(DType right) {
  switch (right) {
    case DType::f16:
      return host_kernels<DType::f16>();
    case DType::bf16:
      return host_kernels<DType::bf16>();
    case DType::f32:
      return host_kernels<DType::f32>();
    default:
      ensure(right == DType::f64, "a product is of real floats");
      return host_kernels<DType::f64>();
  }
}

}  // namespace frit::codegen::cpu
