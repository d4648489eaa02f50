#include "codegen/cpu/microkernels/attention_kernels.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/cpu/emit/operations.h"
#include "codegen/cpu/microkernels/dot_products.h"
#include "codegen/cpu/microkernels/microkernel_writer.h"
#include "codegen/math/polynomials.h"
#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::codegen::cpu {
namespace {

using runtime::KeyDots;
using runtime::MatmulTiles;
using runtime::RowCopy;
using runtime::ScoreBlock;
using runtime::Transposition;
using Shape = runtime::AttentionKernelShape;

constexpr double excluded = -std::numeric_limits<double>::infinity();

/// All that a microkernel's code depends on. See runtime/cpu/attention/kernels.h.
struct Request {
  DType dtype;
  int vector_bytes;
  Shape shape;
  DotProduct dot;

  [[nodiscard]] int real_bytes() const { return static_cast<int>(size_of(ir::widened(dtype))); }
};

/// What all of attention's microkernels know of halves and pairs.
class AttentionWriter : protected MicrokernelWriter {
 public:
  AttentionWriter(const Module& module, const Request& request)
      : MicrokernelWriter(module, request.real_bytes(),
                          request.vector_bytes / request.real_bytes()),
        shape_(request.shape),
        dtype_(request.dtype),
        dot_(request.dot) {}

 protected:
  static constexpr int half_bytes = 2;

  llvm::Type* integers(int bits) { return vector_->getWithNewType(builder_.getIntNTy(bits)); }
  Value* bits_of(Value* reals) {
    return builder_.CreateBitCast(reals, integers(8 * element_bytes_));
  }
  Value* reals_of(Value* bits) { return builder_.CreateBitCast(bits, vector_); }

  Value* widened(Value* halves) { return emit_cast(builder_, halves, dtype_, DType::f32); }
  Value* narrowed(Value* reals) { return emit_cast(builder_, reals, DType::f32, dtype_); }
  /// The first or the second half in each word.
  Value* half_of(Value* words, int which) {
    return builder_.CreateTrunc(builder_.CreateLShr(bits_of(words), which == 0 ? 0 : 16),
                                integers(16));
  }

  /// As `add_products`, for words that may be pairs.
  void add_dots(Values& sums, const Values& held, llvm::function_ref<Value*(int)> next) {
    using enum DotProduct::Side;
    for (int pass = 0; pass < dot_.passes(); ++pass) {
      for (std::size_t first = 0; first < sums.size(); first += held.size()) {
        Value* words = next(static_cast<int>(first / held.size()));
        Value* factor = dot_.operand(builder_, words, left, pass);
        for (std::size_t j = 0; j < held.size(); ++j) {
          Value* other = dot_.operand(builder_, held[j], right, pass);
          sums[first + j] = dot_.add(builder_, sums[first + j], factor, other);
        }
      }
    }
  }

  Shape shape_;

 private:
  DType dtype_;
  DotProduct dot_;
};

/// Writes the microkernels that multiply and move.
class TileWriter : AttentionWriter {
 public:
  using AttentionWriter::AttentionWriter;

  void write() {
    switch (shape_.kind) {
      case Shape::Kind::matmul:
        write_matmul();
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
      case Shape::Kind::narrow:
        write_narrow();
        break;
      default:
        write_copy();
    }
    builder_.CreateRetVoid();
  }

 private:
  /// The bytes of one element of the caller's tensor, or of one pair.
  [[nodiscard]] int stored_bytes() const {
    return shape_.is(Shape::halves) ? half_bytes : element_bytes_;
  }

  /// The vector with this number in a row of the caller's tensor.
  Value* read_vector(Value* row, Value* number, Value* prefetch_offset = nullptr) {
    Value* address = advance(row, number, integer(std::int64_t{lanes_} * stored_bytes()));
    if (prefetch_offset != nullptr) {
      prefetch(advance(address, prefetch_offset), Cache::l2);
    }
    return shape_.is(Shape::halves) ? widened(load(integers(16), {address}))
                                    : load(vector_, {address});
  }

  void write_matmul() {
    Value* left = pointer_at(offsetof(MatmulTiles, left));
    const auto step_at = [&](Shape::Flag adjacent, int offset) {
      return shape_.is(adjacent) ? integer(element_bytes_) : integer_at(offset);
    };
    Value* row_step = step_at(Shape::adjacent_m, offsetof(MatmulTiles, left_m_step));
    Value* k_step = step_at(Shape::adjacent_k, offsetof(MatmulTiles, left_k_step));
    Value* steps = integer_at(offsetof(MatmulTiles, k));
    Value* right = pointer_at(offsetof(MatmulTiles, right));
    Value* right_step = integer_at(offsetof(MatmulTiles, right_step));
    Value* ahead =
        shape_.is(Shape::streams) ? integer_at(offsetof(MatmulTiles, prefetch_offset)) : nullptr;
    repeat(integer_at(offsetof(MatmulTiles, tiles)), [&](Value* tile) {
      Value* first_row = builder_.CreateMul(tile, integer(shape_.rows));
      const Values left_rows = rows_of(advance(left, first_row, row_step), row_step, shape_.rows);
      const auto add_step = [&](Value* k, Values& partial) {
        Value* right_row = advance(right, k, right_step);
        Values rights;
        for (int part = 0; part < shape_.width; ++part) {
          const bool starts_line = part * lanes_ * stored_bytes() % cache_line == 0;
          rights.push_back(read_vector(right_row, integer(part), starts_line ? ahead : nullptr));
        }
        add_dots(partial, rights,
                 [&](int row) { return broadcast(advance(left_rows[row], k, k_step)); });
      };
      Values sums(left_rows.size() * shape_.width, zero_);
      Value* done = integer(0);
      if (shape_.is(Shape::adjacent_k)) {
        // Unrolled, the steps share the arithmetic of the rows' addresses.
        constexpr int unrolled = 4;
        Value* groups = builder_.CreateUDiv(steps, integer(unrolled));
        sums = iterate_any(groups, sums, [&](Value* group, Values& partial) {
          Value* first = builder_.CreateMul(group, integer(unrolled));
          for (int step = 0; step < unrolled; ++step) {
            add_step(builder_.CreateAdd(first, integer(step)), partial);
          }
        });
        done = builder_.CreateMul(groups, integer(unrolled));
      }
      sums = iterate_any(builder_.CreateSub(steps, done), sums, [&](Value* k, Values& partial) {
        add_step(builder_.CreateAdd(done, k), partial);
      });
      store_tile(sums, first_row);
    });
  }

  void store_tile(const Values& sums, Value* first_row) {
    Value* step = integer_at(offsetof(MatmulTiles, result_step));
    Value* result = advance(pointer_at(offsetof(MatmulTiles, result)), first_row, step);
    Values places;
    for (Value* row : rows_of(result, step, shape_.rows)) {
      for (int part = 0; part < shape_.width; ++part) {
        places.push_back(advance(row, part * vector_bytes_));
      }
    }
    Value* kept = pointer_at(offsetof(MatmulTiles, kept));
    const Values totals = when(kept, sums, [&](Values& partial) {
      for (int i = 0; i < std::ssize(sums); ++i) {
        Value* factor = load(vector_, {advance(kept, i % shape_.width * vector_bytes_)});
        partial[i] = fma(load(vector_, {places[i]}), factor, sums[i]);
      }
    });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      store(totals[i], {places[i]});
    }
  }

  /// Keys past the end repeat the last one.
  void write_dots() {
    const Values queries = pointers_at(pointer_at(offsetof(KeyDots, queries)), shape_.width);
    Value* keys = pointer_at(offsetof(KeyDots, keys));
    Value* key_step = integer_at(offsetof(KeyDots, key_step));
    Value* count = integer_at(offsetof(KeyDots, count));
    Value* width = integer_at(offsetof(KeyDots, width));
    const Values lines = rows_of(pointer_at(offsetof(KeyDots, scores)),
                                 integer_at(offsetof(KeyDots, scores_step)), shape_.width);
    Value* ahead = integer_at(offsetof(KeyDots, prefetch_offset));
    Value* last = builder_.CreateSub(count, integer(1));
    repeat(steps_in(count, quad_), [&](Value* group) {
      Value* first = builder_.CreateMul(group, integer(quad_));
      Values rows;
      for (int key = 0; key < quad_; ++key) {
        Value* number = lesser(builder_.CreateAdd(first, integer(key)), last);
        rows.push_back(advance(keys, number, key_step));
      }
      const Values zeros(queries.size() * quad_, zero_);
      const Values sums = iterate_any(width, zeros, [&](Value* k, Values& partial) {
        Values held;
        for (Value* row : rows) {
          held.push_back(read_vector(row, k, ahead));
        }
        add_dots(partial, held, [&](int query) {
          return shape_.is(Shape::real_queries)
                     ? load(vector_, {advance(queries[query], k, integer(vector_bytes_))})
                     : read_vector(queries[query], k);
        });
      });
      for (auto own = sums.begin(); Value* line : lines) {
        store(sum_each({own, own + quad_}), {advance(line, group, integer(quad_bytes))});
        own += quad_;
      }
    });
  }

  Values pointers_at(Value* list, int count) {
    Values pointers = rows_of(list, integer(sizeof(void*)), count);
    for (Value*& pointer : pointers) {
      pointer = load(builder_.getPtrTy(), {pointer});
    }
    return pointers;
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
    Values rows = pointers_at(list, count);
    for (Value*& row : rows) {
      row = advance(row, offset);
    }
    return rows;
  }

  Value* read_quad(Value* row, Value* column) {
    auto* reals = llvm::FixedVectorType::get(element_, quad_);
    if (!shape_.is(Shape::boolean)) {
      return load(reals, {advance(row, column, integer(stored_bytes()))});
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
      // Halves are transposed two to a word, and only then taken apart.
      const int per_word = element_bytes_ / stored_bytes();
      for_columns(quad_ * per_word, [&](Value* column) {
        const Values words = transposed([&](int lane) { return read_quad(rows[lane], column); });
        const Values places = rows_of(advance(first_line, column, step), step, quad_ * per_word);
        for (int line = 0; line < std::ssize(places); ++line) {
          Value* values = words[line / per_word];
          if (shape_.is(Shape::halves)) {
            values = widened(half_of(values, line % per_word));
          }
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
          Value* results = builder_.CreateFMul(parts[row], scales[row]);
          store(shape_.is(Shape::halves) ? narrowed(results) : results,
                {advance(rows[row], column, integer(stored_bytes()))});
        }
      });
    });
  }

  /// Runs `body(column, mask, carried)` for each `span` columns of a row of a RowCopy. Only a
  /// partial span has a mask.
  Values for_spans(int span, Value* columns, const Values& carried,
                   llvm::function_ref<void(Value*, Value*, Values&)> body) {
    Value* whole = builder_.CreateUDiv(columns, integer(span));
    Values results = iterate_any(whole, carried, [&](Value* part, Values& values) {
      body(builder_.CreateMul(part, integer(span)), nullptr, values);
    });
    if (shape_.is(Shape::ragged)) {
      Value* rest = builder_.CreateURem(columns, integer(span));
      llvm::Type* lane = builder_.getIntNTy(8 * vector_bytes_ / span);
      Value* mask = builder_.CreateICmpSLT(
          builder_.CreateStepVector(llvm::FixedVectorType::get(lane, span)),
          builder_.CreateVectorSplat(span, builder_.CreateTrunc(rest, lane)));
      body(builder_.CreateSub(columns, rest), mask, results);
    }
    return results;
  }

  /// The vector that `copy` makes of a row, from this column on.
  Value* read_span(Value* row, Value* column, Value* mask) {
    if (shape_.is(Shape::pairs)) {
      auto* halves = llvm::FixedVectorType::get(builder_.getInt16Ty(), 2 * lanes_);
      return reals_of(load(halves, {advance(row, column, integer(half_bytes)), mask}));
    }
    const Place place{advance(row, column, integer(stored_bytes())), mask};
    return shape_.is(Shape::halves) ? widened(load(integers(16), place)) : load(vector_, place);
  }

  /// Also serves `interleave`, for which a missing last row is all zeros.
  void write_copy() {
    Value* source = pointer_at(offsetof(RowCopy, source));
    Value* source_step = integer_at(offsetof(RowCopy, source_step));
    Value* target = pointer_at(offsetof(RowCopy, target));
    Value* target_step = integer_at(offsetof(RowCopy, target_step));
    Value* rows = integer_at(offsetof(RowCopy, rows));
    Value* columns = integer_at(offsetof(RowCopy, columns));
    const bool interleaves = shape_.kind == Shape::Kind::interleave;
    const int rows_per_line = interleaves ? 2 : 1;
    const int per_word = shape_.is(Shape::pairs) ? 2 : 1;
    const auto copy_line = [&](Value* line, Values& seen) {
      Value* first = builder_.CreateMul(line, integer(rows_per_line));
      Value* next = builder_.CreateAdd(first, integer(1));
      Value* has_next = builder_.CreateICmpSLT(next, rows);
      Value* from = advance(source, first, source_step);
      Value* from_next = advance(source, builder_.CreateSelect(has_next, next, first), source_step);
      Value* to = advance(target, line, target_step);
      const auto copy_span = [&](Value* column, Value* mask, Values& so_far) {
        Value* words = read_span(from, column, mask);
        if (interleaves) {
          Value* second = read_span(from_next, column, mask);
          words =
              reals_of(builder_.CreateOr(builder_.CreateLShr(bits_of(words), 16),
                                         bits_of(builder_.CreateSelect(has_next, second, zero_))));
        }
        store(words, {advance(to, column, integer(element_bytes_ / per_word))});
        // x - x has no bit set unless x is NaN or infinite.
        const auto note = [&](Value* x) {
          so_far[0] = builder_.CreateOr(so_far[0], bits_of(builder_.CreateFSub(x, x)));
        };
        // As an f32, a pair has the exponent of its second half.
        note(words);
        if (interleaves || shape_.is(Shape::pairs)) {
          note(widened(half_of(words, 0)));
        }
      };
      seen = for_spans(lanes_ * per_word, columns, seen, copy_span);
    };
    const Values seen = iterate_any(steps_in(rows, rows_per_line), {bits_of(zero_)}, copy_line);
    Value* is_finite = builder_.CreateIsNull(builder_.CreateOrReduce(seen[0]));
    Value* arguments = builder_.GetInsertBlock()->getParent()->getArg(0);
    store(builder_.CreateZExt(is_finite, builder_.getInt64Ty()),
          {advance(arguments, offsetof(RowCopy, is_finite))});
  }

  void write_narrow() {
    Value* source = pointer_at(offsetof(RowCopy, source));
    Value* source_step = integer_at(offsetof(RowCopy, source_step));
    Value* target = pointer_at(offsetof(RowCopy, target));
    Value* target_step = integer_at(offsetof(RowCopy, target_step));
    Value* columns = integer_at(offsetof(RowCopy, columns));
    iterate_any(integer_at(offsetof(RowCopy, rows)), {}, [&](Value* row, Values& /*carried*/) {
      Value* from = advance(source, row, source_step);
      Value* to = advance(target, row, target_step);
      for_spans(lanes_, columns, {}, [&](Value* column, Value* mask, Values& /*carried*/) {
        store(narrowed(read_span(from, column, nullptr)),
              {advance(to, column, integer(half_bytes)), mask});
      });
    });
  }
};

/// Writes the microkernels that take a ScoreBlock.
class ScoreWriter : AttentionWriter {
 public:
  ScoreWriter(const Module& module, const Request& request)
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

runtime::AttentionKernels::Table::Code generate(const Request& request) {
  const Shape shape = request.shape;
  const std::string key = fmt::format("attention {} {} {}: {}", name_of(request.dtype),
                                      request.dot.name(), request.vector_bytes, shape.number());
  const auto library = library_for(key, [&](Module& module) {
    if (shape.kind == Shape::Kind::softmax || shape.kind == Shape::Kind::gradients) {
      ScoreWriter(module, request).write();
    } else {
      TileWriter(module, request).write();
    }
  });
  return {library->find<void (*)(void*)>(MicrokernelWriter::kernel_name), library};
}

/// Never destroyed, because compiled functions in users' statics may outlive ours.
template <DType dtype>
const runtime::AttentionKernels& host_kernels() {
  static const auto* const kernels = new auto(make_attention_kernels(dtype, host_target()));
  return *kernels;
}

}  // namespace

runtime::AttentionKernels make_attention_kernels(DType dtype, ir::Target target) {
  ensure(ir::is_floating(dtype), "attention is in a floating dtype");
  return {dtype, target, runtime::AttentionKernels::Table([=](Shape shape) {
            const DotProduct dot(shape.is(Shape::pairs) ? dtype : ir::widened(dtype), target);
            return generate({dtype, target.vector_bytes, shape, dot});
          })};
}

const runtime::AttentionKernels& attention_kernels(DType dtype) {
  using enum DType;
  switch (dtype) {
    case f16:
      return host_kernels<f16>();
    case bf16:
      return host_kernels<bf16>();
    case f32:
      return host_kernels<f32>();
    default:
      return host_kernels<f64>();
  }
}

}  // namespace frit::codegen::cpu
