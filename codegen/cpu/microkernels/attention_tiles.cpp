#include <cmath>
#include <limits>

#include "codegen/cpu/microkernels/attention_writer.h"

namespace frit::codegen::cpu {
namespace {

using runtime::KeyDots;
using runtime::MatmulTiles;
using runtime::RowCopy;
using runtime::Transposition;

constexpr double excluded = -std::numeric_limits<double>::infinity();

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

}  // namespace

void write_attention_tiles(const Module& module, const AttentionRequest& request) {
  TileWriter(module, request).write();
}

}  // namespace frit::codegen::cpu
