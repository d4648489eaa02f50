// Pooling and convolution. Both work on planes: the last axes of a tensor, flattened.

#include "ir/ops/layers/windows.h"

#include <algorithm>

#include "ir/ops/axes.h"
#include "runtime/eager/rows.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Window;
using ir::Windows;
using Arrays = std::vector<Array>;
using Positions = std::vector<std::int64_t>;

template <class Field>
std::int64_t product_of(const Windows& windows, Field Window::* field) {
  return ir::product(ir::extended({}, windows, field)).constant();
}

/// One window at one output.
struct Patch {
  /// Within a plane, in row-major order, without the padding.
  Positions positions = {0};
  /// Where the first position is or, if dilation skips the whole plane, would be.
  std::int64_t first = 0;
  std::int64_t count_with_padding = 1;
};

Patch patch_along(const Window& window, std::int64_t output) {
  const std::int64_t size = window.size.constant();
  const std::int64_t outputs = window.outputs.constant();
  std::int64_t start = output * window.stride - window.padding;
  std::int64_t end = start + (window.taps - 1) * window.dilation + 1;
  if (window.is_adaptive) {
    start = output * size / outputs;
    end = ((output + 1) * size + outputs - 1) / outputs;
  }
  Patch patch{.positions = {},
              .first = start < 0 ? ir::mod(start, window.dilation).constant() : start,
              .count_with_padding = std::min(end, size + window.padding) - start};
  for (std::int64_t at = patch.first; at < std::min(end, size); at += window.dilation) {
    patch.positions.push_back(at);
  }
  return patch;
}

/// `output` counts in row-major order.
Patch patch_at(const Windows& windows, std::int64_t output) {
  Patch patch;
  std::int64_t inner_outputs = product_of(windows, &Window::outputs);
  for (const Window& window : windows) {
    inner_outputs /= window.outputs.constant();
    const Patch line = patch_along(window, output / inner_outputs % window.outputs.constant());
    Positions positions;
    for (const std::int64_t outer : patch.positions) {
      for (const std::int64_t inner : line.positions) {
        positions.push_back(outer * window.size.constant() + inner);
      }
    }
    patch = {std::move(positions), patch.first * window.size.constant() + line.first,
             patch.count_with_padding * line.count_with_padding};
  }
  return patch;
}

/// Calls `visit(patch, start of its plane, its index in pooled)` for each element of `pooled`.
void for_each_patch(const Array& pooled, const Windows& windows,
                    const std::function<void(const Patch&, std::int64_t, std::int64_t)>& visit) {
  const std::int64_t count = pooled.numel();
  const std::int64_t outputs = product_of(windows, &Window::outputs);
  const std::int64_t plane_size = product_of(windows, &Window::size);
  for (std::int64_t output = 0; output < std::min(outputs, count); ++output) {
    const Patch patch = patch_at(windows, output);
    for (std::int64_t plane = 0; plane * outputs < count; ++plane) {
      visit(patch, plane * plane_size, plane * outputs + output);
    }
  }
}

template <class Wide>
Wide lowest(DType dtype) {
  if constexpr (std::is_integral_v<Wide>) {
    return ir::is_signed(dtype) ? INT64_MIN >> (64 - 8 * size_of(dtype)) : 0;
  } else {
    return -std::numeric_limits<Wide>::infinity();
  }
}

template <class Wide>
void find_maxima(const Arrays& outs, const Array& input, const Windows& windows) {
  const std::vector<Wide> values = read_elements<Wide>(input);
  std::vector<Wide> maxima(outs[0].numel(), lowest<Wide>(input.dtype));
  Positions indices(maxima.size());
  for_each_patch(outs[0], windows, [&](const Patch& patch, std::int64_t plane, std::int64_t at) {
    indices[at] = patch.first;
    for (const std::int64_t position : patch.positions) {
      const Wide value = values[plane + position];
      if (value > maxima[at] || std::isnan(value)) {
        maxima[at] = value;
        indices[at] = position;
      }
    }
  });
  write_elements(outs[0], maxima);
  if (outs.size() > 1) {
    write_elements(outs[1], indices);
  }
}

void max_pool(const Arrays& outs, const ir::Call<Array>& call) {
  with_ordered_type(outs[0].dtype, [&]<class Wide>(Wide) {
    find_maxima<Wide>(outs, call.operands[0], ir::plan_pooling(ir::types_of(call)).windows);
  });
}

void max_pool_backward(const Arrays& outs, const ir::Call<Array>& call) {
  const Windows windows = ir::plan_pooling(ir::types_of(call)).windows;
  const std::int64_t outputs = product_of(windows, &Window::outputs);
  const std::int64_t plane_size = product_of(windows, &Window::size);
  const auto gradients = read_elements<double>(call.operands[0]);
  const auto indices = read_elements<std::int64_t>(call.operands.back());
  std::vector<double> totals(outs[0].numel());
  for (std::int64_t at = 0; at < std::ssize(indices); ++at) {
    const std::int64_t position =
        checked_index(call.op->name, indices[at], plane_size, ir::Negatives::rejected);
    totals[at / outputs * plane_size + position] += gradients[at];
  }
  write_elements(outs[0], totals);
}

std::int64_t divisor_of(const Patch& patch, const ir::Pooling& plan) {
  return plan.divisor.value_or(plan.counts_padding ? patch.count_with_padding
                                                   : std::ssize(patch.positions));
}

template <class Wide>
void find_averages(const Array& out, const Array& input, const ir::Pooling& plan) {
  const std::vector<Wide> values = read_elements<Wide>(input);
  std::vector<Wide> averages(out.numel());
  for_each_patch(out, plan.windows, [&](const Patch& patch, std::int64_t plane, std::int64_t at) {
    Accumulator<Wide> total = 0;
    for (const std::int64_t position : patch.positions) {
      total += values[plane + position];
    }
    const auto divisor = static_cast<Wide>(divisor_of(patch, plan));
    // The lowest integer over -1 would trap.
    averages[at] = divisor == -1 ? static_cast<Wide>(-total) : static_cast<Wide>(total) / divisor;
  });
  write_elements(out, averages);
}

void average_pool(const Arrays& outs, const ir::Call<Array>& call) {
  const bool is_real = ir::is_floating(outs[0].dtype);
  const auto find = is_real ? find_averages<double> : find_averages<std::int64_t>;
  find(outs[0], call.operands[0], ir::plan_pooling(ir::types_of(call)));
}

void average_pool_backward(const Arrays& outs, const ir::Call<Array>& call) {
  const ir::Pooling plan = ir::plan_pooling(ir::types_of(call));
  const auto gradients = read_elements<double>(call.operands[0]);
  std::vector<double> totals(outs[0].numel());
  const auto share_out = [&](const Patch& patch, std::int64_t plane, std::int64_t at) {
    const double share = gradients[at] / static_cast<double>(divisor_of(patch, plan));
    for (const std::int64_t position : patch.positions) {
      totals[plane + position] += share;
    }
  };
  for_each_patch(call.operands[0], plan.windows, share_out);
  write_elements(outs[0], totals);
}

constexpr std::int64_t in_padding = -1;

/// Where in its plane a tap is at each output. Both count in row-major order.
Positions track_of(const Windows& windows, std::int64_t tap) {
  Positions track{0};
  std::int64_t inner_taps = product_of(windows, &Window::taps);
  for (const Window& window : windows) {
    inner_taps /= window.taps;
    const std::int64_t size = window.size.constant();
    const std::int64_t start = tap / inner_taps % window.taps * window.dilation - window.padding;
    Positions finer;
    for (const std::int64_t outer : track) {
      for (std::int64_t output = 0; output < window.outputs.constant(); ++output) {
        const std::int64_t position = start + output * window.stride;
        const bool is_inside = outer != in_padding && position >= 0 && position < size;
        finer.push_back(is_inside ? outer * size + position : in_padding);
      }
    }
    track = std::move(finer);
  }
  return track;
}

template <class Wide>
void add_product(Wide& total, Wide left, Wide right) {
  using Number = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
  total = static_cast<Wide>(Number(left) * Number(right) + Number(total));
}

/// The three parties to a convolution. Any one of them is a sum of products of the other two.
enum class Party : std::uint8_t { images, filters, feature_maps };

/// Adds the terms that one weight takes part in, over one plane.
template <class Wide>
void add_terms(Party sought, const Positions& track, Wide* image, Wide& weight, Wide* map) {
  for (std::size_t output = 0; output < track.size(); ++output) {
    Wide padding{};
    Wide& pixel = track[output] == in_padding ? padding : image[track[output]];
    if (sought == Party::feature_maps) {
      add_product(map[output], pixel, weight);
    } else if (sought == Party::images) {
      add_product(pixel, map[output], weight);
    } else {
      add_product(weight, pixel, map[output]);
    }
  }
}

/// `parties` are in the order of Party. The sought one is written, starting from `initial`.
template <class Wide>
void convolve(const ir::Convolution& plan, const Arrays& parties, Party sought,
              const std::optional<Array>& initial) {
  const auto which = static_cast<std::size_t>(sought);
  std::vector<std::vector<Wide>> values;
  for (const Array& party : parties) {
    const bool is_given = values.size() != which;
    values.push_back(is_given ? read_elements<Wide>(party) : std::vector<Wide>(party.numel()));
  }
  if (initial) {
    values[which] = read_elements<Wide>(broadcast_to(*initial, parties[which].sizes));
  }
  const std::int64_t taps = product_of(plan.windows, &Window::taps);
  const std::int64_t plane_size = product_of(plan.windows, &Window::size);
  const std::int64_t channels = plan.channels.constant();
  const std::int64_t features = plan.features.constant();
  const std::int64_t maps = plan.batch.constant() * plan.groups * features;
  for (std::int64_t tap = 0; tap < taps && maps * channels > 0; ++tap) {
    const Positions track = track_of(plan.windows, tap);
    for (std::int64_t map = 0; map < maps; ++map) {
      const std::int64_t filter = map % (plan.groups * features);
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        add_terms(sought, track, &values[0][(map / features * channels + channel) * plane_size],
                  values[1][(filter * channels + channel) * taps + tap],
                  &values[2][map * track.size()]);
      }
    }
  }
  write_elements(parties[which], values[which]);
}

void convolution(const Arrays& outs, const ir::Call<Array>& call) {
  const ir::Convolution plan = ir::plan_convolution(ir::types_of(call));
  const Array& input = call.operands[0];
  const Array& weight = call.operands[1];
  auto bias = call.get<std::optional<Array>>(2);
  if (bias) {
    bias->sizes.resize(plan.windows.size() + 1, 1);
    bias->strides.resize(plan.windows.size() + 1, 0);
  }
  with_wide_type(input.dtype, [&]<class Wide>(Wide) {
    if (plan.transposed) {
      convolve<Wide>(plan, {outs[0], weight, input}, Party::images, bias);
    } else {
      convolve<Wide>(plan, {input, weight, outs[0]}, Party::feature_maps, bias);
    }
  });
}

void convolution_backward(const Arrays& outs, const ir::Call<Array>& call) {
  const ir::Convolution plan = ir::plan_convolution(ir::types_of(call));
  const Array& gradient = call.operands[0];
  const Array& input = call.operands[1];
  const Array& weight = call.operands[2];
  if (plan.transposed) {
    convolve<double>(plan, {gradient, weight, outs[0]}, Party::feature_maps, {});
    convolve<double>(plan, {gradient, outs[1], input}, Party::filters, {});
  } else {
    convolve<double>(plan, {outs[0], weight, gradient}, Party::images, {});
    convolve<double>(plan, {input, outs[1], gradient}, Party::filters, {});
  }
  std::vector<double> totals;
  for (const std::span<double> row : Rows<double>(gradient, ir::other_axes({1}, gradient.rank()))) {
    totals.push_back(sum_of(row, std::identity{}));
  }
  write_elements(outs[2], totals);
}

}  // namespace

std::vector<Kernel> window_kernels() {
  std::vector<Kernel> entries;
  const auto add = [&](ir::WindowOps kind, Kernel::Function function) {
    for (const std::string_view name : ir::ops_of(kind)) {
      entries.push_back({name, function});
    }
  };
  add(ir::WindowOps::max_pool, max_pool);
  add(ir::WindowOps::max_pool_backward, max_pool_backward);
  add(ir::WindowOps::average_pool, average_pool);
  add(ir::WindowOps::average_pool_backward, average_pool_backward);
  add(ir::WindowOps::convolution, convolution);
  add(ir::WindowOps::convolution_backward, convolution_backward);
  return entries;
}

}  // namespace frit::runtime::eager
