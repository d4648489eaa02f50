#include "codegen/cpu/microkernels/quantized_kernels.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/cpu/microkernels/microkernel_writer.h"

namespace frit::codegen::cpu {
namespace {

using runtime::MicrokernelShape;
using Tile = runtime::QuantizedTile;

/// Takes dot products of f32 rows with columns of codes. Each weight is rounded as the prologue
/// would round it, and each sum has one order, whatever the shape of the tile.
class QuantizedWriter : MicrokernelWriter {
 public:
  QuantizedWriter(const Module& module, MicrokernelShape shape, int lanes, bool has_table_lookup)
      : MicrokernelWriter(module, sizeof(float), lanes),
        shape_(shape),
        codes_in_byte_(shape.kind == MicrokernelShape::Kind::nibble_dots ? 2 : 1),
        integers_(vector_->getWithNewType(builder_.getInt32Ty())),
        flipped_bits_(in_each_lane(offsetof(Tile, flipped_bits))),
        zero_point_(in_each_lane(offsetof(Tile, zero))) {
    if (codes_in_byte_ == 2 && has_table_lookup) {
      table_ = centred(builder_.CreateStepVector(integers_));
    }
  }

  void write() {
    const Values left_rows = rows_at(offsetof(Tile, left), offsetof(Tile, left_step), shape_.rows);
    Value* code_step = integer_at(offsetof(Tile, code_step));
    Value* scale_step = integer_at(offsetof(Tile, scale_step));
    Value* steps = integer_at(offsetof(Tile, steps));
    Value* group_shift = integer_at(offsetof(Tile, group_shift));
    const int step_bytes = Tile::step / codes_in_byte_;
    repeat(integer_at(offsetof(Tile, panels)), [&](Value* panel) {
      Value* first = builder_.CreateMul(panel, integer(shape_.width));
      const auto columns_at = [&](int field, Value* step) {
        return rows_of(advance(pointer_at(field), first, step), step, shape_.width);
      };
      const Values codes = columns_at(offsetof(Tile, codes), code_step);
      const Values scales = columns_at(offsetof(Tile, scales), scale_step);
      Values sums(left_rows.size() * codes.size(), zero_);
      sums = iterate(steps, sums, [&](Value* step, Values& partial) {
        // The columns follow each other, so this runs evenly ahead of all of them.
        const int panel_bytes = shape_.width * step_bytes;
        Value* ahead = advance(advance(codes.front(), bytes_ahead), step, integer(panel_bytes));
        for (int line = 0; line < panel_bytes; line += cache_line) {
          prefetch(advance(ahead, line));
        }
        Value* group = builder_.CreateLShr(step, group_shift);
        for (int done = 0; done < Tile::step; done += codes_in_byte_ * lanes_) {
          const Values left = read_left(left_rows, step, done);
          for (int column = 0; column < shape_.width; ++column) {
            Value* bytes = advance(codes[column], step, integer(step_bytes));
            Value* scale = broadcast(advance(scales[column], group, integer(sizeof(float))));
            add_column(partial, column, left, unpack(advance(bytes, done / codes_in_byte_), scale));
          }
        }
      });
      write_sums(sums, first);
    });
    builder_.CreateRetVoid();
  }

 private:
  Values rows_at(int first_field, int step_field, int count) {
    return rows_of(pointer_at(first_field), integer_at(step_field), count);
  }

  Value* in_each_lane(int field) {
    return builder_.CreateVectorSplat(
        lanes_, builder_.CreateTrunc(integer_at(field), builder_.getInt32Ty()));
  }

  /// For each row, a vector for each code of a byte. Nibbles take the even and the odd elements.
  Values read_left(const Values& rows, Value* step, int done) {
    Values vectors;
    for (Value* row : rows) {
      Value* address =
          advance(advance(row, step, integer(Tile::step * sizeof(float))), done * element_bytes_);
      Value* elements =
          load(llvm::FixedVectorType::get(element_, codes_in_byte_ * lanes_), {address});
      for (int part = 0; part < codes_in_byte_; ++part) {
        vectors.push_back(builder_.CreateShuffleVector(
            elements, llvm::createStrideMask(part, codes_in_byte_, lanes_)));
      }
    }
    return vectors;
  }

  Value* centred(Value* codes) {
    Value* biased = builder_.CreateXor(codes, flipped_bits_);
    return builder_.CreateSIToFP(builder_.CreateSub(biased, zero_point_), vector_);
  }

  /// A vector of weights for each code of a byte.
  Values unpack(Value* address, Value* scale) {
    Value* bytes = load(vector_->getWithNewType(builder_.getInt8Ty()), {address});
    Value* words = builder_.CreateZExt(bytes, integers_);
    if (codes_in_byte_ == 1) {
      return {builder_.CreateFMul(centred(words), scale)};
    }
    Value* high = builder_.CreateLShr(words, 4);
    if (table_ == nullptr) {
      return {builder_.CreateFMul(centred(builder_.CreateAnd(words, 15)), scale),
              builder_.CreateFMul(centred(high), scale)};
    }
    // The lookup reads only the low four bits of each lane.
    Value* weights = builder_.CreateFMul(table_, scale);
    const auto look_up = [&](Value* codes) -> Value* {
      return builder_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_permvar_sf_512, {},
                                      {weights, codes});
    };
    return {look_up(words), look_up(high)};
  }

  void add_column(Values& sums, int column, const Values& left, const Values& weights) {
    for (int row = 0; row < shape_.rows; ++row) {
      Value*& sum = sums[(row * shape_.width) + column];
      for (int part = 0; part < codes_in_byte_; ++part) {
        sum = fma(left[(row * codes_in_byte_) + part], weights[part], sum);
      }
    }
  }

  void write_sums(const Values& sums, Value* first_column) {
    Values places = rows_at(offsetof(Tile, sums), offsetof(Tile, sum_step), shape_.rows);
    Values totals;
    for (int row = 0; row < shape_.rows; ++row) {
      Values group(quad_, zero_);
      std::copy_n(sums.begin() + std::ptrdiff_t{row} * shape_.width, shape_.width, group.begin());
      totals.push_back(slice(sum_each(group), 0, shape_.width));
      places[row] = advance(places[row], first_column, integer(sizeof(float)));
    }
    totals = when(integer_at(offsetof(Tile, accumulate)), totals, [&](Values& partial) {
      for (int row = 0; row < shape_.rows; ++row) {
        partial[row] = add(partial[row], load(partial[row]->getType(), {places[row]}));
      }
    });
    for (int row = 0; row < shape_.rows; ++row) {
      store(totals[row], {places[row]});
    }
  }

  static constexpr int bytes_ahead = 4096;

  MicrokernelShape shape_;
  int codes_in_byte_;
  llvm::Type* integers_;
  Value* flipped_bits_;
  Value* zero_point_;
  /// The value of each nibble before it is scaled. Null if they are converted one by one.
  Value* table_ = nullptr;
};

}  // namespace

void write_quantized_dots(const Module& module, MicrokernelShape shape, int lanes,
                          bool has_table_lookup) {
  QuantizedWriter(module, shape, lanes, has_table_lookup).write();
}

}  // namespace frit::codegen::cpu
