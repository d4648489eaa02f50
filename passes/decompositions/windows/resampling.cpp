// Ops that read a tensor between its elements, as weighted sums of gathers.

#include "ir/ops/layers/resampling.h"

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Outside;
using ir::Sampling;
using ir::SymInt;

/// An element along one axis that a point reads. The position is a whole float, maybe outside.
struct Tap {
  Value position;
  Value weight;
};

std::vector<Tap> taps_around(const Value& point, Sampling sampling) {
  const Value below = floor(point);
  const Value fraction = point - below;
  if (sampling == Sampling::linear) {
    return {{below, 1 - fraction}, {below + 1, fraction}};
  }
  constexpr double a = ir::cubic_slope;
  const auto inner = [](const Value& d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  const auto outer = [](const Value& d) { return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a; };
  return {{below - 1, outer(fraction + 1)},
          {below, inner(fraction)},
          {below + 1, inner(1 - fraction)},
          {below + 2, outer(2 - fraction)}};
}

/// The nearest index that is in range. NaN gives 0.
Value index_within(const Value& position, const SymInt& size) {
  const Value bounded = minimum(where(position > 0, position, 0), size);
  // Few processors convert vectors of floats to i64.
  const bool is_short = size.bounds().high < (1 << 30);
  return cast(minimum(cast(bounded, is_short ? DType::i32 : DType::i64), size - 1), DType::i64);
}

/// Where along an axis of `size` each of `count` results lies.
Value source_points(Builder& builder, const SymInt& size, const SymInt& count,
                    std::optional<double> factor, Sampling sampling, bool aligned, DType dtype) {
  const auto real = [&](const Literal& value) { return builder.constant(value, dtype); };
  const Value outputs = cast(builder.iota(count), dtype);
  if (aligned) {
    return outputs * (real(size - 1) / real(ir::max(count - 1, 1)));
  }
  Value step = factor ? real(1 / *factor) : real(size) / real(count);
  if (factor && sampling == Sampling::linear) {
    step = where(builder.constant(size - count, DType::i64) == 0, 1, step);
  }
  if (sampling <= Sampling::nearest_exact) {
    return (sampling == Sampling::nearest ? outputs : outputs + 0.5) * step;
  }
  const Value points = (outputs + 0.5) * step - 0.5;
  return sampling == Sampling::linear ? maximum(points, 0) : points;
}

Value resampled(const Value& x, std::int64_t axis, const Value& points, Sampling sampling) {
  ir::Shape sizes = x.sizes();
  sizes[axis] = points.size(0);
  const auto spread = [&](const Value& line) {
    return emit(prim::Broadcast{line, sizes, Axes{axis}});
  };
  const auto read = [&](const Value& position) {
    return take_along(x, axis, spread(index_within(position, x.size(axis))));
  };
  if (sampling <= Sampling::nearest_exact) {
    return read(points);
  }
  std::vector<Tap> taps = taps_around(points, sampling);
  if (sampling == Sampling::linear) {
    // Where the size is kept, both taps read one element, so an infinity stays in its place.
    const Value is_kept = x.builder().constant(x.size(axis) - sizes[axis], DType::i64) == 0;
    taps[1].position = where(is_kept, points, taps[1].position);
  }
  std::optional<Value> total;
  for (const Tap& tap : taps) {
    const Value term = read(tap.position) * spread(tap.weight);
    total = total ? *total + term : term;
  }
  return total.value_or(x);
}

Value interpolate(const Context& context, Value x, const std::optional<ir::Shape>& /*size*/,
                  std::optional<double> factor, const std::string& mode,
                  std::optional<bool> align_corners) {
  const ir::Shape& sizes = context.result().sizes;
  const Sampling sampling = ir::parse_sampling(mode);
  if (sampling == Sampling::area) {
    return call(fmt::format("adaptive_avg_pool{}d", x.rank() - 2), x,
                ir::Shape(sizes.begin() + 2, sizes.end()));
  }
  const DType dtype = sampling <= Sampling::nearest_exact ? DType::f32 : x.dtype();
  for (std::int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const Value points = source_points(context.builder, x.size(axis), sizes[axis], factor, sampling,
                                       align_corners.value_or(false), dtype);
    x = resampled(x, axis, points, sampling);
  }
  return x;
}

/// Adds each slice of `terms` to the one at its index, among `size` along the same axis.
Value sent_back(const Value& terms, std::int64_t axis, const SymInt& size, const Value& indices) {
  ir::Shape sizes = terms.sizes();
  sizes[axis] = size;
  return call("index_add", terms.builder().full(sizes, 0, terms.dtype()), axis, indices, terms);
}

/// The transpose of `resampled`.
Value resampled_backward(const Value& gradient, std::int64_t axis, const SymInt& size,
                         const Value& points, Sampling sampling) {
  if (sampling <= Sampling::nearest_exact) {
    return sent_back(gradient, axis, size, index_within(points, size));
  }
  ir::Shape line(gradient.rank() - axis, 1);
  line.front() = points.size(0);
  std::vector<Value> terms;
  std::vector<Value> positions;
  for (const Tap& tap : taps_around(points, sampling)) {
    terms.push_back(gradient * reshape(tap.weight, line));
    positions.push_back(tap.position);
  }
  const Value indices = index_within(call("cat", positions), size);
  return sent_back(call("cat", terms, axis), axis, size, indices);
}

Value upsample_backward(Value gradient, const ir::Shape& sizes, const std::string& mode,
                        bool align_corners, std::optional<double> of_depth,
                        std::optional<double> of_height, std::optional<double> of_width) {
  const Sampling sampling = ir::parse_sampling(mode);
  const bool is_nearest = sampling <= Sampling::nearest_exact;
  const std::vector factors{of_depth, of_height, of_width};
  for (std::int64_t axis = 2; axis < gradient.rank(); ++axis) {
    const std::optional<double> factor = factors.end()[axis - gradient.rank()];
    const Value points = source_points(
        gradient.builder(), sizes[axis], gradient.size(axis), factor > 0 ? factor : std::nullopt,
        sampling, align_corners && !is_nearest, is_nearest ? DType::f32 : gradient.dtype());
    gradient = resampled_backward(gradient, axis, sizes[axis], points, sampling);
  }
  return gradient;
}

/// Adds zeros on either side of one axis.
Value zero_padded(const Value& x, std::int64_t axis, const SymInt& before, const SymInt& after) {
  ir::Shape amounts(2 * (x.rank() - 1 - axis), 0);
  amounts.insert(amounts.end(), {before, after});
  return call("pad", x, amounts);
}

enum class Border : std::uint8_t { reflected, replicated };

/// Each element reads its own gradient and that of its copies in the borders, so nothing scatters.
template <Border border>
Value pad_backward(Value gradient, const Value& input, const ir::Shape& padding) {
  // A reflection leaves out the element at the edge.
  constexpr std::int64_t gap = border == Border::reflected ? 1 : 0;
  for (std::int64_t pair = 0; pair < std::ssize(padding) / 2; ++pair) {
    const std::int64_t axis = input.rank() - 1 - pair;
    const SymInt& size = input.size(axis);
    const SymInt before = ir::max(padding[2 * pair], 0);
    const SymInt after = ir::max(padding[(2 * pair) + 1], 0);
    // What negative amounts have removed gets no gradient.
    const Value whole =
        zero_padded(gradient, axis, before - padding[2 * pair], after - padding[(2 * pair) + 1]);
    const auto folded = [&](const SymInt& start, const SymInt& length) {
      const Value part = call("narrow", whole, axis, start, length);
      return border == Border::reflected ? call("flip", part, Axes{axis})
                                         : sum(part, {axis}, keep_dims);
    };
    gradient = call("narrow", whole, axis, before, size);
    if (before != 0) {
      const Value head = folded(0, before);
      gradient = gradient + zero_padded(head, axis, gap, size - gap - head.size(axis));
    }
    if (after != 0) {
      const Value tail = folded(before + size, after);
      gradient = gradient + zero_padded(tail, axis, size - gap - tail.size(axis), gap);
    }
  }
  return gradient;
}

/// Moves a point that is outside an axis of `size` to the one that it reads.
Value brought_inside(Value point, const SymInt& size, Outside outside, bool aligned) {
  if (outside == Outside::zeros) {
    return point;
  }
  if (outside == Outside::reflection) {
    const double edge = aligned ? 0 : -0.5;
    const SymInt period = 2 * (aligned ? ir::max(size - 1, 1) : size);
    const Value phase = call("fmod", abs(point - edge), period);
    point = minimum(phase, period - phase) + edge;
  }
  // Unlike a clamp, this has PyTorch's gradient of 0 on the edge itself.
  return where(point <= 0, 0, where(point >= size - 1, size - 1, point));
}

std::vector<Tap> grid_taps(const Value& coordinate, const SymInt& size, Sampling sampling,
                           Outside outside, bool aligned) {
  const Value scaled = (coordinate + 1) * (aligned ? size - 1 : size) / 2;
  const Value point = aligned ? scaled : scaled - 0.5;
  if (sampling == Sampling::cubic) {
    std::vector<Tap> taps = taps_around(point, sampling);
    for (Tap& tap : taps) {
      tap.position = brought_inside(tap.position, size, outside, aligned);
    }
    return taps;
  }
  const Value inside = brought_inside(point, size, outside, aligned);
  if (sampling == Sampling::nearest) {
    return {{call("round", inside), inside.builder().constant(1, inside.dtype())}};
  }
  return taps_around(inside, sampling);
}

/// One tap along each of the axes so far.
struct Corner {
  std::vector<Value> indices;
  Value weight;
  Value is_inside;
};

Value grid_sample(const Context& context, const Value& x, const Value& grid,
                  const std::string& mode, const std::string& padding_mode,
                  std::optional<bool> align_corners) {
  const bool aligned = align_corners.value_or(false);
  Builder& builder = context.builder;
  const ir::Shape& sizes = context.result().sizes;
  const ir::Shape grid_sizes(grid.sizes().begin(), grid.sizes().end() - 1);
  const auto for_all_channels = [&](const Value& value) {
    return emit(
        prim::Broadcast{broadcast_to(value, grid_sizes), sizes, ir::other_axes({1}, x.rank())});
  };
  std::vector<Corner> corners{{{builder.iota(sizes, 0), builder.iota(sizes, 1)},
                               builder.constant(1, x.dtype()),
                               builder.constant(true, DType::boolean)}};
  for (std::int64_t axis = 2; axis < x.rank(); ++axis) {
    const SymInt& size = x.size(axis);
    const Value column = emit(prim::Slice{grid, grid.rank() - 1, x.rank() - 1 - axis, 1});
    std::vector<Corner> finer;
    for (const Tap& tap : grid_taps(reshape(column, grid_sizes), size, ir::parse_sampling(mode),
                                    ir::parse_outside(padding_mode), aligned)) {
      const Value index = for_all_channels(index_within(tap.position, size));
      const Value is_inside = (tap.position >= 0) & (tap.position < size);
      for (const Corner& corner : corners) {
        finer.push_back({corner.indices, corner.weight * tap.weight, corner.is_inside & is_inside});
        finer.back().indices.push_back(index);
      }
    }
    corners = std::move(finer);
  }
  Value total = builder.constant(0, x.dtype());
  for (const Corner& corner : corners) {
    const Value element = emit(prim::Gather{x, corner.indices});
    total = total +
            where(for_all_channels(corner.is_inside), element, 0) * for_all_channels(corner.weight);
  }
  return total;
}

}  // namespace

std::vector<Decomposition> resampling_decompositions() {
  return {{"interpolate", decomposition<interpolate>},
          {"upsample_backward", decomposition<upsample_backward>},
          {"reflection_pad_backward", decomposition<pad_backward<Border::reflected>>},
          {"replication_pad_backward", decomposition<pad_backward<Border::replicated>>},
          {"grid_sample", decomposition<grid_sample>}};
}

}  // namespace frit::passes
