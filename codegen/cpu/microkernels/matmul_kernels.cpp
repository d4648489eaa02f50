#include <fmt/core.h>

#include "codegen/cpu/microkernels/bounded_kernels.h"
#include "codegen/cpu/microkernels/dot_products.h"
#include "codegen/cpu/microkernels/microkernel_writer.h"
#include "codegen/cpu/microkernels/microkernels.h"
#include "codegen/cpu/microkernels/quantized_kernels.h"
#include "codegen/cpu/microkernels/winograd_kernels.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "runtime/cpu/matmul/packing.h"

namespace frit::codegen::cpu {
namespace {

using runtime::KRun;
using Arguments = runtime::MicrokernelArguments;
using runtime::MicrokernelShape;
using runtime::Tiling;
using Kind = MicrokernelShape::Kind;
using Side = DotProduct::Side;

/// Writes one microkernel. See MicrokernelShape for what each kind does.
class MatmulWriter : MicrokernelWriter {
 public:
  MatmulWriter(const Module& module, Tiling tiling, DotProduct dot, MicrokernelShape shape)
      : MicrokernelWriter(module, tiling.word_bytes, tiling.lanes,
                          ir::is_integer(tiling.left_dtype)),
        tiling_(tiling),
        dot_(dot),
        shape_(shape),
        right_bytes_(shape.kind == Kind::outer ? tiling.word_bytes : tiling.right_step_bytes()),
        interleaves_(tiling.interleaves() &&
                     (shape.kind == Kind::converting_outer || shape.kind == Kind::copy)),
        right_(pointer_at(offsetof(Arguments, right))),
        right_panel_step_(integer_at(offsetof(Arguments, right_panel_step))),
        right_step_(integer_at(offsetof(Arguments, right_step))),
        panels_(integer_at(offsetof(Arguments, panels))) {}

  void write() {
    switch (shape_.kind) {
      case Kind::outer:
      case Kind::converting_outer:
      case Kind::bounded_pairs:
      case Kind::bounded_fours:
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
      default:
        fail(Error::Kind::internal, "internal error: a microkernel has no writer");
    }
    builder_.CreateRetVoid();
  }

 private:
  // Fields are read where they are used, so that they hold no register during the inner loop.
  void write_outer() {
    // Bounded bytes take more registers for their operands, so a tall tile is done in two halves.
    const int rows = shape_.rows;
    const int most = is_bounded(shape_.kind) ? MicrokernelShape::most_rows / 2 : rows;
    repeat(integer_at(offsetof(Arguments, row_tiles)), [&](Value* row_tile) {
      repeat(panels_, [&](Value* tile) {
        for (first_row_ = 0; first_row_ < rows; first_row_ += shape_.rows) {
          shape_.rows = runtime::matmuls::next_tile_rows(rows - first_row_, most);
          write_tile(row_tile, builder_.CreateMul(tile, integer(shape_.panels)));
        }
      });
    });
  }

  void write_tile(Value* row_tile, Value* first_panel) {
    const auto to_tile = [&](int step_field) {
      return builder_.CreateMul(row_tile, integer_at(step_field));
    };
    Value* right = advance(right_, first_panel, right_panel_step_);
    Value* upcoming = advance(pointer_at(offsetof(Arguments, upcoming)), first_panel,
                              integer_at(offsetof(Arguments, upcoming_panel_step)));
    Values sums(static_cast<std::size_t>(shape_.rows) * vectors(), zero_);
    if (is_bounded(shape_.kind)) {
      Value* terms = pointer_at(offsetof(Arguments, terms));
      sums = when(terms, sums, [&](Values& starts) {
        terms = advance(terms, first_panel, integer(tiling_.panel_bytes()));
        for (int sum = 0; Value*& start : starts) {
          start = load(vector_, {advance(terms, sum++ % shape_.width * vector_bytes_)});
        }
      });
    }
    sums.push_back(advance(upcoming, to_tile(offsetof(Arguments, upcoming_tile_step))));
    Value* left_offset = to_tile(offsetof(Arguments, left_tile_step));
    sums = iterate_any(integer_at(offsetof(Arguments, run_count)), sums,
                       [&](Value* run, Values& state) { add_run(run, left_offset, right, state); });
    sums.pop_back();

    Value* last_mask = mask_of_last_vector();
    Value* result_offset =
        builder_.CreateAdd(to_tile(offsetof(Arguments, result_tile_step)),
                           builder_.CreateMul(first_panel, integer(tiling_.panel_bytes())));
    std::vector<Place> places(sums.size());
    for (int row = 0; Value* start : row_pointers(offsetof(Arguments, result))) {
      Value* result = advance(start, result_offset);
      for (int part = 0; part < vectors(); ++part) {
        const int sum = holds_left() ? part * shape_.rows + row : row * vectors() + part;
        places[sum] = {advance(result, part * vector_bytes_), mask_of(part, last_mask)};
      }
      ++row;
    }
    write_results(sums, places);
  }

  /// `state` is the sums, and then the address to prefetch.
  void add_run(Value* number, Value* left_offset, Value* right, Values& state) {
    Value* run = advance(pointer_at(offsetof(Arguments, runs)), number, integer(sizeof(KRun)));
    const auto field = [&](int offset) {
      return load(builder_.getInt64Ty(), {advance(run, offset)});
    };
    Value* length = field(offsetof(KRun, length));
    Value* left_step = integer_at(offsetof(Arguments, left_k_step));
    Value* upcoming_step = integer_at(offsetof(Arguments, upcoming_step));
    Value* upcoming_panel_step = integer_at(offsetof(Arguments, upcoming_panel_step));
    Values left_rows = row_pointers(offsetof(Arguments, left));
    left_offset = builder_.CreateAdd(left_offset, field(offsetof(KRun, left_offset)));
    for (Value*& row : left_rows) {
      // Frozen, the sum is opaque, and all the rows come to share one index register.
      row = builder_.CreateFreeze(advance(row, left_offset));
    }
    right = advance(right, field(offsetof(KRun, first)), right_step_);

    // Unrolling needs constant steps, or the addresses would not fit in registers.
    const int packed_step = tiling_.panel_columns * right_bytes_;
    Value* is_dense = builder_.CreateAnd(builder_.CreateICmpEQ(left_step, integer(element_bytes_)),
                                         builder_.CreateICmpEQ(right_step_, integer(packed_step)));
    Value* rounds = builder_.CreateSelect(
        is_dense, builder_.CreateUDiv(length, integer(Arguments::unroll)), integer(0));
    state = iterate_any(rounds, state, [&](Value* round, Values& sums) {
      Value* upcoming = sums.back();
      sums.pop_back();
      Value* offset =
          builder_.CreateMul(round, integer(std::int64_t{Arguments::unroll} * element_bytes_));
      Value* panel_row =
          advance(right, round, integer(std::int64_t{Arguments::unroll} * packed_step));
      const int at_once = shape_.kind == Kind::bounded_fours ? 2 : 1;
      for (int step = 0; step < Arguments::unroll; step += at_once) {
        const auto left = [&](int row) {
          return advance(advance(left_rows[row], offset), step * element_bytes_);
        };
        add_outer_product(sums, left, panel_row, step * packed_step, at_once);
      }
      // The first part of a tile prefetches for all of it.
      for (Value* panel :
           rows_of(upcoming, upcoming_panel_step, first_row_ == 0 ? shape_.panels : 0)) {
        prefetch(panel, Cache::l2);
      }
      sums.push_back(advance(upcoming, upcoming_step));
    });

    Value* upcoming = state.back();
    state.pop_back();
    Value* done = builder_.CreateMul(rounds, integer(Arguments::unroll));
    state = iterate_any(builder_.CreateSub(length, done), state, [&](Value* step, Values& sums) {
      Value* k = builder_.CreateAdd(done, step);
      const auto left = [&](int row) { return advance(left_rows[row], k, left_step); };
      add_outer_product(sums, left, advance(right, k, right_step_), 0, 1);
    });
    state.push_back(upcoming);
  }

  void add_outer_product(Values& sums, llvm::function_ref<Value*(int row)> left_address,
                         Value* panel_row, int offset, int steps) {
    const auto left = [&](int row) { return broadcast(left_address(row)); };
    const auto right = [&](int part) {
      Value* panel = advance(panel_row, integer(part / shape_.width), right_panel_step_);
      const int within = offset + part % shape_.width * right_vector_step();
      return read_right(lanes_, {advance(panel, within)});
    };
    keeps_load_order_ = true;
    if (is_bounded(shape_.kind)) {
      add_bounded_steps(sums, left_address, advance(panel_row, offset), steps);
    } else if (holds_left()) {
      add_tile(sums, Side::left, shape_.rows, left, right);
    } else {
      add_tile(sums, Side::right, vectors(), right, left);
    }
    keeps_load_order_ = false;
  }

  /// Sums the pairs of some dense steps in 16 bits, and then widens them.
  void add_bounded_steps(Values& sums, llvm::function_ref<Value*(int row)> left_address,
                         Value* panel_row, int steps) {
    Values right;
    for (int step = 0; step < steps; ++step) {
      for (int part = 0; part < shape_.width; ++part) {
        const int offset = step * tiling_.panel_bytes() + part * vector_bytes_;
        right.push_back(load(vector_, {advance(panel_row, offset)}));
      }
    }
    Value* ones = llvm::ConstantInt::get(vector_, 0x00010001);
    for (int row = 0; row < shape_.rows; ++row) {
      Values left;
      for (int step = 0; step < steps; ++step) {
        left.push_back(broadcast(advance(left_address(row), step * element_bytes_)));
      }
      for (int part = 0; part < shape_.width; ++part) {
        Value* pairs = dot_.byte_pairs(builder_, left[0], right[part]);
        for (int step = 1; step < steps; ++step) {
          pairs =
              add(pairs, dot_.byte_pairs(builder_, left[step], right[step * shape_.width + part]));
        }
        Value*& sum = sums[row * shape_.width + part];
        sum = dot_.add_pairs(builder_, sum, pairs, ones);
      }
    }
  }

  /// Adds the products of each held vector with each of the other side's. Only one of the latter is
  /// in a register at a time, and sums[i, j] belongs to next(i) and held(j).
  void add_tile(Values& sums, Side held_side, int held_count, llvm::function_ref<Value*(int)> held,
                llvm::function_ref<Value*(int)> next) {
    const Side next_side = held_side == Side::left ? Side::right : Side::left;
    for (int pass = 0; pass < dot_.passes(); ++pass) {
      Values kept;
      for (int j = 0; j < held_count; ++j) {
        kept.push_back(dot_.operand(builder_, held(j), held_side, pass));
      }
      for (int first = 0; first < std::ssize(sums); first += held_count) {
        Value* other = dot_.operand(builder_, next(first / held_count), next_side, pass);
        for (int j = 0; j < held_count; ++j) {
          Value*& sum = sums[first + j];
          sum = held_side == Side::left ? dot_.add(builder_, sum, kept[j], other)
                                        : dot_.add(builder_, sum, other, kept[j]);
        }
      }
    }
  }

  /// The bytes from one vector of columns to the next, in a row of the right operand.
  [[nodiscard]] int right_vector_step() const {
    return lanes_ * (interleaves_ ? tiling_.right_bytes : right_bytes_);
  }
  [[nodiscard]] int vectors() const { return shape_.width * shape_.panels; }
  /// The shorter side of a tile stays in registers.
  [[nodiscard]] bool holds_left() const {
    return shape_.rows < vectors() && !is_bounded(shape_.kind);
  }

  void write_inner() {
    Value* length = integer_at(offsetof(Arguments, length));
    Value* upcoming = pointer_at(offsetof(Arguments, upcoming));
    Value* whole_vectors = builder_.CreateUDiv(length, integer(lanes_));
    Value* tail_mask = first_lanes(builder_.CreateURem(length, integer(lanes_)));
    const Values left_rows = row_pointers(offsetof(Arguments, left));
    const int right_vector_bytes = lanes_ * right_bytes_;
    repeat(panels_, [&](Value* panel) {
      Value* right = advance(right_, panel, right_panel_step_);
      const Values right_columns = rows_of(right, right_step_, shape_.width);
      const auto add_vector = [&](Value* k, Values& partial, Value* mask) {
        const auto left = [&](int row) {
          return load(vector_, {advance(left_rows[row], k, integer(vector_bytes_)), mask});
        };
        add_tile(partial, Side::left, shape_.rows, left, [&](int column) {
          Value* address = advance(right_columns[column], k, integer(right_vector_bytes));
          return read_right(lanes_, {address, mask});
        });
      };
      Values sums(left_rows.size() * right_columns.size(), zero_);
      // Several tiles of rows share the next panel out, but a single row must fetch all of it.
      const int fetched_bytes = (shape_.rows == 1 ? shape_.width : 2) * right_vector_bytes;
      Value* next_panel = advance(upcoming, panel, right_panel_step_);
      sums = iterate(whole_vectors, sums, [&](Value* k, Values& partial) {
        for (int line = 0; line < fetched_bytes; line += cache_line) {
          prefetch(advance(advance(next_panel, k, integer(fetched_bytes)), line));
        }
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
    const Values result_rows = row_pointers(offsetof(Arguments, result));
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
    Value* result = pointer_at(offsetof(Arguments, result));
    Value* packed_step = integer_at(offsetof(Arguments, packed_panel_step));
    repeat(integer_at(offsetof(Arguments, length)), [&](Value* k) {
      Value* source_row = advance(right_, k, right_step_);
      Value* packed_row = advance(result, k, integer(tiling_.panel_bytes()));
      repeat(panels_, [&](Value* panel) {
        Value* source = advance(source_row, panel, right_panel_step_);
        Value* packed = advance(packed_row, panel, packed_step);
        prefetch_rows(advance(source, integer(steps_prefetched_ahead), right_step_));
        for (int part = 0; part < shape_.width; ++part) {
          const Place from{advance(source, part * right_vector_step()), mask_of(part, last_mask)};
          store(read_right(lanes_, from), {advance(packed, part * vector_bytes_)});
        }
      });
    });
  }

  /// Fetches one panel's part of each row of a step.
  void prefetch_rows(Value* first) {
    Value* row_step = builder_.CreateExactSDiv(right_step_, integer(tiling_.step_elements));
    for (Value* row : rows_of(first, row_step, tiling_.step_elements)) {
      for (int at = 0; at < shape_.width * right_vector_step(); at += cache_line) {
        prefetch(advance(row, at));
      }
    }
  }

  /// Columns past the edge repeat the last one, and the last step of K overlaps the one before.
  void write_transpose() {
    Value* length = integer_at(offsetof(Arguments, length));
    Value* column_count = integer_at(offsetof(Arguments, columns));
    Value* result = pointer_at(offsetof(Arguments, result));
    Value* packed_step = integer_at(offsetof(Arguments, packed_panel_step));
    Value* last_column = builder_.CreateSub(column_count, integer(1));
    Value* last_k = builder_.CreateSub(length, integer(quad_));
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
        repeat(steps_in(length, quad_), [&](Value* step) {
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

  /// Words of the right operand. Halves are widened, unless a word holds two.
  Value* read_right(int count, Place place) {
    auto* wide = llvm::FixedVectorType::get(element_, count);
    if (interleaves_) {
      return builder_.CreateBitCast(read_interleaved(count, place), wide);
    }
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

  Value* read_interleaved(int count, Place place) {
    const int bits = 8 * tiling_.right_bytes;
    auto* narrow = llvm::FixedVectorType::get(builder_.getIntNTy(bits), count);
    llvm::Type* wide = narrow->getWithNewType(builder_.getInt32Ty());
    Value* row_step = builder_.CreateExactSDiv(right_step_, integer(tiling_.step_elements));
    Value* words = llvm::Constant::getNullValue(wide);
    for (int shift = 0; Value* row : rows_of(place.address, row_step, tiling_.step_elements)) {
      Value* elements = builder_.CreateZExt(load(narrow, {row, place.mask}), wide);
      words = builder_.CreateOr(words, builder_.CreateShl(elements, shift));
      shift += bits;
    }
    return words;
  }

  /// The one way out for sums, while they are still in registers.
  void write_results(const Values& sums, const std::vector<Place>& places) {
    const Values totals =
        when(integer_at(offsetof(Arguments, accumulate)), sums, [&](Values& partial) {
          for (std::size_t i = 0; i < sums.size(); ++i) {
            partial[i] = add(sums[i], load(sums[i]->getType(), places[i]));
          }
        });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      store(totals[i], places[i]);
    }
  }

  Values row_pointers(int offset) {
    Values rows;
    for (int row = 0; row < shape_.rows; ++row) {
      rows.push_back(pointer_at(offset + (first_row_ + row) * static_cast<int>(sizeof(void*))));
    }
    return rows;
  }

  Value* mask_of_last_vector() {
    if (!shape_.ragged) {
      return nullptr;
    }
    return first_lanes(
        builder_.CreateURem(integer_at(offsetof(Arguments, columns)), integer(lanes_)));
  }
  Value* mask_of(int part, Value* last_mask) const {
    return part == shape_.width - 1 ? last_mask : nullptr;
  }

  /// The rows of a source that is being packed are too far apart for the processor to follow.
  static constexpr int steps_prefetched_ahead = 8;

  Tiling tiling_;
  DotProduct dot_;
  /// Its rows are those of the part of a tile that is being written, which starts at this row.
  MicrokernelShape shape_;
  int first_row_ = 0;
  /// The bytes of one step of one column, as this kernel reads them.
  int right_bytes_;
  /// Whether the elements of a step come from several rows of the right operand.
  bool interleaves_;
  Value* right_;
  Value* right_panel_step_;
  Value* right_step_;
  Value* panels_;
};

}  // namespace

MicrokernelSource source_of(const runtime::MatmulMicrokernel& microkernel, const ir::Target& target,
                            const Machine& machine) {
  const Tiling tiling(microkernel.left, microkernel.right, target);
  const DotProduct dot(microkernel.left, target, machine);
  const MicrokernelShape shape = microkernel.shape;
  // Halves that have been packed for fused multiply-adds are f32, so those kernels are shared.
  const bool is_widened = shape.kind == Kind::outer && tiling.widens();
  const std::string key =
      fmt::format("matmul {} {} {} {} {} {}", name_of(tiling.left_dtype),
                  name_of(is_widened ? DType::f32 : tiling.right_dtype), dot.name(), tiling.lanes,
                  tiling.panel_columns, shape.number());
  const auto write = [=](Module& module) {
    if (shape.kind == Kind::winograd_input) {
      write_winograd_input(module, tiling);
    } else if (shape.kind == Kind::winograd_output) {
      write_winograd_output(module, tiling);
    } else if (shape.kind == Kind::split_pairs || shape.kind == Kind::split_fours) {
      write_byte_split(module, shape);
    } else if (shape.kind == Kind::excess) {
      write_excess_rows(module, shape, tiling, dot);
    } else if (shape.kind >= Kind::signed_byte_dots) {
      write_quantized_dots(module, shape, tiling.lanes);
    } else {
      MatmulWriter(module, tiling, dot, shape).write();
    }
  };
  return {key, write};
}

}  // namespace frit::codegen::cpu
