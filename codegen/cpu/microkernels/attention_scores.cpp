#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/cpu/microkernels/attention_writer.h"
#include "codegen/math/polynomials.h"

namespace frit::codegen::cpu {
namespace {

using runtime::ScoreBlock;

constexpr double excluded = -std::numeric_limits<double>::infinity();

/// Writes the microkernels that take a ScoreBlock.
class ScoreWriter : AttentionWriter {
 public:
  ScoreWriter(const Module& module, const AttentionRequest& request)
      : AttentionWriter(module, request),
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

    // With pairs, the sums of the rounded weights follow those of the exact ones.
    const int width = shape_.width;
    const Values zeros(shape_.is(Shape::pairs) ? 2 * width : width, zero_);
    const Values sums = for_rows(zeros, [&](Value* first_row, int rows, Values& sum) {
      const Values offsets = offsets_of(first_row, rows);
      const Values weights = exponentials(read(scores_, offsets), shifts);
      for (int i = 0; i < std::ssize(weights); ++i) {
        sum[i % width] = builder_.CreateFAdd(sum[i % width], weights[i]);
      }
      if (!shape_.is(Shape::pairs)) {
        write(weights, scores_, offsets);
        return;
      }
      const Values pairs = write_pairs(with_rounding_bias(weights), scores_, first_row);
      Value* ones = reals_of(llvm::ConstantInt::get(integers(32), 0x3f803f80));
      for (int i = 0; i < std::ssize(pairs); ++i) {
        Values total{sum[width + (i % width)]};
        add_dots(total, {pairs[i]}, [&](int /*row*/) { return ones; });
        sum[width + (i % width)] = total[0];
      }
    });
    const auto update = [&](Value* address, int first) {
      const Values totals = map(read_line(address), [&](Value* total, int i) {
        return fma(total, kept[i], sums[first + i]);
      });
      write_line(totals, address);
    };
    update(totals_address, 0);
    if (shape_.is(Shape::pairs)) {
      update(pointer_at(offsetof(ScoreBlock, rounded_totals)), width);
    }
  }

  void write_gradients() {
    mask_scores({});
    Value* gradients = pointer_at(offsetof(ScoreBlock, gradients));
    Value* narrow_weights = pointer_at(offsetof(ScoreBlock, narrow_weights));
    Value* narrow_gradients = pointer_at(offsetof(ScoreBlock, narrow_gradients));
    Value* paired_gradients = pointer_at(offsetof(ScoreBlock, paired_gradients));
    const Values log_totals = read_line(pointer_at(offsetof(ScoreBlock, log_totals)));
    const Values centres = read_line(pointer_at(offsetof(ScoreBlock, centres)));
    for_rows({}, [&](Value* first_row, int rows, Values& /*carried*/) {
      const Values offsets = offsets_of(first_row, rows);
      const Values weights = exponentials(read(scores_, offsets), log_totals);
      const Values results = map(read(gradients, offsets), [&](Value* gradient, int i) {
        Value* centred = builder_.CreateFSub(gradient, centres[i % shape_.width]);
        return builder_.CreateFMul(builder_.CreateFMul(weights[i], centred), scale_);
      });
      if (!shape_.is(Shape::pairs)) {
        write(weights, scores_, offsets);
        write(results, gradients, offsets);
        return;
      }
      const Values biased = with_rounding_bias(results);
      write_upper_halves(with_rounding_bias(weights), narrow_weights, first_row);
      write_upper_halves(biased, narrow_gradients, first_row);
      write_pairs(biased, paired_gradients, first_row);
    });
  }

  /// Adds half a unit of bf16, so that the upper half of each f32 is its nearest bf16. Unlike an
  /// integer addition, this leaves NaN and infinity as they are.
  Values with_rounding_bias(const Values& values) {
    return map(values, [&](Value* x, int /*i*/) {
      Value* power_of_two = reals_of(builder_.CreateAnd(bits_of(x), 0xff800000));
      return fma(power_of_two, real(0x1p-8), x);
    });
  }

  /// Joins the upper halves of each two rows of vectors. A last odd row is paired with zeros.
  Values write_pairs(const Values& values, Value* base, Value* first_row) {
    const std::size_t width = shape_.width;
    Values pairs;
    for (std::size_t first = 0; first < values.size(); first += 2 * width) {
      for (std::size_t i = first; i < first + width; ++i) {
        Value* second = i + width < values.size() ? values[i + width] : zero_;
        pairs.push_back(
            reals_of(builder_.CreateOr(builder_.CreateLShr(bits_of(values[i]), 16),
                                       builder_.CreateAnd(bits_of(second), 0xffff0000))));
      }
    }
    const auto rows = static_cast<int>(pairs.size() / width);
    write(pairs, base, offsets_of(builder_.CreateLShr(first_row, 1), rows));
    return pairs;
  }

  void write_upper_halves(const Values& values, Value* base, Value* first_row) {
    for (int i = 0; i < std::ssize(values); ++i) {
      Value* row = advance(base, builder_.CreateAdd(first_row, integer(i / shape_.width)), step_);
      store(half_of(values[i], 1), {advance(row, i % shape_.width * lanes_ * half_bytes)});
    }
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
    return map(sums, [&](Value* sum, int i) {
      Value* scale = builder_.CreateShl(bits_of(rounded[i]), fraction_bits);
      return builder_.CreateFMul(sum, reals_of(scale));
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

  /// Runs `body(first_row, rows, carried)` over the block, a few rows at a time. With pairs, only
  /// the last call can have an odd number.
  Values for_rows(Values carried, llvm::function_ref<void(Value*, int, Values&)> body) {
    const int fewest = shape_.is(Shape::pairs) ? 2 : 1;
    Value* done = integer(0);
    for (int rows = std::max(interleaved / shape_.width, fewest); rows > 0;
         rows = rows > fewest ? fewest : rows - 1) {
      Value* groups = builder_.CreateUDiv(builder_.CreateSub(count_, done), integer(rows));
      const auto row_of = [&](Value* group) {
        return builder_.CreateAdd(done, builder_.CreateMul(group, integer(rows)));
      };
      carried = iterate_any(groups, carried, [&](Value* group, Values& values) {
        body(row_of(group), rows, values);
      });
      done = row_of(groups);
    }
    return carried;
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

  Value* scores_;
  Value* step_;
  Value* count_;
  Value* scale_;
};

}  // namespace

void write_attention_scores(const Module& module, const AttentionRequest& request) {
  ScoreWriter(module, request).write();
}

}  // namespace frit::codegen::cpu
