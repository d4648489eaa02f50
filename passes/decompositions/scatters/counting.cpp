// Ops that list or count elements, as scans and scatters. Each scatters into one more slot than it
// needs, so that unwanted elements have somewhere to go.

#include "ir/base/dtypes.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::SymInt;

Value first(const Value& vector, const SymInt& count) {
  return call("narrow", vector, 0, 0, count);
}

Value bind_size(const Value& count, std::int64_t symbol) {
  return emit(prim::BindSize{count, symbol});
}

/// The flat positions of the first `size` elements that are true, and then `unfound`.
Value true_positions(const Value& mask, const SymInt& size, std::int64_t unfound) {
  Builder& builder = mask.builder();
  const Value is_set = flattened(mask);
  // Narrow ranks halve the memory that the scan writes.
  const bool is_short = is_set.size(0).bounds().high <= INT32_MAX;
  const Value counts =
      emit(prim::Scan{cast(is_set, is_short ? DType::i32 : DType::i64), ir::Reduction::sum, 0});
  const Value slots = where(is_set, minimum(cast(counts, DType::i64) - 1, size), size);
  const Value base = builder.full({size + 1}, unfound, DType::i64);
  return first(emit(prim::Scatter{base, builder.iota(is_set.size(0)), std::vector{slots}}), size);
}

Value nonzero_static(const Value& input, const SymInt& size, const SymInt& fill_value) {
  const Value found = reshape(true_positions(cast(input, DType::boolean), size, -1), {size, 1});
  std::vector<Value> columns{input.builder().full({size, 0}, 0, DType::i64)};
  Value rest = found;
  for (std::int64_t axis = input.rank() - 1; axis >= 0; --axis) {
    const SymInt length = ir::max(input.size(axis), 1);
    const Value outer = axis > 0 ? call("floor_divide", rest, length) : rest;
    columns.insert(columns.begin(), axis > 0 ? rest - outer * length : rest);
    rest = outer;
  }
  return where(found < 0, fill_value, call("cat", columns, 1));
}

Value masked_select_static(const Context& context, const Value& input, const Value& mask,
                           std::int64_t dim, const SymInt& size, bool is_whole) {
  const std::int64_t axis = ir::wrap_axis(dim, input.rank());
  const Value slices = call("flatten", input, axis, axis + mask.rank() - 1);
  const Value positions =
      emit(prim::Broadcast{true_positions(mask, size, 0), context.result().sizes, ir::Axes{axis}});
  Value selected = emit(prim::Gather{slices, positions_along(axis, positions)});
  if (is_whole) {
    return selected;
  }
  // The padding repeats the first slice. If there is none, a gather may give anything.
  const Value length = input.builder().full({}, slices.size(axis), DType::i64);
  return where(length > 0, selected, call("zeros_like", selected));
}

/// Adds each term to its slot, or to none if that is not below `count`.
Value totals_by_slot(const Value& slots, const Value& terms, const SymInt& count) {
  const Value zeros = terms.builder().full({count + 1}, 0, terms.dtype());
  const Value within = where((slots >= 0) & (slots < count), slots, count);
  return first(call("index_add", zeros, 0, within, terms), count);
}

// The result at a position is the number of runs that end at or before it.
Value repeat_interleave(const Value& repeats, const SymInt& size) {
  // With no count above the size, their sum cannot wrap.
  const Value are_in_range = call("all", (repeats >= 0) & (cast(repeats, DType::i64) <= size));
  call("require", are_in_range & (call("sum", repeats) == size),
       "repeat_interleave: the counts must not be negative, and must add up to output_size");
  const Value ends = call("cumsum", repeats, 0);
  const Value endings = totals_by_slot(ends, call("ones_like", ends), size);
  return cast(call("cumsum", endings, 0), repeats.dtype());
}

Value bincount(const Context& context, const Value& input, const std::optional<Value>& weights,
               const SymInt& length) {
  const Value slots = cast(input, DType::i64);
  call("require", (slots >= 0) & (slots < length), "bincount: a value is out of range");
  const Value terms = weights ? cast(*weights, context.result().dtype) : call("ones_like", slots);
  return totals_by_slot(slots, terms, length);
}

/// Each step rounds to the input's dtype, as in PyTorch, which decides the bins of borderline
/// values.
Value histc(const Value& input, const SymInt& bins, double min, double max) {
  Builder& builder = input.builder();
  const DType dtype = ir::is_floating(input.dtype()) ? input.dtype() : DType::f64;
  const Value x = cast(call("flatten", input), dtype);
  Value low = builder.constant(min, dtype);
  Value high = builder.constant(max, dtype);
  if (min == max && !ir::guard_equal(x.size(0), 0)) {
    const Value least = amin(x, {0});
    const Value greatest = amax(x, {0});
    call("require", call("isfinite", least) & call("isfinite", greatest),
         "histc: the range of the input is not finite");
    low = where(least == greatest, least - 1, least);
    high = where(least == greatest, greatest + 1, greatest);
  }
  const Value count = builder.constant(bins, dtype);
  // A range stays empty if its one value is too large for 1 to change it.
  const Value places = where(low == high, count / 2, (x - low) * count / (high - low));
  const Value slots =
      where((x >= low) & (x <= high), minimum(cast(places, DType::i64), bins - 1), bins);
  return cast(totals_by_slot(slots, call("ones_like", slots), bins), input.dtype());
}

}  // namespace

std::vector<Decomposition> counting_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"bind_size", decomposition<bind_size>, as_given},
      {"masked_select_static", decomposition<masked_select_static>, as_given},
      {"nonzero_static", decomposition<nonzero_static>, as_given},
      {"repeat_interleave", decomposition<repeat_interleave>, as_given},
      {"histc", decomposition<histc>, as_given},
      {"bincount", decomposition<bincount>, as_given},
  };
}

}  // namespace frit::passes
