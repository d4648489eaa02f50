// Pooling and convolution. One row here stands for the op in each rank, and rules read arguments by
// name, so that forward and backward ops share them.

#include "ir/ops/layers/windows.h"

#include <algorithm>
#include <array>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/names.h"
#include "ir/ops/rows.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

using TypedCall = Call<TensorType>;

/// Nothing if the op has no such parameter, or it is None.
template <class Wanted>
std::optional<Wanted> argument(const TypedCall& call, std::string_view name) {
  const std::vector<Parameter>& parameters = call.op->parameters;
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  if (found == parameters.end()) {
    return std::nullopt;
  }
  return call.get<std::optional<Wanted>>(found - parameters.begin());
}

bool is_backward(const TypedCall& call) {
  return call.op->name.ends_with("_backward");
}

const TensorType& input_of(const TypedCall& call) {
  return call.operands.at(is_backward(call) ? 1 : 0);
}

/// The number in a name such as "avg_pool2d", or 0.
std::int64_t rank_in_name(const TypedCall& call) {
  const std::size_t digit = call.op->name.find_first_of("123");
  return digit == std::string::npos ? 0 : call.op->name[digit] - '0';
}

std::int64_t bounded(std::string_view name, const SymInt& given, std::int64_t lowest) {
  const std::int64_t value = guard_value(given);
  if (value < lowest || value > INT32_MAX) {
    fail(Error::Kind::argument, "{} must be from {} to {}, got {}", name, lowest, INT32_MAX, value);
  }
  return value;
}

/// Sets one field of every window, if the call gives it. An empty list gives nothing.
void read_field(const TypedCall& call, std::string_view name, std::int64_t lowest, Windows& windows,
                std::int64_t Window::* field) {
  const Shape given = argument<Shape>(call, name).value_or(Shape{});
  if (given.empty()) {
    return;
  }
  const Shape values = per_axis(name, given, std::ssize(windows));
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    windows[axis].*field = bounded(name, values[axis], lowest);
  }
}

Windows windows_over(const TensorType& input, std::int64_t count) {
  if (input.rank() != count + 1 && input.rank() != count + 2) {
    fail(Error::Kind::shape, "the input must have rank {} or, with a batch, {}", count + 1,
         count + 2);
  }
  Windows windows;
  for (std::int64_t axis = input.rank() - count; axis < input.rank(); ++axis) {
    windows.push_back({.size = input.sizes[axis]});
  }
  return windows;
}

std::int64_t span_of(const Window& window) {
  return (window.taps - 1) * window.dilation + 1;
}

void count_outputs(Window& window) {
  const SymInt room = window.size + 2 * window.padding + window.overhang - span_of(window);
  if (guard_less(room, 0)) {
    fail(Error::Kind::shape, "a window that spans {} does not fit size {} with padding {}",
         span_of(window), example_of(window.size), window.padding);
  }
  window.outputs = floor_div(room, window.stride) + 1;
}

void require_like(std::string_view name, const TensorType& given, DType dtype, const Shape& sizes) {
  if (given.dtype != dtype) {
    fail(Error::Kind::dtype, "{} must be {}, got {}", name, name_of(dtype), name_of(given.dtype));
  }
  if (!std::ranges::equal(given.sizes, sizes, guard_equal)) {
    fail(Error::Kind::shape, "{} must have sizes {}", name, example_text(sizes));
  }
}

void slide_windows(const TypedCall& call, const Shape& kernel_size, Windows& windows) {
  const Shape taps = per_axis("kernel_size", kernel_size, std::ssize(windows));
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    windows[axis].taps = bounded("kernel_size", taps[axis], 1);
    windows[axis].stride = windows[axis].taps;
  }
  read_field(call, "stride", 1, windows, &Window::stride);
  read_field(call, "padding", 0, windows, &Window::padding);
  read_field(call, "dilation", 1, windows, &Window::dilation);
  const bool ceil_mode = argument<bool>(call, "ceil_mode").value_or(false);
  for (Window& window : windows) {
    if (window.padding > window.taps / 2) {
      fail(Error::Kind::argument, "padding must be at most half of kernel_size, got {} for {}",
           window.padding, window.taps);
    }
    // A partial window counts only if it starts before the far padding.
    if (ceil_mode) {
      window.overhang = std::min(window.stride - 1, span_of(window) - 1 - window.padding);
    }
    count_outputs(window);
  }
}

void adapt_windows(const TypedCall& call, Windows& windows) {
  const std::int64_t count = std::ssize(windows);
  const TensorType& first = call.operands[0];
  if (first.rank() != input_of(call).rank()) {
    fail(Error::Kind::shape, "grad_output must have the input's rank");
  }
  const Shape last_sizes(first.sizes.end() - count, first.sizes.end());
  const Shape outputs =
      per_axis("output_size", argument<Shape>(call, "output_size").value_or(last_sizes), count);
  bool are_even = true;
  for (std::int64_t axis = 0; axis < count; ++axis) {
    Window& window = windows[axis];
    window.outputs = outputs[axis];
    are_even = are_even && window.size.is_constant() && window.outputs.is_constant() &&
               window.outputs.constant() > 0 && mod(window.size, window.outputs) == 0;
  }
  for (Window& window : windows) {
    window.is_adaptive = !are_even;
    if (are_even) {
      window.taps = window.size.constant() / window.outputs.constant();
      window.stride = window.taps;
    }
  }
}

TensorType laid_out(DType dtype, const Shape& sizes, bool channels_last) {
  if (!channels_last) {
    return TensorType::contiguous(dtype, sizes);
  }
  Axes order = other_axes({1}, std::ssize(sizes));
  order.push_back(1);
  return TensorType::dense(dtype, sizes, order);
}

/// As in PyTorch, where a sequence is an image of one row.
bool has_channels_last(TensorType type) {
  if (type.rank() == 3) {
    type.strides.insert(type.strides.begin() + 2, type.sizes[2] * type.strides[2]);
    type.sizes.insert(type.sizes.begin() + 2, 1);
  }
  return channels_last_order(type).has_value();
}

bool pools_channels_last(const TypedCall& call) {
  const TensorType& input = input_of(call);
  const std::int64_t count = rank_in_name(call);
  const std::string& name = call.op->name;
  if (input.rank() != count + 2 || name == "max_pool1d" ||
      (count == 3 && !name.starts_with("max_pool"))) {
    return false;
  }
  return has_channels_last(input);
}

void require_poolable(const TypedCall& call) {
  const DType dtype = input_of(call).dtype;
  const std::string& name = call.op->name;
  const bool takes_integers = name.starts_with("max_pool") && !is_backward(call);
  const bool takes_i64 = name.starts_with("avg_pool") && !is_backward(call);
  if (!is_floating(dtype) && !(takes_integers && is_integer(dtype)) &&
      !(takes_i64 && dtype == DType::i64)) {
    fail(Error::Kind::dtype, "does not take {}", name_of(dtype));
  }
}

Results pool(const TypedCall& call) {
  const TensorType& input = input_of(call);
  require_poolable(call);
  const Windows windows = plan_pooling(call).windows;
  const Shape sizes = extended(leading_sizes(input.sizes, windows), windows, &Window::outputs);
  const bool is_last = pools_channels_last(call);
  if (is_backward(call)) {
    require_like("grad_output", call.operands[0], input.dtype, sizes);
    if (const auto indices = argument<TensorType>(call, "indices")) {
      require_like("indices", *indices, DType::i64, sizes);
    }
    return laid_out(input.dtype, input.sizes, is_last);
  }
  if (call.op->result_names.empty()) {
    return laid_out(input.dtype, sizes, is_last);
  }
  return std::vector{laid_out(input.dtype, sizes, is_last), laid_out(DType::i64, sizes, is_last)};
}

const TensorType& weight_of(const TypedCall& call) {
  return call.operands.at(is_backward(call) ? 2 : 1);
}

void pad_as_named(const std::string& padding, Window& window) {
  if (padding != "same" && padding != "valid") {
    fail(Error::Kind::argument, "padding must be numbers, same or valid, got {:?}", padding);
  }
  if (padding == "same") {
    if (window.stride != 1) {
      fail(Error::Kind::argument, "same padding needs a stride of 1, got {}", window.stride);
    }
    window.padding = (span_of(window) - 1) / 2;
    window.overhang = (span_of(window) - 1) % 2;
  }
}

/// Makes the input's sizes the outputs, and finds the sizes that would give them.
void transpose_windows(const TypedCall& call, Windows& windows) {
  const Shape given = argument<Shape>(call, "output_padding").value_or(Shape{});
  const Shape extras = per_axis("output_padding", given, std::ssize(windows));
  for (std::size_t axis = 0; axis < windows.size(); ++axis) {
    Window& window = windows[axis];
    const std::int64_t extra = bounded("output_padding", extras[axis], 0);
    if (extra >= std::max(window.stride, window.dilation)) {
      fail(Error::Kind::argument, "output_padding must be below stride or dilation, got {}", extra);
    }
    window.outputs = window.size;
    window.size =
        (window.outputs - 1) * window.stride + span_of(window) + extra - 2 * window.padding;
    if (guard_less(window.size, 1)) {
      fail(Error::Kind::shape, "padding {} leaves no output", window.padding);
    }
  }
}

Windows filter_windows(const TypedCall& call, std::int64_t count, bool transposed) {
  const TensorType& input = input_of(call);
  Windows windows = windows_over(input, count);
  require_nonempty(input, input.rank() - count);
  for (std::int64_t axis = 0; axis < count; ++axis) {
    windows[axis].taps = bounded("a filter's size", weight_of(call).sizes[axis + 2], 1);
  }
  read_field(call, "stride", 1, windows, &Window::stride);
  read_field(call, "dilation", 1, windows, &Window::dilation);
  if (call.op->name.ends_with(".padding")) {
    for (Window& window : windows) {
      pad_as_named(argument<std::string>(call, "padding").value_or(""), window);
    }
  } else {
    read_field(call, "padding", 0, windows, &Window::padding);
  }
  if (transposed) {
    transpose_windows(call, windows);
  } else {
    std::ranges::for_each(windows, count_outputs);
  }
  return windows;
}

Results convolve(const TypedCall& call) {
  const TensorType& input = input_of(call);
  const TensorType& weight = weight_of(call);
  if (input.dtype == DType::boolean || (is_backward(call) && !is_floating(input.dtype))) {
    fail(Error::Kind::dtype, "does not take {}", name_of(input.dtype));
  }
  require_like("weight", weight, input.dtype, weight.sizes);
  const Convolution plan = plan_convolution(call);
  Shape sizes = leading_sizes(input.sizes, plan.windows);
  const SymInt made = plan.transposed ? plan.channels * plan.groups : weight.sizes[0];
  sizes.back() = made;
  sizes = extended(sizes, plan.windows, plan.transposed ? &Window::size : &Window::outputs);
  if (const auto bias = argument<TensorType>(call, "bias")) {
    require_like("bias", *bias, input.dtype, {made});
  }

  const bool keeps_layout =
      input.rank() == weight.rank() && (input.rank() <= 4 || widened(input.dtype) == DType::f32);
  const bool is_last = keeps_layout && (channels_last_order(input) || has_channels_last(weight));
  if (!is_backward(call)) {
    return laid_out(input.dtype, sizes, is_last);
  }
  require_like("grad_output", call.operands[0], input.dtype, sizes);
  return std::vector{laid_out(input.dtype, input.sizes, is_last),
                     laid_out(input.dtype, weight.sizes, is_last),
                     TensorType::contiguous(input.dtype, {made})};
}

/// In `schema`, "{}" stands for each rank from `lowest_rank` to 3.
struct Family {
  WindowOps kind;
  std::int64_t lowest_rank;
  std::string_view schema;
};

constexpr auto families = std::to_array<Family>({
    {WindowOps::max_pool, 1,
     "max_pool{}d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, "
     "int[] dilation=1, bool ceil_mode=False) -> Tensor"},
    {WindowOps::max_pool, 1,
     "max_pool{}d_with_indices(Tensor input, int[] kernel_size, int[]? stride=None, "
     "int[] padding=0, int[] dilation=1, bool ceil_mode=False) -> (Tensor values, Tensor indices)"},
    {WindowOps::max_pool, 1, "adaptive_max_pool{}d(Tensor input, int[] output_size) -> Tensor"},
    {WindowOps::max_pool, 1,
     "adaptive_max_pool{}d_with_indices(Tensor input, int[] output_size)"
     " -> (Tensor values, Tensor indices)"},
    {WindowOps::max_pool_backward, 2,
     "max_pool{}d_with_indices_backward(Tensor grad_output, Tensor input, int[] kernel_size, "
     "int[] stride, int[] padding, int[] dilation, bool ceil_mode, Tensor indices) -> Tensor"},
    {WindowOps::max_pool_backward, 2,
     "adaptive_max_pool{}d_backward(Tensor grad_output, Tensor input, Tensor indices) -> Tensor"},
    {WindowOps::average_pool, 1,
     "avg_pool{}d(Tensor input, int[] kernel_size, int[]? stride=None, int[] padding=0, "
     "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor"},
    {WindowOps::average_pool, 1, "adaptive_avg_pool{}d(Tensor input, int[] output_size) -> Tensor"},
    {WindowOps::average_pool_backward, 2,
     "avg_pool{}d_backward(Tensor grad_output, Tensor input, int[] kernel_size, int[] stride, "
     "int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor"},
    {WindowOps::average_pool_backward, 2,
     "adaptive_avg_pool{}d_backward(Tensor grad_output, Tensor input) -> Tensor"},
    {WindowOps::convolution, 1,
     "conv{}d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, "
     "int[] dilation=1, int groups=1) -> Tensor"},
    {WindowOps::convolution, 1,
     "conv{}d.padding(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, "
     "str padding=\"valid\", int[] dilation=1, int groups=1) -> Tensor"},
    {WindowOps::convolution, 1,
     "conv_transpose{}d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, "
     "int[] padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) -> Tensor"},
    // These two take their rank from the weight.
    {WindowOps::convolution, 3,
     "convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, "
     "int[] dilation, bool transposed, int[] output_padding, int groups) -> Tensor"},
    {WindowOps::convolution_backward, 3,
     "convolution_backward(Tensor grad_output, Tensor input, Tensor weight, int[] stride, "
     "int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups)"
     " -> (Tensor grad_input, Tensor grad_weight, Tensor grad_bias)"},
});

std::vector<std::string> schemas_of(const Family& family) {
  std::vector<std::string> schemas;
  for (std::int64_t rank = family.lowest_rank; rank <= 3; ++rank) {
    schemas.push_back(fmt::format(fmt::runtime(family.schema), rank));
  }
  return schemas;
}

}  // namespace

Shape leading_sizes(const Shape& sizes, const Windows& windows) {
  return {sizes.begin(), sizes.end() - std::ssize(windows)};
}

Shape per_axis(std::string_view name, Shape values, std::int64_t count) {
  if (values.size() != 1 && std::ssize(values) != count) {
    fail(Error::Kind::argument, "{} takes one value, or one for each of {} axes, got {}", name,
         count, example_text(values));
  }
  values.resize(count, SymInt(values.front()));
  return values;
}

void require_nonempty(const TensorType& input, std::int64_t first) {
  for (std::int64_t axis = first; axis < input.rank(); ++axis) {
    if (guard_less(input.sizes[axis], 1)) {
      fail(Error::Kind::shape, "axis {} of the input must not be empty", axis);
    }
  }
}

Pooling plan_pooling(const Call<TensorType>& call) {
  const TensorType& input = input_of(call);
  const std::int64_t count = rank_in_name(call);
  Pooling plan{.windows = windows_over(input, count),
               .counts_padding = argument<bool>(call, "count_include_pad").value_or(false),
               .divisor = argument<std::int64_t>(call, "divisor_override")};
  const bool takes_no_channels = call.op->name.starts_with("adaptive_avg");
  require_nonempty(input, input.rank() - count - (takes_no_channels ? 0 : 1));
  if (plan.divisor == 0) {
    fail(Error::Kind::argument, "divisor_override must not be 0");
  }
  if (const auto kernel_size = argument<Shape>(call, "kernel_size")) {
    slide_windows(call, *kernel_size, plan.windows);
  } else {
    adapt_windows(call, plan.windows);
  }
  return plan;
}

Convolution plan_convolution(const Call<TensorType>& call) {
  const TensorType& input = input_of(call);
  const TensorType& weight = weight_of(call);
  const std::int64_t count = weight.rank() - 2;
  if (const std::int64_t named = rank_in_name(call); named != 0 && count != named) {
    fail(Error::Kind::shape, "weight must have rank {}", named + 2);
  }
  if (rank_in_name(call) == 0 && (count < 1 || count > 3 || input.rank() != weight.rank())) {
    fail(Error::Kind::shape, "the input and weight must have one rank, from 3 to 5");
  }
  const bool transposed =
      argument<bool>(call, "transposed").value_or(call.op->name.starts_with("conv_transpose"));
  const std::int64_t groups = bounded("groups", argument<SymInt>(call, "groups").value_or(1), 1);
  Convolution plan{.windows = filter_windows(call, count, transposed),
                   .batch = input.rank() == weight.rank() ? input.sizes[0] : 1,
                   .groups = groups,
                   .channels = weight.sizes[1],
                   .features = floor_div(weight.sizes[0], groups),
                   .transposed = transposed};
  if (guard_less(weight.sizes[0], 1) || !guard_equal(plan.features * groups, weight.sizes[0])) {
    fail(Error::Kind::shape, "the first size of weight must be a positive multiple of {} groups",
         groups);
  }
  const SymInt expected = transposed ? weight.sizes[0] : plan.channels * groups;
  if (!guard_equal(input.sizes.end()[-count - 1], expected)) {
    fail(Error::Kind::shape, "the input must have {} channels for this weight in {} groups",
         example_of(expected), groups);
  }
  return plan;
}

std::vector<std::string_view> ops_of(WindowOps kind) {
  std::vector<std::string_view> names;
  for (const Family& family : families) {
    if (family.kind == kind) {
      for (const std::string& schema : schemas_of(family)) {
        names.push_back(op_named(schema.substr(0, schema.find('(')))->name);
      }
    }
  }
  return names;
}

std::vector<OpRow> window_rows() {
  std::vector<OpRow> rows;
  for (const Family& family : families) {
    const Rule rule = family.kind < WindowOps::convolution ? pool : convolve;
    const OpTraits traits{
        .may_raise = family.kind == WindowOps::max_pool_backward,
        .names = family.kind == WindowOps::convolution_backward ? nullptr : leading_names};
    for (std::string& schema : schemas_of(family)) {
      rows.push_back({std::move(schema), rule, traits});
    }
  }
  return rows;
}

}  // namespace frit::ir
