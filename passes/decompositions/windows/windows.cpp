// Pooling. A small window is unrolled, as one strided slice of the padded input
// for each tap, which fuses with its neighbours. Any other is gathered into axes of its own.

#include "ir/ops/layers/windows.h"

#include <algorithm>
#include <numeric>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"
#include "passes/decompositions/windows/sliding.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using ir::Window;
using ir::Windows;

constexpr std::int64_t most_unrolled_taps = 32;

/// Rounds toward zero. The divisor is known not to be 0, so nothing is checked.
Value quotient(const Value& x, const SymInt& divisor) {
  if (divisor == 1) {
    return x;
  }
  return emit(ir::Primitive::div, {x, x.builder().full(x.sizes(), divisor, x.dtype())});
}

/// For each output along one axis, the positions first, first + step and so on, below `end`.
struct Reach {
  Value first;
  Value end;
  SymInt most_taps;
  std::int64_t step = 1;
};

/// Divides `size` among `outputs`, rounding outward.
Reach shares(Builder& builder, const SymInt& size, const SymInt& outputs) {
  const SymInt parts = ir::max(outputs, 1);
  const bool is_static = size.is_constant() && parts.is_constant();
  const std::int64_t grain = is_static ? std::gcd(size.constant(), parts.constant()) : 1;
  const Value start = builder.iota(outputs) * size;
  return {.first = quotient(start, parts),
          .end = quotient(start + (size + parts - 1), parts),
          .most_taps = ir::ceil_div(size + parts - grain, parts)};
}

Value start_of(Builder& builder, const Window& window) {
  return builder.iota(window.outputs) * window.stride - window.padding;
}

/// The first of a window's taps, from `position` on, that is not in the near padding.
Value past_padding(const Value& position, const Window& window) {
  if (window.padding == 0) {
    return position;
  }
  const Value skipped = quotient(maximum(window.dilation - 1 - position, 0), window.dilation);
  return window.dilation == 1 ? maximum(position, 0) : position + skipped * window.dilation;
}

/// The elements that each output covers.
Reach covered(Builder& builder, const Window& window) {
  if (window.is_adaptive) {
    return shares(builder, window.size, window.outputs);
  }
  const Value start = start_of(builder, window);
  return {.first = past_padding(start, window),
          .end = minimum(start + ((window.taps - 1) * window.dilation + 1), window.size),
          .most_taps = window.size.is_constant() ? ir::min(window.taps, window.size) : window.taps,
          .step = window.dilation};
}

/// The outputs that cover each element, for a window without dilation.
Reach covering(Builder& builder, const Window& window) {
  if (window.is_adaptive) {
    return shares(builder, window.outputs, window.size);
  }
  const Value next = builder.iota(window.size) + (window.padding + window.stride);
  return {.first = quotient(maximum(next - window.taps, 0), window.stride),
          .end = minimum(quotient(next, window.stride), window.outputs),
          .most_taps = ir::ceil_div(window.taps, window.stride)};
}

std::vector<Reach> reaches(Builder& builder, const Windows& windows,
                           Reach (*reach_of)(Builder&, const Window&)) {
  std::vector<Reach> found;
  for (const Window& window : windows) {
    found.push_back(reach_of(builder, window));
  }
  return found;
}

/// Puts the outputs in place of the axes from `leading` on, one for each reach, and adds axes for
/// their taps after all the others. A tap that an output lacks holds `fill`.
Value gathered(const Value& x, std::int64_t leading, const std::vector<Reach>& reaches,
               const Value& fill) {
  Builder& builder = x.builder();
  const std::int64_t end = leading + std::ssize(reaches);
  Shape sizes = x.sizes();
  for (std::int64_t axis = leading; axis < end; ++axis) {
    sizes[axis] = reaches[axis - leading].first.size(0);
    sizes.push_back(reaches[axis - leading].most_taps);
  }
  std::vector<Value> positions;
  Value exists = builder.constant(true, DType::boolean);
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis < leading || axis >= end) {
      positions.push_back(builder.iota(sizes, axis));
      continue;
    }
    const Reach& reach = reaches[axis - leading];
    const Value tap = builder.iota(sizes, x.rank() + axis - leading);
    const Value position = emit(prim::Broadcast{reach.first, sizes, Axes{axis}}) + tap * reach.step;
    exists = exists & (position < emit(prim::Broadcast{reach.end, sizes, Axes{axis}}));
    positions.push_back(minimum(position, x.size(axis) - 1));
  }
  return where(exists, emit(prim::Gather{x, positions}), fill);
}

/// Sums along one axis at a time, so that a window costs the sum of its sides and not their
/// product. The sum along the last axis fills no vectors, so it takes the smaller tensor.
Value total_over(Value x, const std::vector<Reach>& reaches) {
  const Value zero = x.builder().constant(0, x.dtype());
  const std::int64_t leading = x.rank() - std::ssize(reaches);
  const auto is_whole = [](const Reach& reach) { return reach.first.size(0) == 1; };
  if (std::ranges::all_of(reaches, is_whole)) {
    const Value terms = gathered(x, leading, reaches, zero);
    return reduce(Reduction::sum, terms, ir::axis_range(x.rank(), terms.rank()));
  }
  Axes order = ir::axis_range(leading, x.rank());
  if (ir::estimate(reaches.back().first.size(0)) > ir::estimate(x.size(-1))) {
    std::ranges::reverse(order);
  }
  for (const std::int64_t axis : order) {
    x = reduce(Reduction::sum, gathered(x, axis, {reaches[axis - leading]}, zero), {x.rank()});
  }
  return x;
}

/// Each window's maximum, and the number of the tap that holds it: the last NaN, if there is one,
/// and otherwise the first of the greatest.
struct Winner {
  Value value;
  Value tap;
};

Winner compare_taps(const std::vector<Value>& taps) {
  Builder& builder = taps.front().builder();
  Winner winner{taps.front(), builder.full(taps.front().sizes(), 0, DType::i32)};
  for (std::size_t tap = 1; tap < taps.size(); ++tap) {
    const Value wins = (taps[tap] > winner.value) | isnan(taps[tap]);
    winner = {where(wins, taps[tap], winner.value), where(wins, tap, winner.tap)};
  }
  return winner;
}

Winner reduce_taps(const Value& windows, const Axes& axes) {
  Builder& builder = windows.builder();
  const Value peak = reduce(Reduction::max, windows, axes, keep_dims);
  const Shape tap_sizes = ir::sizes_along(windows.sizes(), axes);
  const Value tap = reshape(builder.iota(ir::product(tap_sizes)), tap_sizes);
  const Value merit = where(isnan(windows), tap, where(windows == peak, ~tap, INT64_MIN));
  const Value best = reduce(Reduction::max, merit, axes);
  return {reshape(peak, best.sizes()), where(best < 0, ~best, best)};
}

/// The tap's number along each axis, as i64.
std::vector<Value> unravelled(Value tap, const Shape& tap_sizes) {
  std::vector<Value> coordinates;
  for (std::size_t axis = tap_sizes.size() - 1; axis > 0; --axis) {
    const Value outer = quotient(tap, tap_sizes[axis]);
    coordinates.insert(coordinates.begin(), cast(tap - outer * tap_sizes[axis], DType::i64));
    tap = outer;
  }
  coordinates.insert(coordinates.begin(), cast(tap, DType::i64));
  return coordinates;
}

std::vector<Value> max_pool(const Context& context, const Value& x) {
  Builder& builder = context.builder;
  const Windows windows = ir::plan_pooling(ir::types_of(context.given)).windows;
  const Value fill = identity_of(Reduction::max, x.dtype(), builder);
  const bool is_unrolled = suits_slices(windows);
  const std::vector<Reach> reach = reaches(builder, windows, covered);
  Shape tap_sizes(windows.size());
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    tap_sizes[axis] = is_unrolled ? windows[axis].taps : reach[axis].most_taps;
  }
  const Axes tap_axes = ir::axis_range(x.rank(), x.rank() + std::ssize(windows));
  const Winner winner =
      is_unrolled ? compare_taps(taps_of(x, windows, fill))
                  : reduce_taps(gathered(x, x.rank() - std::ssize(reach), reach, fill), tap_axes);
  if (context.results.size() == 1) {
    return {winner.value};
  }

  const std::vector<Value> taps = unravelled(winner.tap, tap_sizes);
  Value index = builder.constant(0, DType::i64);
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    const Window& window = windows[axis];
    const Value origin = is_unrolled ? start_of(builder, window) : reach[axis].first;
    const Value position =
        before_axes(origin, windows.size() - 1 - axis) + taps[axis] * window.dilation;
    // Padding wins only in a window with nothing greater, whose first element is then the answer.
    index = index * window.size + past_padding(position, window);
  }
  return {winner.value, index};
}

Value max_pool_backward(const Context& context, const Value& gradient, const Value& x) {
  const Windows windows = ir::plan_pooling(ir::types_of(context.given)).windows;
  Shape plane_sizes = ir::leading_sizes(x.sizes(), windows);
  std::vector<Value> positions;
  positions.reserve(std::ssize(plane_sizes));
  for (std::int64_t axis = 0; axis < std::ssize(plane_sizes); ++axis) {
    positions.push_back(context.builder.iota(gradient.sizes(), axis));
  }
  plane_sizes.push_back(ir::product(ir::extended({}, windows, &Window::size)));
  positions.push_back(checked_indices(context.given.op->name, context.given.operands.back(),
                                      plane_sizes.back(), ir::Negatives::rejected));
  const Value zeros = context.builder.full(plane_sizes, 0, gradient.dtype());
  return reshape(emit(prim::Scatter{zeros, gradient, positions, Reduction::sum}), x.sizes());
}

/// How many elements each output counts along one axis, lined up with it.
Value counted(Builder& builder, const Window& window, bool counts_padding, std::size_t later) {
  if (!window.is_adaptive && window.overhang == 0 && (counts_padding || window.padding == 0)) {
    return builder.constant(window.taps, DType::i64);
  }
  if (counts_padding) {
    const Value room = window.size + window.padding - start_of(builder, window);
    return before_axes(minimum(room, window.taps), later);
  }
  const Reach reach = covered(builder, window);
  return before_axes(reach.end - reach.first, later);
}

Value divided(const Value& x, const ir::Pooling& plan) {
  Builder& builder = x.builder();
  Value divisor = builder.constant(plan.divisor.value_or(1), DType::i64);
  for (std::size_t axis = 0; axis < plan.windows.size() && !plan.divisor; ++axis) {
    const std::size_t later = plan.windows.size() - 1 - axis;
    divisor = divisor * counted(builder, plan.windows[axis], plan.counts_padding, later);
  }
  return emit(ir::Primitive::div, {x, broadcast_to(cast(divisor, x.dtype()), x.sizes())});
}

Value average_pool(const Context& context, const Value& x) {
  const ir::Pooling plan = ir::plan_pooling(ir::types_of(context.given));
  if (!suits_slices(plan.windows)) {
    return divided(total_over(x, reaches(context.builder, plan.windows, covered)), plan);
  }
  const Value zero = context.builder.constant(0, x.dtype());
  const std::vector<Value> taps = taps_of(x, plan.windows, zero);
  return divided(std::accumulate(taps.begin(), taps.end(), zero), plan);
}

Value average_pool_backward(const Context& context, const Value& gradient) {
  const ir::Pooling plan = ir::plan_pooling(ir::types_of(context.given));
  return total_over(divided(gradient, plan), reaches(context.builder, plan.windows, covering));
}

}  // namespace

bool suits_slices(const Windows& windows) {
  double count = 1;
  for (const Window& window : windows) {
    if (window.is_adaptive) {
      return false;
    }
    count *= static_cast<double>(window.taps);
  }
  return count <= most_unrolled_taps;
}

Value before_axes(const Value& vector, std::size_t later) {
  Shape sizes(later + 1, 1);
  sizes.front() = vector.size(0);
  return reshape(vector, sizes);
}

Value padded(Value x, const Windows& windows, const Value& fill) {
  std::int64_t axis = x.rank() - std::ssize(windows);
  for (const Window& window : windows) {
    const auto border = [&](std::int64_t length) {
      Shape sizes = x.sizes();
      sizes[axis] = length;
      return broadcast_to(fill, sizes);
    };
    if (const std::int64_t after = window.padding + window.overhang; after > 0) {
      x = emit(prim::Concat{std::vector{border(window.padding), x, border(after)}, axis});
    }
    ++axis;
  }
  return x;
}

std::vector<Value> taps_of(const Value& x, const Windows& windows, const Value& fill) {
  std::vector taps{padded(x, windows, fill)};
  std::int64_t axis = x.rank() - std::ssize(windows);
  for (const Window& window : windows) {
    std::vector<Value> finer;
    for (const Value& coarse : taps) {
      for (std::int64_t tap = 0; tap < window.taps; ++tap) {
        finer.push_back(
            emit(prim::Slice{coarse, axis, tap * window.dilation, window.outputs, window.stride}));
      }
    }
    taps = std::move(finer);
    ++axis;
  }
  return taps;
}

std::vector<Decomposition> window_decompositions() {
  std::vector<Decomposition> entries;
  const auto add = [&](ir::WindowOps kind, Decomposition::Function function) {
    for (const std::string_view name : ir::ops_of(kind)) {
      entries.push_back({name, function});
    }
  };
  add(ir::WindowOps::max_pool, decomposition<max_pool>);
  add(ir::WindowOps::max_pool_backward, decomposition<max_pool_backward>);
  add(ir::WindowOps::average_pool, decomposition<average_pool>);
  add(ir::WindowOps::average_pool_backward, decomposition<average_pool_backward>);
  return entries;
}

}  // namespace frit::passes
