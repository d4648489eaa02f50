#include "codegen/cpu/microkernels/bounded_kernels.h"

#include "codegen/cpu/microkernels/microkernel_writer.h"

namespace frit::codegen::cpu {
namespace {

using runtime::ByteSplit;
using runtime::Excess;
using runtime::ExcessLine;
using runtime::ExcessRows;
using runtime::MicrokernelShape;

class BoundedWriter : MicrokernelWriter {
 public:
  BoundedWriter(const Module& module, int lanes)
      : MicrokernelWriter(module, 4, lanes, /*is_integer=*/true) {}

  /// The running sums of a group's bytes saturate at 255, and their differences are its bounded
  /// bytes. So each byte keeps what those before it have left of the limit.
  void write_split(bool has_fours) {
    auto* line = llvm::FixedVectorType::get(builder_.getInt8Ty(), ExcessLine::bytes);
    Value* floor = builder_.CreateVectorSplat(
        ExcessLine::bytes,
        builder_.CreateTrunc(integer_at(offsetof(ByteSplit, floor)), builder_.getInt8Ty()));
    Value* source = pointer_at(offsetof(ByteSplit, source));
    Value* result = pointer_at(offsetof(ByteSplit, bounded));
    Value* lines = pointer_at(offsetof(ByteSplit, lines));
    repeat(integer_at(offsetof(ByteSplit, count)), [&](Value* index) {
      Value* offset = builder_.CreateMul(index, integer(ExcessLine::bytes));
      Value* given = load(line, {advance(source, offset)});
      Value* above = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, given, floor);
      Value* sums = saturated_sum(above, shifted(above, 2, 1));
      // The sum of the same pair in the word before, in the first byte of each pair that has one.
      Value* carried = llvm::Constant::getNullValue(line);
      if (has_fours) {
        carried = shifted(shifted(sums, 2, -1), 8, 4);
        sums = saturated_sum(sums, builder_.CreateOr(carried, shifted(carried, 2, 1)));
      }
      Value* bounded = builder_.CreateSub(sums, builder_.CreateOr(shifted(sums, 2, 1), carried));
      store(bounded, {advance(result, offset)});
      Value* differs = builder_.CreateICmpNE(builder_.CreateAdd(bounded, floor), given);
      Value* mask = builder_.CreateBitCast(differs, builder_.getInt64Ty());
      Value* record = advance(lines, index, integer(sizeof(ExcessLine)));
      store(mask, {advance(record, int{offsetof(ExcessLine, mask)})});
      store(bits_in(mask), {advance(record, offsetof(ExcessLine, rank))});
    });
    builder_.CreateRetVoid();
  }

  void write_excess(MicrokernelShape shape, int panel_bytes, const DotProduct& dot) {
    Value* lines = pointer_at(offsetof(ExcessRows, lines));
    Value* first_start = integer_at(offsetof(ExcessRows, start));
    Value* row_step = integer_at(offsetof(ExcessRows, row_step));
    Value* run_bytes = integer_at(offsetof(ExcessRows, run_bytes));
    repeat(integer_at(offsetof(ExcessRows, rows)), [&](Value* row) {
      Value* start = builder_.CreateAdd(first_start, builder_.CreateMul(row, row_step));
      Value* first = rank_of(lines, start);
      Value* count =
          builder_.CreateSub(rank_of(lines, builder_.CreateAdd(start, run_bytes)), first);
      when(count, {}, [&](Values& /*none*/) {
        Value* excess =
            advance(pointer_at(offsetof(ExcessRows, excess)), first, integer(sizeof(Excess)));
        const std::vector<Place> places = places_of_sums(shape, row);
        Values sums;
        for (const Place place : places) {
          sums.push_back(load(vector_, place));
        }
        Value* right = pointer_at(offsetof(ExcessRows, right));
        Value* panel_step = integer_at(offsetof(ExcessRows, right_panel_step));
        Value* first_step = builder_.CreateTrunc(builder_.CreateLShr(start, 2), element_);
        sums = iterate(count, sums, [&](Value* index, Values& partial) {
          Value* own = advance(excess, index, integer(sizeof(Excess)));
          Value* step = builder_.CreateSub(
              load(element_, {advance(own, int{offsetof(Excess, step)})}), first_step);
          Value* weights = advance(right, builder_.CreateZExt(step, builder_.getInt64Ty()),
                                   integer(panel_bytes));
          Value* selector = broadcast(advance(own, offsetof(Excess, selector)));
          Value* factors = broadcast(advance(own, offsetof(Excess, factors)));
          auto sum = partial.begin();
          for (Value* panel : rows_of(weights, panel_step, shape.panels)) {
            for (Value* words : rows_of(panel, integer(vector_bytes_), shape.width)) {
              Value* selected = dot.byte_pairs(builder_, selector, load(vector_, {words}));
              *sum = dot.add_pairs(builder_, *sum, selected, factors);
              ++sum;
            }
          }
        });
        for (std::size_t i = 0; i < sums.size(); ++i) {
          store(sums[i], places[i]);
        }
      });
    });
    builder_.CreateRetVoid();
  }

 private:
  /// How many bytes before this one have an excess.
  Value* rank_of(Value* lines, Value* byte) {
    Value* line = advance(lines, builder_.CreateUDiv(byte, integer(ExcessLine::bytes)),
                          integer(sizeof(ExcessLine)));
    const auto field = [&](int offset) {
      return load(builder_.getInt64Ty(), {advance(line, offset)});
    };
    Value* later =
        builder_.CreateShl(integer(-1), builder_.CreateURem(byte, integer(ExcessLine::bytes)));
    Value* before =
        bits_in(builder_.CreateAnd(field(offsetof(ExcessLine, mask)), builder_.CreateNot(later)));
    return builder_.CreateAdd(before, field(offsetof(ExcessLine, rank)));
  }

  std::vector<Place> places_of_sums(MicrokernelShape shape, Value* row) {
    Value* sums = advance(pointer_at(offsetof(ExcessRows, sums)), row,
                          integer_at(offsetof(ExcessRows, sum_step)));
    std::vector<Place> places;
    for (Value* address : rows_of(sums, integer(vector_bytes_), shape.panels * shape.width)) {
      places.push_back({address});
    }
    if (shape.ragged) {
      Value* columns = integer_at(offsetof(ExcessRows, columns));
      places.back().mask = first_lanes(builder_.CreateURem(columns, integer(lanes_)));
    }
    return places;
  }

  Value* bits_in(Value* mask) {
    return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, mask);
  }

  Value* saturated_sum(Value* a, Value* b) {
    return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::uadd_sat, a, b);
  }

  /// Moves the bytes so many places on within each `group` of them, and fills up with zeros.
  Value* shifted(Value* bytes, int group, int places) {
    Value* groups = builder_.CreateBitCast(
        bytes,
        llvm::FixedVectorType::get(builder_.getIntNTy(8 * group), ExcessLine::bytes / group));
    const int bits = 8 * std::abs(places);
    groups = places > 0 ? builder_.CreateShl(groups, bits) : builder_.CreateLShr(groups, bits);
    return builder_.CreateBitCast(groups, bytes->getType());
  }
};

}  // namespace

void write_byte_split(const Module& module, MicrokernelShape shape) {
  BoundedWriter(module, ExcessLine::bytes / 4)
      .write_split(shape.kind == MicrokernelShape::Kind::split_fours);
}

void write_excess_rows(const Module& module, MicrokernelShape shape, const runtime::Tiling& tiling,
                       const DotProduct& dot) {
  BoundedWriter(module, tiling.lanes).write_excess(shape, tiling.panel_bytes(), dot);
}

}  // namespace frit::codegen::cpu
