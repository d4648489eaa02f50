// Ops that move elements into other memory without changing them.

#include <algorithm>
#include <numeric>

#include "ir/base/dtypes.h"
#include "ir/ops/basic/views.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

using Types = std::vector<TensorType>;

/// The order of a result's axes in memory: the logical one, unless every source has channels last.
Axes format_of(const Types& sources, std::int64_t rank) {
  const auto has_channels_last = [](const TensorType& source) {
    return channels_last_order(source).has_value();
  };
  if (std::ranges::all_of(sources, has_channels_last)) {
    return channels_last_order(sources.front()).value();
  }
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

TensorType in_format_of(const Types& sources, DType dtype, const Shape& sizes) {
  return TensorType::dense(dtype, sizes, format_of(sources, std::ssize(sizes)));
}

TensorType flip(const TensorType& input, const Axes& dims) {
  wrap_axes(dims, input.rank());
  return laid_out_like({&input, 1}, input.dtype, input.sizes);
}

TensorType roll(const TensorType& input, const Shape& shifts, const Axes& dims) {
  if (shifts.size() != std::max<std::size_t>(dims.size(), 1)) {
    fail(Error::Kind::argument, "there must be one shift for each axis, got {} for {}",
         shifts.size(), dims.size());
  }
  if (dims.empty()) {
    return TensorType::contiguous(input.dtype, input.sizes);
  }
  for (const std::int64_t dim : dims) {
    existing_axis(input, dim);
  }
  return in_format_of({input}, input.dtype, input.sizes);
}

TensorType repeat(const TensorType& input, const Shape& repeats) {
  const std::int64_t added = std::ssize(repeats) - input.rank();
  if (added < 0) {
    fail(Error::Kind::argument, "repeats must cover all {} axes, got {}", input.rank(),
         repeats.size());
  }
  Shape sizes;
  for (const SymInt& count : repeats) {
    if (guard_less(count, 0)) {
      fail(Error::Kind::argument, "repeats must not be negative, got {}", example_of(count));
    }
    const std::int64_t axis = std::ssize(sizes) - added;
    sizes.push_back(axis < 0 ? count : count * input.sizes[axis]);
  }
  return TensorType::contiguous(input.dtype, sizes);
}

DType common_dtype(const Types& tensors) {
  if (tensors.empty()) {
    fail(Error::Kind::argument, "tensors must not be empty");
  }
  DType dtype = tensors.front().dtype;
  for (const TensorType& tensor : tensors) {
    dtype = promote(dtype, tensor.dtype);
  }
  return dtype;
}

/// Checks that tensor `position` has the expected sizes on every axis but `free_axis`.
void check_piece(const Types& tensors, std::size_t position, const Shape& expected,
                 std::optional<std::int64_t> free_axis) {
  const TensorType& piece = tensors[position];
  if (piece.sizes.size() != expected.size()) {
    fail(Error::Kind::shape, "tensor {} must have {} axes, got {}", position, expected.size(),
         piece.rank());
  }
  for (std::int64_t axis = 0; axis < piece.rank(); ++axis) {
    if (axis != free_axis && !guard_equal(piece.sizes[axis], expected[axis])) {
      fail(Error::Kind::shape, "tensor {} must have size {} on axis {}, got {}", position,
           example_of(expected[axis]), axis, example_of(piece.sizes[axis]));
    }
  }
}

TensorType cat(const Types& tensors, std::int64_t dim) {
  const DType dtype = common_dtype(tensors);
  if (std::ranges::min_element(tensors, {}, &TensorType::rank)->rank() == 0) {
    fail(Error::Kind::shape,
         "every tensor must have at least one axis; stack joins those of rank 0");
  }
  Shape sizes = std::ranges::max_element(tensors, {}, &TensorType::rank)->sizes;
  // A tensor of shape [0] is a piece of nothing, which fits any others and any axis.
  const auto is_nothing = [](const TensorType& tensor) {
    return tensor.rank() == 1 && guard_equal(tensor.sizes[0], 0);
  };
  if (dim != 0 && dim != -1 && std::ranges::all_of(tensors, is_nothing)) {
    return TensorType::contiguous(dtype, {0});
  }
  const std::int64_t axis = wrap_axis(dim, std::ssize(sizes));
  SymInt length = 0;
  for (std::size_t position = 0; position < tensors.size(); ++position) {
    if (sizes.size() == 1 || !is_nothing(tensors[position])) {
      check_piece(tensors, position, sizes, axis);
      length = length + tensors[position].sizes[axis];
    }
  }
  sizes[axis] = length;
  return in_format_of(tensors, dtype, sizes);
}

TensorType stack(const Types& tensors, std::int64_t dim) {
  const DType dtype = common_dtype(tensors);
  Shape sizes = tensors.front().sizes;
  const std::int64_t axis = wrap_axis(dim, std::ssize(sizes) + 1);
  for (std::size_t position = 1; position < tensors.size(); ++position) {
    check_piece(tensors, position, sizes, std::nullopt);
  }
  // A new axis goes just outside the one that follows it.
  Axes order = format_of(tensors, std::ssize(sizes));
  if (axis == std::ssize(sizes)) {
    std::ranges::sort(order);
  }
  const auto place = std::ranges::find(order, axis) - order.begin();
  for (std::int64_t& other : order) {
    other += other >= axis ? 1 : 0;
  }
  order.insert(order.begin() + place, axis);
  sizes.insert(sizes.begin() + axis, tensors.size());
  return TensorType::dense(dtype, sizes, order);
}

/// The modes that read the input take one channel axis, and perhaps a batch axis, before those that
/// they pad.
void check_padding_mode(const TensorType& input, std::int64_t padded_axes,
                        const std::string& mode) {
  if (mode != "reflect" && mode != "replicate" && mode != "circular") {
    fail(Error::Kind::argument, "mode must be constant, reflect, replicate or circular, got '{}'",
         mode);
  }
  const std::int64_t leading = input.rank() - padded_axes;
  if (padded_axes < 1 || padded_axes > 3 || leading < 1 || leading > 2) {
    fail(Error::Kind::unsupported,
         "mode {} pads 1 to 3 axes that follow 1 or 2 others, got {} of {}", mode, padded_axes,
         input.rank());
  }
}

void check_padding(const SymInt& size, const SymInt& before, const SymInt& after,
                   const std::string& mode) {
  const SymInt kept = size + min(before, 0) + min(after, 0);
  const SymInt widest = max(before, after);
  const auto require = [&](bool holds, std::string_view rule) {
    if (!holds) {
      fail(Error::Kind::shape, "cannot pad an axis of size {} by ({}, {}): {}", example_of(size),
           example_of(before), example_of(after), rule);
    }
  };
  if (mode == "constant" || mode == "circular") {
    require(guard_at_most(0, kept), "that removes more than there is");
  } else {
    require(guard_less(0, min(size, size + before + after)), "neither side may be empty");
  }
  if (mode == "reflect") {
    require(guard_less(widest, size), "a reflection must be shorter than the axis");
  } else if (mode == "circular") {
    require(guard_at_most(widest, kept), "that wraps around more than once");
  }
}

TensorType pad(const TensorType& input, const Shape& amounts, const std::string& mode,
               const std::optional<TensorType>& value) {
  const std::int64_t padded_axes = std::ssize(amounts) / 2;
  if (amounts.size() % 2 != 0 || padded_axes > input.rank()) {
    fail(Error::Kind::argument, "pad must hold a pair for each of at most {} axes, got {} numbers",
         input.rank(), amounts.size());
  }
  if (mode != "constant") {
    check_padding_mode(input, padded_axes, mode);
  }
  if (value && (mode != "constant" || value->rank() != 0)) {
    fail(Error::Kind::argument, "value must be one number, and only mode constant takes it");
  }
  Shape sizes = input.sizes;
  for (std::int64_t pair = 0; pair < padded_axes; ++pair) {
    SymInt& size = sizes[input.rank() - 1 - pair];
    check_padding(size, amounts[2 * pair], amounts[2 * pair + 1], mode);
    size = size + amounts[2 * pair] + amounts[2 * pair + 1];
  }
  if (mode == "circular") {
    return TensorType::contiguous(input.dtype, sizes);
  }
  const auto crops = [](const SymInt& amount) { return provably_nonnegative(-amount); };
  if (mode == "constant" && std::ranges::all_of(amounts, crops)) {
    const TensorType kept{input.dtype, sizes, input.strides};
    return laid_out_like({&kept, 1}, input.dtype, sizes);
  }
  return in_format_of({input}, input.dtype, sizes);
}

Results copy_into(const TensorType& destination, const TensorType& source) {
  const Shape sizes = broadcast_shapes(destination.sizes, source.sizes);
  if (!std::ranges::equal(sizes, destination.sizes, guard_equal)) {
    fail(Error::Kind::shape, "the source does not broadcast to the destination's shape");
  }
  if (!guard_distinct_elements(destination)) {
    fail(Error::Kind::argument,
         "elements of the destination may share memory (strides {}); clone it first",
         example_text(destination.strides));
  }
  return Results::views({destination});
}

/// A write checks names, but leaves its target's as they are.
Names target_names(const Call<TensorType>& call, const TensorType& result) {
  unified_names(call, result);
  return call.operands.front().names;
}

TensorType bitcast(const TensorType& input, DType dtype) {
  const auto is_plain = [](DType each) { return is_floating(each) || is_integer(each); };
  if (size_of(dtype) != size_of(input.dtype) || !is_plain(dtype) || !is_plain(input.dtype)) {
    fail(Error::Kind::dtype, "cannot read {} as {}", name_of(input.dtype), name_of(dtype));
  }
  return TensorType::contiguous(dtype, input.sizes);
}

TensorType require(const TensorType& condition) {
  if (condition.dtype != DType::boolean) {
    fail(Error::Kind::dtype, "the condition must be bool, got {}", name_of(condition.dtype));
  }
  return TensorType::contiguous(DType::boolean, condition.sizes);
}

}  // namespace

std::vector<OpRow> copy_rows() {
  return {
      {"flip(Tensor input, axis[] dims) -> Tensor", rule<flip>, {.names = leading_names}},
      {"roll(Tensor input, int[] shifts, axis[] dims=[]) -> Tensor",
       rule<roll>,
       {.names = leading_names}},
      {"repeat(Tensor input, int[] repeats) -> Tensor", rule<repeat>, {.names = trailing_names}},
      {"cat(Tensor[] tensors, axis dim=0) -> Tensor", rule<cat>, {.names = unified_names}},
      {"stack(Tensor[] tensors, axis dim=0) -> Tensor", rule<stack>, {.names = inserted_names}},
      {"pad(Tensor input, int[] pad, str mode=\"constant\", Operand? value=None) -> Tensor",
       rule<pad>,
       {.names = leading_names}},
      {"copy_(Tensor input, Operand src) -> Tensor",
       rule<copy_into>,
       {.writes = true, .names = target_names}},
      // These two serve the lowerings of the torch.compile backend. The second copies its
      // condition, and raises with the message unless all of it holds.
      {"bitcast(Tensor input, dtype dtype) -> Tensor", rule<bitcast>},
      {"require(Tensor condition, str message) -> Tensor", rule<require>, {.may_raise = true}},
  };
}

}  // namespace frit::ir
