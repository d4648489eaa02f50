#include "codegen/cpu/microkernels/attention_kernels.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/cpu/microkernels/microkernel_writer.h"
#include "codegen/math/polynomials.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using runtime::KeyDots;
using runtime::ProductTiles;
using runtime::RowCopy;
using runtime::ScoreBlock;
using runtime::Transposition;
using Shape = runtime::AttentionKernelShape;

constexpr double excluded = -std::numeric_limits<double>::infinity();

/// Writes the microkernels that multiply and move. See runtime/cpu/attention/kernels.h.
class TileWriter : MicrokernelWriter {
 public:
  TileWriter(const Module& module, int element_bytes, int lanes, Shape shape)
      : MicrokernelWriter(module, element_bytes, lanes), shape_(shape) {}

  void write() {
    switch (shape_.kind) {
      case Shape::Kind::products:
        write_products();
        break;
      case Shape::Kind::dots:
        write_dots();
        break;
      case Shape::Kind::gather:
        write_gather();
        break;
      case Shape::Kind::scatter:
        write_scatter();
        break;
      default:
        write_copy();
    }
    builder_.CreateRetVoid();
  }

 private:
  void write_products() {
    Value* left = pointer_at(offsetof(ProductTiles, left));
    const auto step_at = [&](Shape::Flag adjacent, int offset) {
      return shape_.is(adjacent) ? integer(element_bytes_) : integer_at(offset);
    };
    Value* row_step = step_at(Shape::adjacent_rows, offsetof(ProductTiles, left_row_step));
    Value* depth_step = step_at(Shape::adjacent_depth, offsetof(ProductTiles, left_depth_step));
    Value* depth = integer_at(offsetof(ProductTiles, depth));
    Value* right = pointer_at(offsetof(ProductTiles, right));
    Value* right_step = integer_at(offsetof(ProductTiles, right_step));
    repeat(integer_at(offsetof(ProductTiles, tiles)), [&](Value* tile) {
      Value* first_row = builder_.CreateMul(tile, integer(shape_.rows));
      const Values left_rows = rows_of(advance(left, first_row, row_step), row_step, shape_.rows);
      const auto add_step = [&](Value* k, Values& partial) {
        Value* right_row = advance(right, k, right_step);
        Values rights;
        for (int part = 0; part < shape_.width; ++part) {
          rights.push_back(load(vector_, {advance(right_row, part * vector_bytes_)}));
        }
        add_products(partial, rights,
                     [&](int row) { return broadcast(advance(left_rows[row], k, depth_step)); });
      };
      Values sums(left_rows.size() * shape_.width, zero_);
      Value* done = integer(0);
      if (shape_.is(Shape::adjacent_depth) && !shape_.is(Shape::single)) {
        // Unrolled, the steps share the arithmetic of the rows' addresses.
        constexpr int unrolled = 4;
        Value* groups = builder_.CreateUDiv(depth, integer(unrolled));
        sums = iterate_any(groups, sums, [&](Value* group, Values& partial) {
          Value* first = builder_.CreateMul(group, integer(unrolled));
          for (int step = 0; step < unrolled; ++step) {
            add_step(builder_.CreateAdd(first, integer(step)), partial);
          }
        });
        done = builder_.CreateMul(groups, integer(unrolled));
      }
      sums = iterate_any(builder_.CreateSub(depth, done), sums, [&](Value* k, Values& partial) {
        add_step(builder_.CreateAdd(done, k), partial);
      });
      store_tile(sums, first_row);
    });
  }

  void store_tile(const Values& sums, Value* first_row) {
    Value* step = integer_at(offsetof(ProductTiles, result_step));
    Value* result = advance(pointer_at(offsetof(ProductTiles, result)), first_row, step);
    Values places;
    for (Value* row : rows_of(result, step, shape_.rows)) {
      for (int part = 0; part < shape_.width; ++part) {
        places.push_back(advance(row, part * vector_bytes_));
      }
    }
    Value* kept = pointer_at(offsetof(ProductTiles, kept));
    const Values totals = when(kept, sums, [&](Values& partial) {
      for (int i = 0; i < std::ssize(sums); ++i) {
        const int part = shape_.is(Shape::single) ? 0 : i % shape_.width;
        Value* factor = load(vector_, {advance(kept, part * vector_bytes_)});
        partial[i] = fma(load(vector_, {places[i]}), factor, sums[i]);
      }
    });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      store(totals[i], {places[i]});
    }
  }

  /// Keys past the end repeat the last one.
  void write_dots() {
    Value* query = pointer_at(offsetof(KeyDots, query));
    Value* keys = pointer_at(offsetof(KeyDots, keys));
    Value* key_step = integer_at(offsetof(KeyDots, key_step));
    Value* count = integer_at(offsetof(KeyDots, count));
    Value* width = integer_at(offsetof(KeyDots, width));
    Value* scores = pointer_at(offsetof(KeyDots, scores));
    Value* last = builder_.CreateSub(count, integer(1));
    repeat(steps_in(count, quad_), [&](Value* group) {
      Value* first = builder_.CreateMul(group, integer(quad_));
      Values rows;
      for (int key = 0; key < quad_; ++key) {
        Value* number = lesser(builder_.CreateAdd(first, integer(key)), last);
        rows.push_back(advance(keys, number, key_step));
      }
      const Values sums = iterate_any(width, Values(quad_, zero_), [&](Value* k, Values& partial) {
        const auto read = [&](Value* row) {
          return load(vector_, {advance(row, k, integer(vector_bytes_))});
        };
        add_products(partial, {read(query)}, [&](int key) { return read(rows[key]); });
      });
      store(sum_each(sums), {advance(scores, group, integer(quad_bytes))});
    });
  }

  /// Runs `body(column)` for each `span` columns. The last span overlaps the one before.
  void for_columns(int span, llvm::function_ref<void(Value*)> body) {
    Value* columns = integer_at(offsetof(Transposition, columns));
    Value* last = builder_.CreateSub(columns, integer(span));
    repeat(steps_in(columns, span),
           [&](Value* index) { body(lesser(builder_.CreateMul(index, integer(span)), last)); });
  }

  /// The `count` rows of the group with this number.
  Values row_group(Value* group, int count) {
    constexpr int pointer_bytes = sizeof(void*);
    Value* offset = integer_at(offsetof(Transposition, offset));
    Value* list = advance(pointer_at(offsetof(Transposition, rows)), group,
                          integer(std::int64_t{count} * pointer_bytes));
    Values rows;
    for (int row = 0; row < count; ++row) {
      Value* start = load(builder_.getPtrTy(), {advance(list, row * pointer_bytes)});
      rows.push_back(advance(start, offset));
    }
    return rows;
  }

  Value* read_quad(Value* row, Value* column) {
    auto* reals = llvm::FixedVectorType::get(element_, quad_);
    if (!shape_.is(Shape::boolean)) {
      return load(reals, {advance(row, column, integer(element_bytes_))});
    }
    // The bytes are only widened here, and are tested once they are in whole vectors.
    Value* bytes = load(reals->getWithNewType(builder_.getInt8Ty()), {advance(row, column)});
    return builder_.CreateZExt(bytes, llvm::VectorType::getInteger(reals));
  }

  void write_gather() {
    Value* packed = pointer_at(offsetof(Transposition, packed));
    Value* step = integer_at(offsetof(Transposition, step));
    repeat(integer_at(offsetof(Transposition, vectors)), [&](Value* part) {
      const Values rows = row_group(part, lanes_);
      Value* first_line = advance(packed, part, integer(vector_bytes_));
      for_columns(quad_, [&](Value* column) {
        const Values lines = transposed([&](int lane) { return read_quad(rows[lane], column); });
        const Values places = rows_of(advance(first_line, column, step), step, quad_);
        for (int line = 0; line < quad_; ++line) {
          Value* values = lines[line];
          if (shape_.is(Shape::boolean)) {
            values = builder_.CreateSelect(builder_.CreateIsNull(values),
                                           llvm::ConstantFP::get(vector_, excluded), zero_);
          }
          store(values, {places[line]});
        }
      });
    });
  }

  void write_scatter() {
    Value* packed = pointer_at(offsetof(Transposition, packed));
    Value* step = integer_at(offsetof(Transposition, step));
    Value* factors = pointer_at(offsetof(Transposition, factors));
    Value* vectors = integer_at(offsetof(Transposition, vectors));
    auto* quad_type = llvm::FixedVectorType::get(element_, quad_);
    repeat(builder_.CreateMul(vectors, integer(lanes_ / quad_)), [&](Value* group) {
      const Values rows = row_group(group, quad_);
      Value* offset = builder_.CreateMul(group, integer(quad_bytes));
      Values scales = rows_of(advance(factors, offset), integer(element_bytes_), quad_);
      std::ranges::transform(scales, scales.begin(), [&](Value* at) { return broadcast(at); });
      for_columns(lanes_, [&](Value* column) {
        const Values lines = rows_of(advance(advance(packed, offset), column, step), step, lanes_);
        const Values parts = transposed([&](int lane) { return load(quad_type, {lines[lane]}); });
        for (int row = 0; row < quad_; ++row) {
          store(builder_.CreateFMul(parts[row], scales[row]),
                {advance(rows[row], column, integer(element_bytes_))});
        }
      });
    });
  }

  /// x - x has no bit set unless x is NaN or infinite.
  void write_copy() {
    Value* source = pointer_at(offsetof(RowCopy, source));
    Value* source_step = integer_at(offsetof(RowCopy, source_step));
    Value* target = pointer_at(offsetof(RowCopy, target));
    Value* target_step = integer_at(offsetof(RowCopy, target_step));
    Value* columns = integer_at(offsetof(RowCopy, columns));
    Value* whole_vectors = builder_.CreateUDiv(columns, integer(lanes_));
    Value* tail_mask = first_lanes(builder_.CreateURem(columns, integer(lanes_)));
    auto* bits = llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(vector_));
    const auto copy_row = [&](Value* row, Values& seen) {
      Value* from = advance(source, row, source_step);
      Value* to = advance(target, row, target_step);
      const auto copy = [&](Value* part, Values& so_far, Value* mask) {
        Value* offset = builder_.CreateMul(part, integer(vector_bytes_));
        Value* x = load(vector_, {advance(from, offset), mask});
        store(x, {advance(to, offset)});
        Value* difference = builder_.CreateBitCast(builder_.CreateFSub(x, x), bits);
        so_far[0] = builder_.CreateOr(so_far[0], difference);
      };
      seen = iterate_any(whole_vectors, seen,
                         [&](Value* part, Values& so_far) { copy(part, so_far, nullptr); });
      if (shape_.is(Shape::ragged)) {
        copy(whole_vectors, seen, tail_mask);
      }
    };
    const Values seen = iterate_any(integer_at(offsetof(RowCopy, rows)),
                                    {llvm::Constant::getNullValue(bits)}, copy_row);
    Value* is_finite = builder_.CreateIsNull(builder_.CreateOrReduce(seen[0]));
    Value* arguments = builder_.GetInsertBlock()->getParent()->getArg(0);
    store(builder_.CreateZExt(is_finite, builder_.getInt64Ty()),
          {advance(arguments, offsetof(RowCopy, is_finite))});
  }

  Shape shape_;
};

/// Writes the microkernels that take a ScoreBlock.
class ScoreWriter : MicrokernelWriter {
 public:
  ScoreWriter(const Module& module, int element_bytes, int lanes, Shape shape)
      : MicrokernelWriter(module, element_bytes, lanes),
        shape_(shape),
        scores_(pointer_at(offsetof(ScoreBlock, scores))),
        step_(integer_at(offsetof(ScoreBlock, step))),
        count_(integer_at(offsetof(ScoreBlock, count))),
        scale_(real_at(offsetof(ScoreBlock, scale))) {}

  void write() {
    shape_.kind == Shape::Kind::softmax ? write_softmax() : write_gradients();
    builder_.CreateRetVoid();
  }

 private:
  /// The vectors whose exponentials are interleaved, to hide the latency of each step.
  static constexpr int interleaved = 4;

  void write_softmax() {
    Value* peaks_address = pointer_at(offsetof(ScoreBlock, peaks));
    Value* totals_address = pointer_at(offsetof(ScoreBlock, totals));
    const Values old_peaks = read_line(peaks_address);
    Values peaks = mask_scores(old_peaks);
    if (shape_.is(Shape::single)) {
      peaks[0] = builder_.CreateVectorSplat(lanes_, builder_.CreateFPMaxReduce(peaks[0]));
    }
    write_line(peaks, peaks_address);
    // While all of a query's scores are -inf, its weights are 0.
    const Values shifts = map(peaks, [&](Value* peak, int /*i*/) {
      return builder_.CreateSelect(builder_.CreateFCmpOEQ(peak, real(excluded)), zero_, peak);
    });
    const Values kept = exponentials(old_peaks, shifts);
    write_line(kept, pointer_at(offsetof(ScoreBlock, kept)));

    const Values sums =
        for_rows(Values(shape_.width, zero_), [&](const Values& offsets, Values& sum) {
          const Values weights = exponentials(read(scores_, offsets), shifts);
          write(weights, scores_, offsets);
          for (std::size_t i = 0; i < weights.size(); ++i) {
            sum[i % sum.size()] = builder_.CreateFAdd(sum[i % sum.size()], weights[i]);
          }
        });
    const Values totals = map(read_line(totals_address),
                              [&](Value* total, int i) { return fma(total, kept[i], sums[i]); });
    write_line(totals, totals_address);
  }

  void write_gradients() {
    mask_scores({});
    Value* gradients = pointer_at(offsetof(ScoreBlock, gradients));
    const Values log_totals = read_line(pointer_at(offsetof(ScoreBlock, log_totals)));
    const Values centres = read_line(pointer_at(offsetof(ScoreBlock, centres)));
    for_rows({}, [&](const Values& offsets, Values& /*carried*/) {
      const Values weights = exponentials(read(scores_, offsets), log_totals);
      write(weights, scores_, offsets);
      const Values results = map(read(gradients, offsets), [&](Value* gradient, int i) {
        Value* centred = builder_.CreateFSub(gradient, centres[i % shape_.width]);
        return builder_.CreateFMul(builder_.CreateFMul(weights[i], centred), scale_);
      });
      write(results, gradients, offsets);
    });
  }

  /// Turns dot products into scores, and raises the peaks, if given, to the greatest that are not
  /// NaN. A NaN spoils its query later, through its weight.
  Values mask_scores(Values peaks) {
    Value* bias = pointer_at(offsetof(ScoreBlock, bias));
    Value* gate = pointer_at(offsetof(ScoreBlock, gate));
    Value* fill = real_at(offsetof(ScoreBlock, fill));
    Value* unlimited = integer_at(offsetof(ScoreBlock, unlimited));
    const auto mask_row = [&](Value* row, Values& greatest, const Values& limits) {
      const Values offsets = offsets_of(row, 1);
      const Values scores = map(read(scores_, offsets), [&](Value* dot, int i) {
        Value* score = builder_.CreateFMul(dot, scale_);
        if (shape_.is(Shape::has_bias)) {
          score = builder_.CreateFAdd(score, load(vector_, {advance(bias, offsets[i])}));
        }
        if (shape_.is(Shape::has_gate)) {
          Value* is_open =
              builder_.CreateFCmpOEQ(load(vector_, {advance(gate, offsets[i])}), zero_);
          score = builder_.CreateSelect(is_open, score, fill);
        }
        if (!limits.empty()) {
          Value* number = builder_.CreateVectorSplat(lanes_, builder_.CreateSIToFP(row, element_));
          score = builder_.CreateSelect(builder_.CreateFCmpOLE(number, limits[i]), score,
                                        real(excluded));
        }
        return score;
      });
      write(scores, scores_, offsets);
      greatest = map(greatest, [&](Value* peak, int i) { return greater(scores[i], peak); });
    };
    peaks = iterate_any(unlimited, peaks,
                        [&](Value* row, Values& greatest) { mask_row(row, greatest, {}); });
    Value* limits = pointer_at(offsetof(ScoreBlock, limits));
    return iterate_any(builder_.CreateSub(count_, unlimited), peaks,
                       [&](Value* row, Values& greatest) {
                         mask_row(builder_.CreateAdd(unlimited, row), greatest, read_line(limits));
                       });
  }

  /// exp(x - shift), as 2^n * 2^fraction. Results that would be subnormal are 0.
  Values exponentials(const Values& xs, const Values& shifts) {
    const int fraction_bits = element_bytes_ == 4 ? 23 : 52;
    const int exponent_bias = element_bytes_ == 4 ? 127 : 1023;
    Value* log2e = real(std::numbers::log2e);
    // Adding this rounds to an integer, and leaves a biased exponent in the lowest bits.
    Value* rounder = real(std::ldexp(1.5, fraction_bits) + exponent_bias);
    Values powers = map(xs, [&](Value* x, int i) {
      Value* power = builder_.CreateFSub(x, shifts[i % shape_.width]);
      return greater(real(-exponent_bias * std::numbers::ln2), power);
    });
    if (shape_.kind == Shape::Kind::gradients) {
      // The shifts are the caller's, and need not be above the scores.
      Value* limit = real((exponent_bias + 1) * std::numbers::ln2);
      powers = map(powers, [&](Value* power, int /*i*/) {
        return builder_.CreateSelect(builder_.CreateFCmpOLT(limit, power), limit, power);
      });
    }
    const Values rounded =
        map(powers, [&](Value* power, int /*i*/) { return fma(power, log2e, rounder); });
    const Values fractions = map(powers, [&](Value* power, int i) {
      return fma(power, log2e, builder_.CreateFSub(rounder, rounded[i]));
    });
    std::vector<double> coefficients = exp2_coefficients();
    Values sums(xs.size(), real(coefficients.back()));
    for (coefficients.pop_back(); !coefficients.empty(); coefficients.pop_back()) {
      sums = map(sums, [&](Value* sum, int i) {
        return fma(sum, fractions[i], real(coefficients.back()));
      });
    }
    auto* bits = llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(vector_));
    return map(sums, [&](Value* sum, int i) {
      Value* scale = builder_.CreateShl(builder_.CreateBitCast(rounded[i], bits), fraction_bits);
      return builder_.CreateFMul(sum, builder_.CreateBitCast(scale, vector_));
    });
  }

  /// Of 2^x for |x| <= 1/2, from the constant term up. For f64, Taylor's reach 4e-18.
  [[nodiscard]] std::vector<double> exp2_coefficients() const {
    constexpr int taylor_degree = 13;
    std::vector<double> coefficients{1};
    if (element_bytes_ == 4) {
      std::ranges::copy(polynomials::f32::exp2, std::back_inserter(coefficients));
      return coefficients;
    }
    for (int degree = 1; degree <= taylor_degree; ++degree) {
      coefficients.push_back(coefficients.back() * std::numbers::ln2 / degree);
    }
    return coefficients;
  }

  /// Runs `body(offsets, carried)` over the block, on a few rows' vectors at a time.
  Values for_rows(Values carried, llvm::function_ref<void(const Values&, Values&)> body) {
    const int rows = std::max(interleaved / shape_.width, 1);
    Value* groups = builder_.CreateUDiv(count_, integer(rows));
    carried = iterate_any(groups, carried, [&](Value* group, Values& values) {
      body(offsets_of(builder_.CreateMul(group, integer(rows)), rows), values);
    });
    if (rows == 1) {
      return carried;
    }
    Value* done = builder_.CreateMul(groups, integer(rows));
    return iterate_any(builder_.CreateSub(count_, done), carried, [&](Value* row, Values& values) {
      body(offsets_of(builder_.CreateAdd(done, row), 1), values);
    });
  }

  Values offsets_of(Value* first_row, int rows) {
    Values offsets;
    for (int row = 0; row < rows; ++row) {
      Value* start = builder_.CreateMul(builder_.CreateAdd(first_row, integer(row)), step_);
      for (std::int64_t part = 0; part < shape_.width; ++part) {
        offsets.push_back(builder_.CreateAdd(start, integer(part * vector_bytes_)));
      }
    }
    return offsets;
  }

  static Values map(Values values, llvm::function_ref<Value*(Value*, int)> convert) {
    for (int i = 0; i < std::ssize(values); ++i) {
      values[i] = convert(values[i], i);
    }
    return values;
  }

  Values read(Value* base, const Values& offsets) {
    return map(offsets, [&](Value* at, int /*i*/) { return load(vector_, {advance(base, at)}); });
  }
  void write(const Values& values, Value* base, const Values& offsets) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      store(values[i], {advance(base, offsets[i])});
    }
  }
  Values read_line(Value* line) { return read(line, offsets_of(integer(0), 1)); }
  void write_line(const Values& values, Value* line) {
    write(values, line, offsets_of(integer(0), 1));
  }

  /// The second, if either is NaN.
  Value* greater(Value* first, Value* second) {
    return builder_.CreateSelect(builder_.CreateFCmpOGT(first, second), first, second);
  }
  Value* real(double value) { return llvm::ConstantFP::get(vector_, value); }
  Value* real_at(int offset) {
    Value* wide = builder_.CreateBitCast(integer_at(offset), builder_.getDoubleTy());
    return builder_.CreateVectorSplat(lanes_, builder_.CreateFPCast(wide, element_));
  }

  Shape shape_;
  Value* scores_;
  Value* step_;
  Value* count_;
  Value* scale_;
};

runtime::AttentionKernels::Table::Code generate(int element_bytes, int lanes, Shape shape) {
  const std::string key = fmt::format("attention {} {}: {}", element_bytes, lanes, shape.number());
  const auto library = library_for(key, [&](Module& module) {
    if (shape.kind == Shape::Kind::softmax || shape.kind == Shape::Kind::gradients) {
      ScoreWriter(module, element_bytes, lanes, shape).write();
    } else {
      TileWriter(module, element_bytes, lanes, shape).write();
    }
  });
  return {library->find<void (*)(void*)>(MicrokernelWriter::kernel_name), library};
}

}  // namespace

runtime::AttentionKernels make_attention_kernels(DType dtype, ir::Target target) {
  ensure(dtype == DType::f32 || dtype == DType::f64, "attention is in f32 or f64");
  const int bytes = dtype == DType::f32 ? 4 : 8;
  const int lanes = target.vector_bytes / bytes;
  return {bytes, target, runtime::AttentionKernels::Table([=](Shape shape) {
            return generate(bytes, lanes, shape);
          })};
}

const runtime::AttentionKernels& attention_kernels(DType dtype) {
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static const auto* const singles = new auto(make_attention_kernels(DType::f32, host_target()));
  static const auto* const doubles = new auto(make_attention_kernels(DType::f64, host_target()));
  return dtype == DType::f32 ? *singles : *doubles;
}

}  // namespace frit::codegen::cpu
