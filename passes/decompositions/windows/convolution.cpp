// Convolution. The forward pass and the gradient of the input become prim.convolution, and that of
// the filters prim.filter_gradient. In the fallbacks, filters that are too thin for a matmul are
// loops. Any others multiply a copy of the windows (im2col), as does the gradient of the filters
// where that copy is small. Otherwise that gradient is a convolution too.

#include "passes/decompositions/windows/convolution.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/fallbacks.h"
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

/// `length` elements along an axis, of which element `shift` is the first of `x`. The rest are 0.
Value shifted(const Value& x, std::int64_t axis, std::int64_t shift, const SymInt& length) {
  const auto zeros = [&](const SymInt& count) {
    Shape sizes = x.sizes();
    sizes[axis] = ir::max(count, 0);
    return x.builder().full(sizes, 0, x.dtype());
  };
  const Value whole =
      emit(prim::Concat{std::vector{zeros(shift), x, zeros(length - shift - x.size(axis))}, axis});
  return emit(prim::Slice{whole, axis, std::max<std::int64_t>(-shift, 0), length});
}

/// Takes one element from each piece in turn, along an axis.
Value interleaved(std::vector<Value> pieces, std::int64_t axis) {
  if (pieces.size() == 1) {
    return pieces.front();
  }
  Shape sizes = pieces.front().sizes();
  sizes[axis] = sizes[axis] * std::ssize(pieces);
  for (Value& piece : pieces) {
    piece = call("unsqueeze", piece, axis + 1);
  }
  return reshape(emit(prim::Concat{pieces, axis + 1}), sizes);
}

/// Whether a copy of every window would be no larger than the images, the maps or the filters.
bool has_few_windows(const ir::Convolution& plan) {
  const auto product_of = [&](const SymInt& factor, auto Window::* field) {
    return ir::example_of(ir::product(ir::extended({factor}, plan.windows, field)));
  };
  const std::int64_t features = ir::example_of(plan.features);
  return product_of(1, &Window::taps) <= product_of(1, &Window::stride) ||
         product_of(plan.channels, &Window::taps) <= features ||
         product_of(plan.batch, &Window::outputs) <= features;
}

/// Whether that copy would take so much memory that one matmul for each tap is worth its cost.
bool has_large_windows(const ir::Convolution& plan) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 21;
  const Shape sizes =
      ir::extended({plan.batch, plan.groups, plan.channels}, plan.windows, &Window::outputs);
  return ir::example_of(ir::product(ir::extended(sizes, plan.windows, &Window::taps))) >
         most_elements;
}

/// Whether the filters' gradient has too few features to fill the tiles of a matmul.
bool has_thin_gradient(const ir::Convolution& plan) {
  constexpr std::int64_t fewest_features = 8;
  return is_depthwise(plan) || ir::example_of(plan.features) < fewest_features;
}

/// The three products between images, filters and feature maps, without prim.convolution. Each
/// takes and gives tensors in any shape that has the right elements in the right order.
class Convolver {
 public:
  Convolver(Builder& builder, ir::Convolution plan)
      : builder_(builder),
        plan_(std::move(plan)),
        taps_(ir::product(extended({}, &Window::taps))),
        outputs_(ir::product(extended({}, &Window::outputs))) {}

  [[nodiscard]] Value unrolled(const Value& input, const Value& weights) const {
    if (plan_.transposed) {
      return sum_of_shifts(grouped_maps(input), split_by_tap(weights), plan_.windows);
    }
    return sum_of_taps(input, weights);
  }

  [[nodiscard]] Value feature_maps(const Value& images, const Value& filters) const {
    if (is_depthwise(plan_) || ir::known_equal(plan_.features, 1)) {
      return sum_over_windows(images, filters);
    }
    if (!ir::provably_less(outputs_, taps_)) {
      return call("matmul", filter_matrices(filters), columns(images));
    }
    // One image has too few windows for a matmul of its own.
    const Value maps = call("matmul", filter_matrices(filters), permute(rows(images), {0, 2, 1}));
    return permute(reshape(maps, {plan_.groups, plan_.features, plan_.batch, outputs_}),
                   {2, 0, 1, 3});
  }

  [[nodiscard]] Value images(const Value& feature_maps, const Value& filters) const {
    const Value terms =
        call("matmul", permute(filter_matrices(filters), {0, 2, 1}), map_matrices(feature_maps));
    Shape sizes{plan_.batch, plan_.groups, plan_.channels};
    for (const Window& window : plan_.windows) {
      sizes.push_back(window.size + 2 * window.padding);
    }
    return unpadded(
        emit(prim::Scatter{builder_.full(sizes, 0, terms.dtype()), reshape(terms, column_sizes()),
                           column_positions(), ir::Reduction::sum}));
  }

  [[nodiscard]] Value filters(const Value& images, const Value& feature_maps) const {
    if (has_thin_gradient(plan_)) {
      return correlation_of_taps(images, feature_maps);
    }
    const Value maps = reshape(permute(map_matrices(feature_maps), {1, 2, 0, 3}),
                               {plan_.groups, plan_.features, plan_.batch * outputs_});
    if (has_few_windows(plan_) || !has_large_windows(plan_) || !suits_slices(plan_.windows)) {
      return call("matmul", maps, rows(images));
    }
    return matmuls_of_taps(images, maps);
  }

 private:
  template <class Field>
  [[nodiscard]] Shape extended(Shape leading, Field Window::* field) const {
    return ir::extended(std::move(leading), plan_.windows, field);
  }

  // Shapes.

  [[nodiscard]] Value grouped(const Value& images) const {
    return reshape(images, extended({plan_.batch, plan_.groups, plan_.channels}, &Window::size));
  }

  [[nodiscard]] Value grouped_maps(const Value& maps) const {
    return reshape(maps, extended({plan_.batch, plan_.groups, plan_.features}, &Window::outputs));
  }

  [[nodiscard]] Value filter_matrices(const Value& filters) const {
    return reshape(filters, {plan_.groups, plan_.features, plan_.channels * taps_});
  }

  [[nodiscard]] Value map_matrices(const Value& feature_maps) const {
    return reshape(feature_maps, {plan_.batch, plan_.groups, plan_.features, outputs_});
  }

  [[nodiscard]] Value unpadded(Value images) const {
    for (std::int64_t axis = 3; const Window& window : plan_.windows) {
      images = emit(prim::Slice{images, axis++, window.padding, window.size});
    }
    return images;
  }

  // As loops.

  /// For each tap, one weight of each filter, lined up with the grouped feature maps.
  [[nodiscard]] std::vector<Value> split_by_tap(const Value& by_tap) const {
    Shape sizes{plan_.groups, plan_.features};
    sizes.resize(2 + plan_.windows.size(), 1);
    std::vector<Value> weights;
    weights.reserve(taps_.constant());
    for (std::int64_t tap = 0; tap < taps_.constant(); ++tap) {
      weights.push_back(reshape(emit(prim::Slice{by_tap, 0, tap, 1}), sizes));
    }
    return weights;
  }

  [[nodiscard]] Value sum_of_taps(const Value& images, const Value& by_tap) const {
    const std::vector<Value> weights = split_by_tap(by_tap);
    const Value zero = builder_.constant(0, images.dtype());
    const std::vector<Value> seen = taps_of(grouped(images), plan_.windows, zero);
    // Short chains of multiply-adds can overlap, where one long chain would wait on itself.
    constexpr std::size_t longest_chain = 9;
    const std::size_t chains = (seen.size() + longest_chain - 1) / longest_chain;
    std::vector<Value> sums(chains, zero);
    for (std::size_t tap = 0; tap < seen.size(); ++tap) {
      sums[tap % chains] = call("addcmul", sums[tap % chains], seen[tap], weights[tap]);
    }
    return std::accumulate(sums.begin() + 1, sums.end(), sums.front());
  }

  /// The transposed convolution along the axes of `windows`, which are the last ones. Positions a
  /// stride apart are reached by the same taps, so each such phase is a sum of shifted terms. The
  /// terms are padded and not the maps, as an infinite weight times 0 would be NaN.
  [[nodiscard]] static Value sum_of_shifts(const Value& maps, std::span<const Value> weights,
                                           std::span<const Window> windows) {
    if (windows.empty()) {
      return maps * weights.front();
    }
    const Window& window = windows.front();
    const std::int64_t axis = maps.rank() - std::ssize(windows);
    const Shape leading(maps.sizes().begin(), maps.sizes().begin() + axis);
    Shape sizes = leading;
    std::ranges::transform(windows, std::back_inserter(sizes), &Window::size);
    sizes[axis] = ir::ceil_div(window.size, window.stride);
    std::vector phases(window.stride, maps.builder().full(sizes, 0, maps.dtype()));
    const std::size_t inner_taps = weights.size() / window.taps;
    for (std::int64_t tap = 0; tap < window.taps; ++tap) {
      const Value terms =
          sum_of_shifts(maps, weights.subspan(tap * inner_taps, inner_taps), windows.subspan(1));
      const std::int64_t reached = tap * window.dilation - window.padding;
      const std::int64_t shift = ir::floor_div(reached, window.stride).constant();
      Value& phase = phases[reached - shift * window.stride];
      phase = phase + shifted(terms, axis, shift, sizes[axis]);
    }
    return emit(prim::Slice{interleaved(phases, axis), axis, 0, window.size});
  }

  /// What the taps see, in parts of [batch, groups, channels, some taps, outputs...] that differ in
  /// their last taps. The parts' sums share one kernel, and its loads of the feature maps.
  [[nodiscard]] std::vector<Value> parts_of_windows(const Value& images) const {
    constexpr std::int64_t most_parts = 16;
    if (suits_slices(plan_.windows)) {
      return taps_of(grouped(images), plan_.windows, builder_.constant(0, images.dtype()));
    }
    const Value whole = windows(images);
    if (plan_.windows.back().taps > most_parts) {
      return {whole};
    }
    return call_many("unbind", whole, 2 + std::ssize(plan_.windows));
  }

  [[nodiscard]] Value correlation_of_taps(const Value& images, const Value& feature_maps) const {
    const std::vector<Value> parts = parts_of_windows(images);
    const SymInt taps = taps_.constant() / std::ssize(parts);
    const auto spread = [&](const Value& x, const Shape& middle) {
      return reshape(x,
                     extended(ir::joined({plan_.batch, plan_.groups}, middle), &Window::outputs));
    };
    const Value maps = spread(feature_maps, {plan_.features, 1, 1});
    std::vector<Value> weights;
    for (const Value& seen : parts) {
      const Value terms = spread(seen, {1, plan_.channels, taps}) * maps;
      weights.push_back(reduce(Reduction::sum, terms, ir::other_axes({1, 2, 3, 4}, terms.rank())));
    }
    return call("stack", weights, -1);
  }

  [[nodiscard]] Value sum_over_windows(const Value& images, const Value& filters) const {
    const auto count = std::ssize(plan_.windows);
    Shape window_sizes = column_sizes();
    window_sizes.insert(window_sizes.begin() + 2, 1);
    Shape filter_sizes = extended({plan_.groups, plan_.features, plan_.channels}, &Window::taps);
    filter_sizes.resize(filter_sizes.size() + count, 1);
    const Value terms = reshape(windows(images), window_sizes) * reshape(filters, filter_sizes);
    return reduce(Reduction::sum, terms, ir::axis_range(3, 4 + count));
  }

  // Windows that are copied out.

  [[nodiscard]] Shape column_sizes() const {
    const Shape leading{plan_.batch, plan_.groups, plan_.channels};
    return extended(extended(leading, &Window::taps), &Window::outputs);
  }

  /// Where each element of the columns is in the padded images.
  [[nodiscard]] std::vector<Value> column_positions() const {
    const Shape sizes = column_sizes();
    std::vector positions{builder_.iota(sizes, 0), builder_.iota(sizes, 1),
                          builder_.iota(sizes, 2)};
    for (const Window& window : plan_.windows) {
      const std::int64_t axis = std::ssize(positions);
      const Value output = builder_.iota(sizes, axis + std::ssize(plan_.windows));
      positions.push_back(output * window.stride + builder_.iota(sizes, axis) * window.dilation);
    }
    return positions;
  }

  [[nodiscard]] Value windows(const Value& images) const {
    const Value zero = builder_.constant(0, images.dtype());
    if (taps_ == 1) {
      return taps_of(grouped(images), plan_.windows, zero).front();
    }
    return emit(prim::Gather{padded(grouped(images), plan_.windows, zero), column_positions()});
  }

  /// For each image and group, a matrix that has one window in each column.
  [[nodiscard]] Value columns(const Value& images) const {
    return reshape(windows(images), {plan_.batch, plan_.groups, plan_.channels * taps_, outputs_});
  }

  /// The filters' gradient, with a copy of only what one tap sees at a time.
  [[nodiscard]] Value matmuls_of_taps(const Value& images, const Value& map_rows) const {
    const Value maps = emit(prim::Contiguous{map_rows});
    std::vector<Value> weights;
    for (const Value& seen : parts_of_windows(images)) {
      const Value planes = reshape(seen, {plan_.batch, plan_.groups, plan_.channels, outputs_});
      weights.push_back(call("matmul", maps,
                             reshape(permute(planes, {1, 0, 3, 2}),
                                     {plan_.groups, plan_.batch * outputs_, plan_.channels})));
    }
    return call("stack", weights, -1);
  }

  /// For each group, a matrix that has one window of one image in each row.
  [[nodiscard]] Value rows(const Value& images) const {
    return reshape(permute(columns(images), {1, 0, 3, 2}),
                   {plan_.groups, plan_.batch * outputs_, plan_.channels * taps_});
  }

  Builder& builder_;
  ir::Convolution plan_;
  SymInt taps_;
  SymInt outputs_;
};

Shape result_sizes(const ir::Convolution& plan) {
  return plan.transposed
             ? ir::extended({plan.batch, plan.groups * plan.channels}, plan.windows, &Window::size)
             : ir::extended({plan.batch, plan.groups * plan.features}, plan.windows,
                            &Window::outputs);
}

Shape filter_sizes(const ir::Convolution& plan) {
  return ir::extended({plan.groups, plan.features, plan.channels}, plan.windows, &Window::taps);
}

/// The convolution that goes the other way, and gives the gradient of this one's input.
ir::Convolution reversed(ir::Convolution plan) {
  plan.transposed = !plan.transposed;
  return plan;
}

Value convolve(const ir::Convolution& plan, const Value& input, const Value& filters) {
  prim::Convolution<Value> convolution{.input = reshape(input, result_sizes(reversed(plan))),
                                       .filters = reshape(filters, filter_sizes(plan)),
                                       .is_transposed = plan.transposed};
  for (const Window& window : plan.windows) {
    convolution.result_sizes.push_back(plan.transposed ? window.size : window.outputs);
  }
  set_windows(convolution, plan.windows);
  // `split_complex` knows matmuls and loops, but not convolutions.
  return ir::is_complex(input.dtype()) ? convolution_fallback(convolution) : emit(convolution);
}

Value convolution(const Context& context, const Value& x, const Value& weight,
                  const std::optional<Value>& bias) {
  const ir::Convolution plan = ir::plan_convolution(ir::types_of(context.given));
  const Value result = reshape(convolve(plan, x, weight), context.result().sizes);
  return bias ? result + before_axes(*bias, plan.windows.size()) : result;
}

/// Whether the filters' gradient is better as a convolution than as a matmul of copied windows.
bool suits_correlation(const ir::Convolution& plan) {
  // The outputs become taps, which are constants.
  const auto has_constant_outputs = [](const Window& window) {
    return window.outputs.is_constant();
  };
  // Each tap has a term for each sample, and with a stride the next tap's are not adjacent.
  const std::int64_t smallest_batch = plan.windows.back().stride == 1 ? 2 : 4;
  return std::ranges::all_of(plan.windows, has_constant_outputs) && !has_thin_gradient(plan) &&
         ir::example_of(plan.batch) >= smallest_batch && !has_few_windows(plan);
}

/// The filters' gradient. The feature maps slide over the images as filters would, with the batch
/// in place of the channels, the stride in place of the dilation, and the other way round.
Value correlate(const ir::Convolution& plan, const Value& images, const Value& feature_maps) {
  ir::Convolution swapped = plan;
  swapped.transposed = false;
  std::swap(swapped.batch, swapped.channels);
  for (Window& window : swapped.windows) {
    window.outputs = std::exchange(window.taps, window.outputs.constant());
    std::swap(window.stride, window.dilation);
  }
  const auto split = [&](const Value& x, const SymInt& channels, auto Window::* field) {
    return reshape(x, ir::extended({plan.batch, plan.groups, channels}, plan.windows, field));
  };
  const Value input = call("transpose", split(images, plan.channels, &Window::size), 0, 2);
  const Value filters = call("movedim", split(feature_maps, plan.features, &Window::outputs), 0, 2);
  return call("transpose", convolve(swapped, input, filters), 0, 1);
}

Value filter_gradient(const ir::Convolution& plan, const Value& images, const Value& maps) {
  ir::Convolution forward = plan;
  forward.transposed = false;
  prim::FilterGradient<Value> gradient{.images = reshape(images, result_sizes(reversed(forward))),
                                       .maps = reshape(maps, result_sizes(forward)),
                                       .result_sizes = filter_sizes(plan)};
  set_windows(gradient, plan.windows);
  return ir::is_complex(images.dtype()) ? filter_gradient_fallback(gradient) : emit(gradient);
}

std::vector<Value> convolution_backward(const Context& context, const Value& gradient,
                                        const Value& x, const Value& weight) {
  const ir::Convolution plan = ir::plan_convolution(ir::types_of(context.given));
  const Value of_input = convolve(reversed(plan), gradient, weight);
  const Value& images = plan.transposed ? gradient : x;
  const Value& maps = plan.transposed ? x : gradient;
  const Value of_weight = filter_gradient(plan, images, maps);
  return {reshape(of_input, x.sizes()), reshape(of_weight, weight.sizes()),
          reduce(Reduction::sum, gradient, ir::other_axes({1}, gradient.rank()))};
}

}  // namespace

ir::Convolution plan_of(const ir::Call<ir::TensorType>& call) {
  if (const auto gradient = ir::match<prim::FilterGradient>(call)) {
    return plan_of(*gradient, gradient->images.sizes, gradient->result_sizes, gradient->maps.sizes);
  }
  const auto given = ir::as<prim::Convolution>(call);
  const Shape& input = given.input.sizes;
  const Shape result = ir::joined({input[0], input[1]}, given.result_sizes);
  ir::Convolution plan = given.is_transposed ? plan_of(given, result, given.filters.sizes, input)
                                             : plan_of(given, input, given.filters.sizes, result);
  plan.transposed = given.is_transposed;
  return plan;
}

bool is_depthwise(const ir::Convolution& plan) {
  constexpr std::int64_t fewest_features = 8;
  return (plan.groups > 1 || ir::provably_less(plan.features, fewest_features)) &&
         ir::guard_equal(plan.channels, 1);
}

bool suits_unrolling(const ir::Convolution& plan) {
  // Unrolling pays for larger windows here than in pooling, since it keeps weights in registers.
  constexpr std::int64_t most_taps = 49;
  const SymInt taps = ir::product(ir::extended({}, plan.windows, &Window::taps));
  if (!is_depthwise(plan) || taps.constant() > most_taps) {
    return false;
  }
  constexpr std::int64_t most_phases = 4;
  const auto has_few_phases = [](const Window& window) { return window.stride <= most_phases; };
  return !plan.transposed ||
         (ir::known_equal(plan.features, 1) && std::ranges::all_of(plan.windows, has_few_phases));
}

Value weights_by_tap(const Value& filters) {
  const SymInt taps = row_length(filters, ir::axis_range(2, filters.rank()));
  return permute(reshape(filters, {filters.size(0), filters.size(1), taps}), {2, 0, 1});
}

Value unrolled_convolution(const ir::Convolution& plan, const Value& input, const Value& weights) {
  return reshape(Convolver(input.builder(), plan).unrolled(input, weights), result_sizes(plan));
}

Value convolution_fallback(const prim::Convolution<Value>& convolution) {
  const ir::Convolution plan = plan_of(ir::types_of(ir::call_of(convolution)));
  const Value& input = convolution.input;
  const Value& filters = convolution.filters;
  if (suits_unrolling(plan)) {
    return unrolled_convolution(plan, input, weights_by_tap(filters));
  }
  const Convolver convolver(input.builder(), plan);
  return reshape(
      plan.transposed ? convolver.images(input, filters) : convolver.feature_maps(input, filters),
      result_sizes(plan));
}

Value filter_gradient_fallback(const prim::FilterGradient<Value>& gradient) {
  const ir::Convolution plan = plan_of(ir::types_of(ir::call_of(gradient)));
  const Value& images = gradient.images;
  return reshape(suits_correlation(plan)
                     ? correlate(plan, images, gradient.maps)
                     : Convolver(images.builder(), plan).filters(images, gradient.maps),
                 gradient.result_sizes);
}

std::vector<Decomposition> convolution_decompositions() {
  std::vector<Decomposition> entries;
  for (const std::string_view name : ir::ops_of(ir::WindowOps::convolution)) {
    entries.push_back({name, decomposition<convolution>});
  }
  for (const std::string_view name : ir::ops_of(ir::WindowOps::convolution_backward)) {
    entries.push_back({name, decomposition<convolution_backward>});
  }
  return entries;
}

}  // namespace frit::passes
