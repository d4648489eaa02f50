#include "passes/decompositions/scatters/segments.h"

#include "ir/ops/axes.h"
#include "ir/ops/indexing/embedding_bags.h"
#include "passes/decompositions/fallbacks.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/reductions.h"

namespace frit::passes {
namespace {

using ir::Combine;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using MaybeValue = std::optional<Value>;

Value offsets_from_lengths(const Value& lengths, const SymInt& size, bool may_leave_rest) {
  // With no length above the size, their sum cannot wrap.
  call("require", (lengths >= 0) & (lengths <= size), "segment_reduce: a length is out of range");
  if (!may_leave_rest) {
    call("require", sum(lengths, {-1}) == size,
         "segment_reduce: the lengths must add up to the size of the axis");
  }
  return call("pad", call("cumsum", lengths, -1), ir::Axes{1, 0});
}

/// Adds axes of one element after those of `x`, so that it broadcasts from the left.
Value with_rank(const Value& x, std::int64_t rank) {
  Shape sizes = x.sizes();
  sizes.resize(rank, 1);
  return reshape(x, sizes);
}

Value segment_reduce(const Value& data, const std::string& reduce, const MaybeValue& lengths,
                     const MaybeValue& given_offsets, std::int64_t axis, bool unsafe,
                     std::optional<double> initial) {
  const SymInt& size = data.size(axis);
  const Value offsets = given_offsets
                            ? cast(*given_offsets, DType::i64)
                            : offsets_from_lengths(cast(lengths.value(), DType::i64), size, unsafe);
  require_offsets("segment_reduce", offsets, size);
  const auto reduced = [&](const Value& terms, Reduction reduction) {
    return emit(prim::SegmentReduce{terms, offsets, reduction});
  };
  const Value start = data.builder().constant(initial.value_or(0), data.dtype());

  const Combine combine = ir::parse_segment_combine(reduce);
  if (combine == Combine::amax || combine == Combine::amin) {
    const bool is_max = combine == Combine::amax;
    const Value extreme = reduced(data, is_max ? Reduction::max : Reduction::min);
    return initial ? call(is_max ? "maximum" : "minimum", extreme, start) : extreme;
  }
  if (combine == Combine::prod) {
    const Value product = reduced(cast(data, DType::f64), Reduction::prod);
    return cast(initial ? product * start : product, data.dtype());
  }
  Value total = reduced(data, Reduction::sum) + start;
  if (combine == Combine::sum) {
    return total;
  }
  // The mean of an empty segment is the initial value, or else NaN.
  const Value counts = with_rank(segment_lengths(offsets), data.rank());
  return total / (initial ? maximum(counts, 1) : counts);
}

}  // namespace

void require_offsets(std::string_view op, const Value& offsets, const SymInt& size) {
  call("require", (offsets >= 0) & (offsets <= size),
       fmt::format("{}: an offset is out of range", op));
  call("require", segment_lengths(offsets) >= 0,
       fmt::format("{}: the offsets must not decrease", op));
}

Value segment_lengths(const Value& offsets) {
  const SymInt count = offsets.size(-1) - 1;
  return call("narrow", offsets, -1, 1, count) - call("narrow", offsets, -1, 0, count);
}

// A running sum counts the offsets that each position has reached.
Value segment_numbers(const Value& offsets, const SymInt& size) {
  Shape sizes = offsets.sizes();
  sizes.back() = size + 1;
  const Value marks = call("scatter_add", offsets.builder().full(sizes, 0, DType::i64), -1,
                           call("clamp", offsets, 0, size), call("ones_like", offsets));
  const Value reached = call("narrow", call("cumsum", marks, -1), -1, 0, size);
  return where(reached == 0, offsets.size(-1), reached) - 1;
}

// A spare segment, after the others, takes the elements that are in none.
Value segment_reduce_fallback(const prim::SegmentReduce<Value>& reduce) {
  const auto& [input, offsets, reduction] = reduce;
  const std::int64_t axis = offsets.rank() - 1;
  const Value numbers = emit(prim::Broadcast{segment_numbers(offsets, input.size(axis)),
                                             input.sizes(), ir::axis_range(0, axis + 1)});
  Shape sizes = input.sizes();
  sizes[axis] = offsets.size(axis);
  const Value starts = broadcast_to(identity_of(reduction, input.dtype(), input.builder()), sizes);
  const Value totals =
      emit(prim::Scatter{starts, input, positions_along(axis, numbers), reduction});
  return emit(prim::Slice{totals, axis, 0, sizes[axis] - 1});
}

std::vector<Decomposition> segment_decompositions() {
  return {{"segment_reduce", decomposition<segment_reduce>}};
}

}  // namespace frit::passes
