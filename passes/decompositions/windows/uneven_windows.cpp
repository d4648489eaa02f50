// Ops whose windows are not evenly spaced, as gathers at positions that a small table holds.

#include <numbers>

#include "ir/base/dtypes.h"
#include "ir/ops/layers/windows.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;
using Scale = std::optional<double>;

// Antialiased resizing. When it shrinks an axis, the filter is stretched over all that it covers.

struct Resizing {
  /// Half the width of the filter, which says which one it is.
  int radius;
  bool is_aligned;
  DType dtype;
};

/// For each result along one axis, a row of the elements that it reads, and of their weights.
struct Filters {
  Value positions;
  Value weights;
};

int radius_of(const std::string& mode) {
  return mode == "bilinear" ? 1 : mode == "bicubic" ? 2 : 3;
}

Value filter_at(const Value& distance, int radius) {
  const Value d = abs(distance);
  if (radius == 1) {
    return maximum(1 - d, 0);
  }
  if (radius == 3) {
    const Value angle = d * std::numbers::pi;
    const Value lobes = 3 * call("sin", angle) * call("sin", angle / 3) / (angle * angle);
    return where(d == 0, 1, where(d < 3, lobes, 0));
  }
  constexpr double slope = -0.5;
  const Value inner = ((slope + 2) * d - (slope + 3)) * d * d + 1;
  return where(d < 1, inner, where(d < 2, (((d - 5) * d + 8) * d - 4) * slope, 0));
}

Filters filters_for(Builder& builder, const SymInt& size, const SymInt& count, Scale factor,
                    const Resizing& how) {
  const auto real = [&](const Literal& value) { return builder.constant(value, how.dtype); };
  const int radius = how.radius;
  const SymInt intervals = how.is_aligned ? ir::max(count - 1, 1) : count;
  Value step = factor > 0 ? real(1 / *factor) : real(size) / real(count);
  step = how.is_aligned ? real((size - 1) * ir::min(count - 1, 1)) / real(intervals) : step;
  step = where(real(size - count) == 0, 1, step);
  const Value stretch = maximum(step, 1);

  const Shape sizes{count, ir::max(ir::ceil_div(2 * radius * size, intervals), 2 * radius) + 1};
  const Value centres = (cast(builder.iota(sizes, 0), how.dtype) + 0.5) * step;
  const auto edge = [&](int side) {
    return cast(centres + stretch * (side * radius) + 0.5, DType::i64);
  };
  const Value positions = maximum(edge(-1), 0) + builder.iota(sizes, 1);
  const Value distances = (cast(positions, how.dtype) - centres + 0.5) * (1 / stretch);
  const Value weights = where(positions < minimum(edge(1), size), filter_at(distances, radius), 0);
  const Value total = sum(weights, {1}, keep_dims);
  return {minimum(positions, size - 1), weights / where(total == 0, 1, total)};
}

/// The rows of a table, lined up with `axis` and the one after it, in a tensor of rank 5.
Value lined_up(const Value& table, std::int64_t axis) {
  return axis == 2 ? call("unsqueeze", table, -1) : table;
}

Value filtered(const Value& x, std::int64_t axis, const Value& positions, const Value& weights) {
  const Value windows = call("index", x, std::vector{positions}, Axes{axis});
  const Value factors = lined_up(weights, axis);
  // The padding of a row must not bring in a NaN.
  return sum(where(factors == 0, 0, windows * factors), {axis + 1});
}

/// As Pillow does it: with weights that are integers of 15 bits, and rounding after each axis.
Value filtered_bytes(const Value& x, std::int64_t axis, const Filters& filters) {
  constexpr int most_bits = 22;
  const Value largest = call("max", filters.weights);
  const Value scales = call("exp2", cast(x.builder().iota(most_bits) + 1, DType::f64));
  const Value bits = call("sum", largest * scales + 0.5 < 32768);
  const Value scaled = filters.weights * cast(1 << bits, DType::f64);
  const Value weights = cast(scaled + call("copysign", 0.5, scaled), DType::i32);
  const Value totals = filtered(cast(x, DType::i32), axis, filters.positions, weights);
  return cast(call("clamp", (totals + (1 << (bits - 1))) >> bits, 0, 255), DType::u8);
}

Value interpolate(const Context& context, Value x, const std::optional<Shape>& size, Scale factor,
                  const std::string& mode, std::optional<bool> align_corners, bool antialias,
                  Scale of_height, Scale of_width) {
  if (!antialias) {
    return call("interpolate", x, size, factor, mode, align_corners);
  }
  const bool has_bytes = x.dtype() == DType::u8;
  const Resizing how{radius_of(mode), align_corners.value_or(false),
                     has_bytes ? DType::f64 : x.dtype()};
  for (const auto& [axis, scale] : {std::pair(3, of_width), std::pair(2, of_height)}) {
    const Filters filters = filters_for(context.builder, x.size(axis), context.result().sizes[axis],
                                        scale ? scale : factor, how);
    x = has_bytes ? filtered_bytes(x, axis, filters)
                  : filtered(x, axis, filters.positions, filters.weights);
  }
  return x;
}

Value antialiased_backward(Value gradient, const Shape& input_size, const std::string& mode,
                           bool align_corners, Scale of_height, Scale of_width) {
  Builder& builder = gradient.builder();
  const Resizing how{radius_of(mode), align_corners, gradient.dtype()};
  for (const auto& [axis, scale] : {std::pair(2, of_height), std::pair(3, of_width)}) {
    const auto [positions, weights] =
        filters_for(builder, input_size[axis], gradient.size(axis), scale, how);
    const Value terms = call("unsqueeze", gradient, axis + 1) * lined_up(weights, axis);
    Shape sizes = gradient.sizes();
    sizes[axis] = input_size[axis];
    gradient = call("index_add", builder.full(sizes, 0, how.dtype), axis,
                    call("flatten", positions), call("flatten", terms, axis, axis + 1));
  }
  return gradient;
}

// Fractional max pooling.

/// Where each of `count` windows starts, for each sample. The last is at `limit`. It is computed in
/// the samples' own dtype, because PyTorch's rounding decides which elements are read.
Value window_starts(const Value& samples, const SymInt& limit, const SymInt& count) {
  Builder& builder = samples.builder();
  const DType dtype = samples.dtype();
  const Value step =
      builder.constant(limit, dtype) / builder.constant(ir::max(count - 1, 1), dtype);
  const Value windows = builder.iota(count);
  const Value starts =
      cast((cast(windows, dtype) + samples) * step, DType::i64) - cast(samples * step, DType::i64);
  return where(windows == count - 1, limit, call("clamp", starts, 0, limit));
}

template <std::int64_t rank>
std::vector<Value> fractional_max_pool(const Context& context, const Value& input,
                                       const Shape& kernel_size, const Shape& /*output_size*/,
                                       const Value& random_samples) {
  const Shape& sizes = context.result().sizes;
  const Shape planes(sizes.begin(), sizes.end() - rank);
  const Value samples = planes.size() == 2 ? call("narrow", random_samples, 0, 0, planes.front())
                                           : call("select", random_samples, 0, 0);
  const Shape taps = ir::per_axis("kernel_size", kernel_size, rank);
  Value corners = context.builder.number(0);
  std::vector<SymInt> offsets{0};
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const SymInt& size = input.size(axis - rank);
    const SymInt& count = sizes.end()[axis - rank];
    // In two dimensions, PyTorch's first sample is that of the width.
    const Value own = call("narrow", samples, -1, rank == 2 ? 1 - axis : axis, 1);
    Shape line(rank, 1);
    line[axis] = count;
    corners = corners * size +
              reshape(window_starts(own, size - taps[axis], count), ir::joined(planes, line));
    for (const SymInt& outer : std::exchange(offsets, {})) {
      for (std::int64_t tap = 0; tap < ir::guard_value(taps[axis]); ++tap) {
        offsets.push_back(outer * size + tap);
      }
    }
  }
  const Value elements = call("flatten", input, -rank);
  corners = call("flatten", corners, -rank);
  Value indices = corners;
  Value values = call("gather", elements, -1, corners);
  for (const SymInt& offset : std::span(offsets).subspan(1)) {
    const Value element = call("gather", elements, -1, corners + offset);
    const Value wins = (element > values) | isnan(element);
    values = where(wins, element, values);
    indices = where(wins, corners + offset, indices);
  }
  return {reshape(values, sizes), reshape(indices, sizes)};
}

}  // namespace

std::vector<Decomposition> uneven_window_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"interpolate.antialias", decomposition<interpolate>},
      {"upsample_antialiased_backward", decomposition<antialiased_backward>},
      {"fractional_max_pool2d", decomposition<fractional_max_pool<2>>, as_given},
      {"fractional_max_pool3d", decomposition<fractional_max_pool<3>>, as_given},
  };
}

}  // namespace frit::passes
