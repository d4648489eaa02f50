#include "codegen/cpu/microkernels/quantized_kernels.h"

#include <bit>
#include <span>

#include "codegen/cpu/microkernels/microkernel_writer.h"

namespace frit::codegen::cpu {
namespace {

using runtime::MicrokernelShape;
using Kind = MicrokernelShape::Kind;
using Tile = runtime::QuantizedTile;

/// Takes dot products of f32 rows with columns of codes, and scales the sum of each step. A sum
/// has one order, whatever the shape of the tile.
///
/// A code needs no shift and no conversion. It stays where it is in its lane, under an exponent
/// that gives its lowest bit the value 1. Subtracting the leading bit and the zero point is exact.
class QuantizedWriter : MicrokernelWriter {
 public:
  QuantizedWriter(const Module& module, MicrokernelShape shape, int lanes)
      : MicrokernelWriter(module, sizeof(float), lanes),
        shape_(shape),
        bits_(shape.kind == Kind::nibble_dots ? 4 : 8),
        codes_in_lane_(bits_ == 4 ? Tile::nibbles_in_lane(lanes) : 1),
        step_bytes_(Tile::step * bits_ / 8),
        integers_(vector_->getWithNewType(builder_.getInt32Ty())) {
    const auto in_each_lane = [&](int field) {
      return builder_.CreateVectorSplat(
          lanes_, builder_.CreateTrunc(integer_at(field), builder_.getInt32Ty()));
    };
    Value* zero_point = builder_.CreateSIToFP(in_each_lane(offsetof(Tile, zero)), vector_);
    Value* flipped_bits = in_each_lane(offsetof(Tile, flipped_bits));
    flips_ = llvm::ConstantInt::get(integers_, codes_in_lane_ == 1 ? exponent(0) : all_exponents);
    for (int code = 0; code < codes_in_lane_; ++code) {
      flips_ = builder_.CreateOr(flips_, builder_.CreateShl(flipped_bits, shift_of(code)));
      offsets_.push_back(
          on_stack(add(zero_point, llvm::ConstantFP::get(vector_, leading_bit(code)))));
    }
    flips_ = on_stack(flips_);
  }

  void write() {
    const Values left_rows = rows_at(offsetof(Tile, left), offsetof(Tile, left_step), shape_.rows);
    Value* code_step = integer_at(offsetof(Tile, code_step));
    Value* scale_step = integer_at(offsetof(Tile, scale_step));
    Value* steps_in_group = integer_at(offsetof(Tile, steps_in_group));
    Value* steps = builder_.CreateMul(integer_at(offsetof(Tile, groups)), steps_in_group);
    // Multiplying by this divides any step below 2^16 exactly.
    Value* reciprocal = builder_.CreateAdd(
        builder_.CreateUDiv(integer(std::int64_t{1} << 32), steps_in_group), integer(1));
    repeat(integer_at(offsetof(Tile, panels)), [&](Value* panel) {
      Value* first = builder_.CreateMul(panel, integer(shape_.width));
      const auto columns_at = [&](int field, Value* step) {
        return rows_of(advance(pointer_at(field), first, step), step, shape_.width);
      };
      const Values codes = columns_at(offsetof(Tile, codes), code_step);
      const Values scales = columns_at(offsetof(Tile, scales), scale_step);
      const Values zeros(left_rows.size() * codes.size(), zero_);
      const auto add_step = [&](Value* step, Values& sums) {
        keeps_load_order_ = true;
        Value* group = builder_.CreateLShr(builder_.CreateMul(step, reciprocal), 32);
        prefetch_ahead(codes.front(), code_step, step, step_bytes_);
        prefetch_ahead(scales.front(), scale_step, group, element_bytes_);
        // One row needs several columns in flight to hide the latency of its sums.
        const int together = shape_.rows == 1 ? shape_.width : 1;
        for (int start = 0; start < shape_.width; start += together) {
          const Values unscaled =
              sums_of_step(left_rows, std::span(codes).subspan(start, together), step);
          for (int own = 0; own < together; ++own) {
            Value* scale = broadcast(advance(scales[start + own], group, integer(element_bytes_)));
            for (int row = 0; row < shape_.rows; ++row) {
              Value*& sum = sums[(row * shape_.width) + start + own];
              sum = fma(unscaled[(row * together) + own], scale, sum);
            }
          }
        }
        keeps_load_order_ = false;
      };
      write_sums(iterate(steps, zeros, add_step), first);
    });
    builder_.CreateRetVoid();
  }

 private:
  Values rows_at(int first_field, int step_field, int count) {
    return rows_of(pointer_at(first_field), integer_at(step_field), count);
  }

  /// The columns of a panel follow each other, so this runs evenly ahead of all of them.
  void prefetch_ahead(Value* first_column, Value* column_step, Value* index, int bytes_each) {
    const int panel_bytes = shape_.width * bytes_each;
    Value* lead = builder_.CreateBinaryIntrinsic(
        llvm::Intrinsic::smax, builder_.CreateMul(column_step, integer(shape_.width)),
        integer(fewest_bytes_ahead));
    Value* ahead = advance(advance(first_column, lead), index, integer(panel_bytes));
    for (int line = 0; line < panel_bytes; line += cache_line) {
      prefetch(advance(ahead, line));
    }
  }

  /// Keeps a value in memory. In a register, it would push out a sum.
  Value* on_stack(Value* value) {
    Value* slot = builder_.CreateAlloca(value->getType());
    builder_.CreateStore(value, slot);
    return slot;
  }

  /// For each row, its products with one step of each column.
  Values sums_of_step(const Values& left_rows, std::span<Value* const> columns, Value* step) {
    Values sums(left_rows.size() * columns.size());
    for (int done = 0; done < Tile::step; done += codes_in_lane_ * lanes_) {
      Values words;
      for (Value* column : columns) {
        words.push_back(
            read(advance(advance(column, step, integer(step_bytes_)), done * bits_ / 8)));
      }
      for (int code = 0; code < codes_in_lane_; ++code) {
        const Values weights = values_of(words, code);
        for (auto sum = sums.begin(); Value* row : left_rows) {
          Value* start = advance(row, step, integer(Tile::step * sizeof(float)));
          Value* left = load(vector_, {advance(start, (done + code * lanes_) * element_bytes_)});
          for (Value* weight : weights) {
            *sum = *sum == nullptr ? builder_.CreateFMul(left, weight) : fma(left, weight, *sum);
            ++sum;
          }
        }
      }
    }
    return sums;
  }

  Value* read(Value* address) {
    llvm::Type* lane = builder_.getIntNTy(bits_ * codes_in_lane_);
    Value* narrow = load(vector_->getWithNewType(lane), {address});
    if (shape_.kind == Kind::signed_byte_dots) {
      return builder_.CreateSExt(narrow, integers_);
    }
    return builder_.CreateXor(builder_.CreateZExt(narrow, integers_), load(integers_, {flips_}));
  }

  Values values_of(Values words, int code) {
    if (shape_.kind == Kind::signed_byte_dots) {
      for (Value*& word : words) {
        word = builder_.CreateSIToFP(word, vector_);
      }
      return words;
    }
    Value* offset = load(vector_, {offsets_[code]});
    for (Value*& word : words) {
      if (codes_in_lane_ > 1) {
        word = builder_.CreateAnd(word, exponent(code) | (15U << shift_of(code)));
      }
      word = builder_.CreateFSub(builder_.CreateBitCast(word, vector_), offset);
    }
    return words;
  }

  [[nodiscard]] int shift_of(int code) const { return code * bits_; }
  [[nodiscard]] float leading_bit(int code) const {
    return static_cast<float>(1 << (fraction_bits - shift_of(code)));
  }
  [[nodiscard]] std::uint32_t exponent(int code) const {
    return std::bit_cast<std::uint32_t>(leading_bit(code));
  }

  void write_sums(const Values& sums, Value* first_column) {
    const Values rows = rows_at(offsetof(Tile, sums), offsetof(Tile, sum_step), shape_.rows);
    Value* checksums = pointer_at(offsetof(Tile, checksums));
    for (int row = 0; row < shape_.rows; ++row) {
      Values columns(quad_, zero_);
      std::copy_n(sums.begin() + (std::ptrdiff_t{row} * shape_.width), shape_.width,
                  columns.begin());
      Value* totals = sum_each(columns);
      store(slice(totals, 0, shape_.width),
            {advance(rows[row], first_column, integer(element_bytes_))});
      store(add(load(totals->getType(), {checksums}), totals), {checksums});
    }
  }

  static constexpr int fewest_bytes_ahead = 4096;
  static constexpr int fraction_bits = 23;
  static constexpr std::uint32_t all_exponents = 0xFFU << fraction_bits;

  MicrokernelShape shape_;
  int bits_;
  int codes_in_lane_;
  int step_bytes_;
  llvm::Type* integers_;
  /// On the stack. Flips the codes' bits, and sets those from which each mask takes an exponent.
  Value* flips_ = nullptr;
  /// On the stack. For each code of a lane, its leading bit plus the zero point.
  Values offsets_;
};

}  // namespace

void write_quantized_dots(const Module& module, MicrokernelShape shape, int lanes) {
  QuantizedWriter(module, shape, lanes).write();
}

}  // namespace frit::codegen::cpu
