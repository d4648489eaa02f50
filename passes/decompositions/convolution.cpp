// Convolution. On a CPU it is an implicit product over images whose channels come last, and gives
// its result in that layout, which the loops after it follow: a network converts only once. Filters
// too thin for a product are loops. Anything else multiplies windows that are copied out.

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/reductions.h"
#include "ir/ops/windows.h"
#include "passes/decompositions/panels.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/sliding.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using ir::Window;

/// The three products between images, filters and feature maps. Each takes and gives tensors in any
/// shape that has the right elements in the right order.
class Convolver {
 public:
  explicit Convolver(const Context& context)
      : builder_(context.builder),
        plan_(ir::plan_convolution(ir::types_of(context.given))),
        taps_(ir::product(extended({}, &Window::taps))),
        places_(ir::product(extended({}, &Window::places))) {}

  [[nodiscard]] const ir::Convolution& plan() const { return plan_; }

  [[nodiscard]] Value feature_maps(const Value& images, const Value& filters) const {
    if (is_depthwise() && suits_slices(plan_.windows)) {
      return sum_of_taps(images, filters);
    }
    if (is_depthwise() || ir::known_equal(plan_.features, 1)) {
      return sum_over_windows(images, filters);
    }
    if (can_stay_whole(images)) {
      const Value matrices = permute(filter_blocks(filters), {0, 3, 2, 1});
      const Shape sizes = extended({plan_.batch, plan_.groups * plan_.channels}, &Window::size);
      return implicit_product(reshape(images, sizes), matrices, false);
    }
    return call("matmul", filter_matrices(filters), columns(images));
  }

  [[nodiscard]] Value images(const Value& feature_maps, const Value& filters) const {
    const auto has_unit_stride = [](const Window& window) { return window.stride == 1; };
    if (is_depthwise() && suits_slices(plan_.windows) && ir::known_equal(plan_.features, 1) &&
        std::ranges::all_of(plan_.windows, has_unit_stride)) {
      return sum_of_shifts(feature_maps, filters);
    }
    if (can_stay_whole(feature_maps) && !is_depthwise()) {
      const Value matrices = permute(filter_blocks(filters), {0, 3, 1, 2});
      const Shape sizes = extended({plan_.batch, plan_.groups * plan_.features}, &Window::places);
      return implicit_product(reshape(feature_maps, sizes), matrices, true);
    }
    const Value terms =
        call("matmul", permute(filter_matrices(filters), {0, 2, 1}), map_matrices(feature_maps));
    Shape sizes{plan_.batch, plan_.groups, plan_.channels};
    for (const Window& window : plan_.windows) {
      sizes.push_back(window.size + 2 * window.padding);
    }
    return unpadded(call("prim.scatter", builder_.full(sizes, 0, terms.dtype()),
                         reshape(terms, column_sizes()), column_positions(), "sum"));
  }

  [[nodiscard]] Value filters(const Value& images, const Value& feature_maps) const {
    if (is_depthwise() && suits_slices(plan_.windows)) {
      return correlation_of_taps(images, feature_maps);
    }
    const SymInt samples = plan_.batch * places_;
    const Value maps = permute(map_matrices(feature_maps), {1, 2, 0, 3});
    const Value patches = permute(columns(images), {1, 0, 3, 2});
    return call("matmul", reshape(maps, {plan_.groups, plan_.features, samples}),
                reshape(patches, {plan_.groups, samples, plan_.channels * taps_}));
  }

 private:
  template <class Field>
  [[nodiscard]] Shape extended(Shape leading, Field Window::* field) const {
    return ir::extended(std::move(leading), plan_.windows, field);
  }

  /// Whether each filter sees one channel, and too few filters share it to fill a vector.
  [[nodiscard]] bool is_depthwise() const {
    constexpr std::int64_t fewest_features = 8;
    return (plan_.groups > 1 || ir::provably_less(plan_.features, fewest_features)) &&
           ir::guard_equal(plan_.channels, 1);
  }

  [[nodiscard]] bool can_stay_whole(const Value& input) const {
    return builder_.target().is_cpu() && ir::is_floating(input.dtype());
  }

  // Shapes.

  [[nodiscard]] Value grouped(const Value& images) const {
    return reshape(images, extended({plan_.batch, plan_.groups, plan_.channels}, &Window::size));
  }

  [[nodiscard]] Value grouped_maps(const Value& maps) const {
    return reshape(maps, extended({plan_.batch, plan_.groups, plan_.features}, &Window::places));
  }

  [[nodiscard]] Value filter_blocks(const Value& filters) const {
    return reshape(filters, {plan_.groups, plan_.features, plan_.channels, taps_});
  }

  [[nodiscard]] Value filter_matrices(const Value& filters) const {
    return reshape(filters, {plan_.groups, plan_.features, plan_.channels * taps_});
  }

  [[nodiscard]] Value map_matrices(const Value& feature_maps) const {
    return reshape(feature_maps, {plan_.batch, plan_.groups, plan_.features, places_});
  }

  [[nodiscard]] Value unpadded(Value images) const {
    for (std::int64_t axis = 3; const Window& window : plan_.windows) {
      images = call("prim.slice", images, axis++, window.padding, window.size);
    }
    return images;
  }

  // As one product. `matrices` are [groups, taps, channels of the input, channels of the result].

  [[nodiscard]] Value implicit_product(const Value& input, const Value& matrices,
                                       bool is_transposed) const {
    const SymInt& features = matrices.size(3);
    const Value panels =
        panels_of(reshape(matrices, {plan_.groups, taps_ * matrices.size(2), features}));
    const auto is_padded = [](const Window& window) {
      return window.padding + window.overhang > 0;
    };
    std::optional<Value> padding_terms;
    if (!is_transposed && std::ranges::any_of(plan_.windows, is_padded)) {
      const Shape sizes{plan_.groups, panels.size(1), taps_, matrices.size(2), panels.size(3)};
      const Value sums = reduce(Reduction::sum, reshape(panels, sizes) * 0, {3});
      const Value by_tap =
          reshape(permute(sums, {2, 0, 1, 3}), {taps_, plan_.groups, sizes[1] * sizes[4]});
      padding_terms = call("prim.contiguous", call("prim.slice", by_tap, 2, 0, features));
    }
    Axes channels_last = ir::other_axes({1}, input.rank());
    channels_last.push_back(1);
    const Value result =
        call("prim.convolution", permute(input, channels_last), panels, padding_terms, features,
             extended({}, is_transposed ? &Window::size : &Window::places),
             extended({}, &Window::taps), extended({}, &Window::stride),
             extended({}, &Window::dilation), extended({}, &Window::padding), is_transposed);
    Axes channels_first = ir::axis_range(0, input.rank() - 1);
    channels_first.insert(channels_first.begin() + 1, input.rank() - 1);
    return permute(result, channels_first);
  }

  // As loops.

  /// One weight of each depthwise filter for each tap, lined up with the grouped feature maps. In
  /// memory they run along the filters, as channels do when they come last.
  [[nodiscard]] std::vector<Value> weights_by_tap(const Value& filters) const {
    Value by_tap = permute(filter_matrices(filters), {2, 0, 1});
    if (can_stay_whole(filters)) {
      by_tap = call("prim.contiguous", by_tap);
    }
    Shape sizes{plan_.groups, plan_.features};
    sizes.resize(2 + plan_.windows.size(), 1);
    std::vector<Value> weights;
    weights.reserve(taps_.constant());
    for (std::int64_t tap = 0; tap < taps_.constant(); ++tap) {
      weights.push_back(reshape(call("prim.slice", by_tap, 0, tap, 1), sizes));
    }
    return weights;
  }

  [[nodiscard]] Value sum_of_taps(const Value& images, const Value& filters) const {
    const std::vector<Value> weights = weights_by_tap(filters);
    Value total = builder_.constant(0, images.dtype());
    for (std::size_t tap = 0; const Value& seen : taps_of(grouped(images), plan_.windows, total)) {
      total = call("addcmul", total, seen, weights[tap++]);
    }
    return total;
  }

  /// Each weight's terms are padded, and not the maps, since padding takes no part here.
  [[nodiscard]] Value sum_of_shifts(const Value& feature_maps, const Value& filters) const {
    const Value zero = builder_.constant(0, filters.dtype());
    Value total = zero;
    for (std::int64_t tap = 0; const Value& weight : weights_by_tap(filters)) {
      Value terms = grouped_maps(feature_maps) * weight;
      std::int64_t rest = tap++;
      for (std::int64_t axis = terms.rank() - 1; axis >= 3; --axis) {
        const Window& window = plan_.windows[axis - 3];
        Shape before = terms.sizes();
        Shape after = before;
        before[axis] = rest % window.taps * window.dilation;
        after[axis] = window.size + 2 * window.padding - window.places - before[axis];
        rest /= window.taps;
        terms =
            call("prim.concat",
                 std::vector{broadcast_to(zero, before), terms, broadcast_to(zero, after)}, axis);
      }
      total = total + unpadded(terms);
    }
    return total;
  }

  [[nodiscard]] Value correlation_of_taps(const Value& images, const Value& feature_maps) const {
    const Value maps = grouped_maps(feature_maps);
    const Value zero = builder_.constant(0, images.dtype());
    std::vector<Value> weights;
    for (const Value& seen : taps_of(grouped(images), plan_.windows, zero)) {
      const Value weight = reduce(Reduction::sum, seen * maps, ir::other_axes({1, 2}, maps.rank()));
      weights.push_back(reshape(weight, {plan_.groups, plan_.features, 1}));
    }
    return call("prim.concat", weights, 2);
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
    return extended(extended(leading, &Window::taps), &Window::places);
  }

  /// Where each element of the columns is in the padded images.
  [[nodiscard]] std::vector<Value> column_positions() const {
    const Shape sizes = column_sizes();
    std::vector positions{builder_.iota(sizes, 0), builder_.iota(sizes, 1),
                          builder_.iota(sizes, 2)};
    for (const Window& window : plan_.windows) {
      const std::int64_t axis = std::ssize(positions);
      const Value place = builder_.iota(sizes, axis + std::ssize(plan_.windows));
      positions.push_back(place * window.stride + builder_.iota(sizes, axis) * window.dilation);
    }
    return positions;
  }

  [[nodiscard]] Value windows(const Value& images) const {
    const Value zero = builder_.constant(0, images.dtype());
    if (taps_ == 1) {
      return taps_of(grouped(images), plan_.windows, zero).front();
    }
    return call("prim.gather", padded(grouped(images), plan_.windows, zero), column_positions());
  }

  /// For each image and group, a matrix that has one window in each column.
  [[nodiscard]] Value columns(const Value& images) const {
    return reshape(windows(images), {plan_.batch, plan_.groups, plan_.channels * taps_, places_});
  }

  Builder& builder_;
  ir::Convolution plan_;
  SymInt taps_;
  SymInt places_;
};

Value convolution(const Context& context, const Value& x, const Value& weight,
                  const std::optional<Value>& bias) {
  const Convolver convolver(context);
  const ir::Convolution& plan = convolver.plan();
  const Value made =
      plan.transposed ? convolver.images(x, weight) : convolver.feature_maps(x, weight);
  const Value result = reshape(made, context.result().sizes);
  return bias ? result + before_axes(*bias, plan.windows.size()) : result;
}

std::vector<Value> convolution_backward(const Context& context, const Value& gradient,
                                        const Value& x, const Value& weight) {
  const Convolver convolver(context);
  const bool transposed = convolver.plan().transposed;
  const Value of_input =
      transposed ? convolver.feature_maps(gradient, weight) : convolver.images(gradient, weight);
  const Value of_weight =
      transposed ? convolver.filters(gradient, x) : convolver.filters(x, gradient);
  return {reshape(of_input, x.sizes()), reshape(of_weight, weight.sizes()),
          reduce(Reduction::sum, gradient, ir::other_axes({1}, gradient.rank()))};
}

}  // namespace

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
