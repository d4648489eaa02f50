// Ops whose result shares the storage of their input.

#include "ir/ops/basic/views.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/rows.h"
#include "ir/sizes/clamps.h"
#include "ir/types/layout.h"
#include "ir/types/reshape_groups.h"

namespace frit::ir {
namespace {

Results as_view(TensorType type) {
  type.is_number = false;
  return Results::views({std::move(type)});
}

Results alias(const TensorType& input) {
  return as_view(input);
}

// Reshapes.

bool holds_elements_of(const Shape& target, const Shape& source) {
  if (!target.empty()) {
    return guard_equal(product(target), product(source));
  }
  const auto is_one = [](const SymInt& size) { return guard_equal(size, 1); };
  return reshape_groups(source, target) && std::ranges::all_of(source, is_one);
}

/// Fills in a -1, and checks that the sizes hold as many elements as `source`.
Shape resolve_sizes(const Shape& given, const Shape& source) {
  Shape sizes = given;
  SymInt* open = nullptr;
  for (SymInt& size : sizes) {
    if (!guard_less(size, 0)) {
      continue;
    }
    if (open != nullptr || !guard_equal(size, -1)) {
      fail(Error::Kind::shape, "the only negative size allowed is a single -1, got {}",
           example_text(given));
    }
    size = 1;
    open = &size;
  }
  const SymInt count = product(source);
  if (open != nullptr) {
    const SymInt others = canonical(product(sizes));
    if (guard_less(0, others)) {
      const std::optional<SymInt> quotient = exact_div(canonical(count), others);
      *open = quotient ? *quotient : floor_div(count, others);
    } else if (guard_equal(count, 0)) {
      fail(Error::Kind::shape, "the -1 in {} could be any size, as there are no elements",
           example_text(given));
    }
  }
  if (!holds_elements_of(sizes, source)) {
    fail(Error::Kind::shape, "shape {} cannot hold {} elements", example_text(given),
         example_of(count));
  }
  return sizes;
}

Results restrided(const TensorType& input, Shape sizes, Shape strides) {
  return as_view({input.dtype, std::move(sizes), std::move(strides), input.offset});
}

Results view_or_copy(const TensorType& input, const Shape& sizes) {
  if (std::optional<Shape> strides = view_strides(input, sizes)) {
    return restrided(input, sizes, *std::move(strides));
  }
  return TensorType::contiguous(input.dtype, sizes);
}

Results view(const TensorType& input, const Shape& given) {
  const Shape sizes = resolve_sizes(given, input.sizes);
  std::optional<Shape> strides = view_strides(input, sizes);
  if (!strides) {
    // A symbolic size that is 0 or 1 in this call may still permit it.
    const ExactLayouts exact;
    strides = view_strides(input, sizes);
  }
  if (!strides) {
    fail(Error::Kind::shape, "strides {} cannot be viewed as {}; reshape copies where it must",
         example_text(input.strides), example_text(sizes));
  }
  return restrided(input, sizes, *std::move(strides));
}

Results reshape(const TensorType& input, const Shape& given) {
  return view_or_copy(input, resolve_sizes(given, input.sizes));
}

Results flatten(const TensorType& input, std::int64_t start_dim, std::int64_t end_dim) {
  const std::int64_t first = wrap_axis(start_dim, input.rank());
  const std::int64_t last = wrap_axis(end_dim, input.rank());
  if (first > last) {
    fail(Error::Kind::argument, "start_dim {} comes after end_dim {}", start_dim, end_dim);
  }
  if (input.rank() == 0) {
    return view_or_copy(input, {1});
  }
  Shape sizes = input.sizes;
  sizes[first] = product(std::span(input.sizes).subspan(first, last - first + 1));
  sizes.erase(sizes.begin() + first + 1, sizes.begin() + last + 1);
  return view_or_copy(input, sizes);
}

Results unflatten(const TensorType& input, std::int64_t dim, const Shape& given) {
  const std::int64_t axis = existing_axis(input, dim);
  if (given.empty()) {
    fail(Error::Kind::argument, "sizes must not be empty");
  }
  const Shape sizes = resolve_sizes(given, {input.sizes[axis]});
  Shape strides = TensorType::contiguous(input.dtype, sizes).strides;
  for (SymInt& stride : strides) {
    stride = stride * input.strides[axis];
  }
  TensorType split = without_axis(input, axis);
  split.sizes.insert(split.sizes.begin() + axis, sizes.begin(), sizes.end());
  split.strides.insert(split.strides.begin() + axis, strides.begin(), strides.end());
  return as_view(split);
}

Results contiguous(const TensorType& input) {
  return is_contiguous(input) ? as_view(input) : TensorType::contiguous(input.dtype, input.sizes);
}

Results squeeze(const TensorType& input, const std::optional<Axes>& dims) {
  const Axes chosen = wrap_axes(dims.value_or(Axes{}), input.rank());
  TensorType squeezed = input;
  for (std::int64_t axis = input.rank() - 1; axis >= 0; --axis) {
    const bool is_chosen = !dims || std::ranges::find(chosen, axis) != chosen.end();
    if (is_chosen && guard_equal(input.sizes[axis], 1)) {
      squeezed = without_axis(std::move(squeezed), axis);
    }
  }
  return as_view(squeezed);
}

Results unsqueeze(TensorType input, std::int64_t dim) {
  const std::int64_t axis = wrap_axis(dim, input.rank() + 1);
  const SymInt stride = axis < input.rank() ? input.sizes[axis] * input.strides[axis] : 1;
  input.sizes.insert(input.sizes.begin() + axis, 1);
  input.strides.insert(input.strides.begin() + axis, stride);
  return as_view(input);
}

// Permutations.

Results permute(const TensorType& input, const Axes& dims) {
  if (std::ssize(dims) != input.rank()) {
    fail(Error::Kind::argument, "dims must name all {} axes, got {}", input.rank(), dims.size());
  }
  return as_view(permuted(input, wrap_axes(dims, input.rank())));
}

Results transpose(const TensorType& input, std::int64_t first, std::int64_t second) {
  return as_view(permuted(input, transpose_order(input.rank(), first, second)));
}

Results transpose_matrix(const TensorType& input) {
  if (input.rank() > 2) {
    fail(Error::Kind::shape, "the input must have at most 2 axes, got {}", input.rank());
  }
  return transpose(input, 0, -1);
}

Results movedim(const TensorType& input, const Axes& sources, const Axes& destinations) {
  return as_view(permuted(input, movedim_order(input.rank(), sources, destinations)));
}

// Broadcasts.

Results expand(const TensorType& input, const Shape& given) {
  const std::int64_t added = std::ssize(given) - input.rank();
  if (added < 0) {
    fail(Error::Kind::shape, "cannot expand to {}, which has fewer axes", example_text(given));
  }
  TensorType view{input.dtype, given, Shape(given.size()), input.offset};
  for (std::int64_t axis = view.rank() - 1; axis >= 0; --axis) {
    SymInt& size = view.sizes[axis];
    if (guard_less(size, 0)) {
      if (axis < added || !guard_equal(size, -1)) {
        fail(Error::Kind::shape,
             "cannot expand to {}: the only negative size allowed is -1, on an existing axis",
             example_text(given));
      }
      size = input.sizes[axis - added];
    }
    if (axis < added) {
      if (size == 1 && input.rank() > 0) {
        view.strides[axis] = view.sizes[axis + 1] * view.strides[axis + 1];
      }
      continue;
    }
    const SymInt& old_size = input.sizes[axis - added];
    const bool stretches =
        known_equal(old_size, 1) ? !known_equal(size, 1) : example_of(old_size) != example_of(size);
    if (!guard_equal(old_size, stretches ? 1 : size)) {
      fail(Error::Kind::shape,
           "cannot expand to {}: only a size of 1 can change, and axis {} has size {}",
           example_text(given), axis - added, example_of(old_size));
    }
    view.strides[axis] = stretches ? 0 : input.strides[axis - added];
  }
  return as_view(view);
}

Results expand_as(const TensorType& input, const TensorType& other) {
  return expand(input, other.sizes);
}

// Parts of the input.

Results slice(const TensorType& input, std::int64_t dim, const std::optional<SymInt>& start,
              const std::optional<SymInt>& end, const SymInt& step) {
  const std::int64_t axis = existing_axis(input, dim);
  if (guard_less(step, 1)) {
    fail(Error::Kind::argument, "step must be at least 1, got {}", example_of(step));
  }
  return as_view(sliced(input, axis, slice_range(input.sizes[axis], start, end, step), step));
}

Results reverse(const TensorType& input, std::int64_t dim) {
  const std::int64_t axis = existing_axis(input, dim);
  const SymInt& size = input.sizes[axis];
  return as_view(sliced(input, axis, {max(size - 1, 0), size}, -1));
}

Results narrow(const TensorType& input, std::int64_t dim, const SymInt& start,
               const SymInt& length) {
  const std::int64_t axis = existing_axis(input, dim);
  const SymInt& size = input.sizes[axis];
  if (guard_less(length, 0)) {
    fail(Error::Kind::argument, "length must not be negative, got {}", example_of(length));
  }
  const SymInt first = from_front(start, size);
  if (guard_less(first, 0) || guard_less(size, first)) {
    fail(Error::Kind::index, "start {} is out of range for axis {} of size {}", example_of(start),
         axis, example_of(size));
  }
  if (guard_less(size - first, length)) {
    fail(Error::Kind::shape, "start {} and length {} pass the end of axis {} of size {}",
         example_of(start), example_of(length), axis, example_of(size));
  }
  return as_view(sliced(input, axis, {first, length}));
}

Results select(const TensorType& input, std::int64_t dim, const SymInt& position) {
  const std::int64_t axis = existing_axis(input, dim);
  const SymInt& size = input.sizes[axis];
  const SymInt first = from_front(position, size);
  if (guard_less(first, 0) || !guard_less(first, size)) {
    fail(Error::Kind::index, "index {} is out of range for axis {} of size {}",
         example_of(position), axis, example_of(size));
  }
  return as_view(without_axis(sliced(input, axis, {first, 1}), axis));
}

Results diagonal(const TensorType& input, const SymInt& offset, std::int64_t dim1,
                 std::int64_t dim2) {
  const Axes axes = wrap_axes({dim1, dim2}, input.rank());
  const auto [row, column] = std::pair(axes[0], axes[1]);
  const SymInt first_row = max(-offset, 0);
  const SymInt first_column = max(offset, 0);
  const SymInt length = min(input.sizes[row] - first_row, input.sizes[column] - first_column);

  TensorType view = without_axis(without_axis(input, std::max(row, column)), std::min(row, column));
  view.sizes.push_back(max(length, 0));
  view.strides.push_back(input.strides[row] + input.strides[column]);
  if (view.sizes.back() != 0) {
    view.offset = view.offset + first_row * input.strides[row];
    view.offset = view.offset + first_column * input.strides[column];
  }
  return as_view(view);
}

Results unfold(TensorType input, std::int64_t dim, const SymInt& window, const SymInt& step) {
  const std::int64_t axis = wrap_axis(dim, input.rank());
  const SymInt size = input.rank() == 0 ? 1 : input.sizes[axis];
  const SymInt stride = input.rank() == 0 ? 1 : input.strides[axis];
  if (guard_less(window, 0) || guard_less(size, window)) {
    fail(Error::Kind::shape, "size must be from 0 to {}, got {}", example_of(size),
         example_of(window));
  }
  if (guard_less(step, 1)) {
    fail(Error::Kind::argument, "step must be at least 1, got {}", example_of(step));
  }
  if (input.rank() > 0) {
    input = sliced(input, axis, {0, floor_div(size - window, step) + 1}, step);
  }
  input.sizes.push_back(window);
  input.strides.push_back(stride);
  return as_view(input);
}

/// A clamp repeats its operands, so a chain of slices would make forms exponentially large. A
/// large size first loses its own clamps to guards. If it is still large, its slice gets none.
bool is_too_large_to_clamp(const SymInt& size) {
  return size.factor_count() > 64;
}

/// One end of a slice, in [0, size].
SymInt slice_bound(const SymInt& bound, const SymInt& size) {
  // Callers write "to the end" as a huge number, which no size reaches and sums cannot take.
  constexpr std::int64_t huge = std::int64_t{1} << 62;
  if (bound.is_constant() && (bound.constant() >= huge || bound.constant() <= -huge)) {
    return bound.constant() > 0 ? size : 0;
  }
  if (is_too_large_to_clamp(size)) {
    const SymInt position = from_front(bound, size);
    if (guard_less(position, 0)) {
      return 0;
    }
    return guard_less(size, position) ? size : position;
  }
  // The bound is not negated, as it may be the least integer.
  const SymInt is_negative = -max(min(bound, 0), -1);
  if (is_negative == 1) {
    return max(bound + size, 0);
  }
  return min(max(bound + is_negative * size, 0), size);
}

// Names.

using TypedCall = Call<TensorType>;

Results with_names(TensorType input, const std::string& names) {
  input.names = checked_names(split_names(names), input.rank());
  return as_view(std::move(input));
}

Names given_names(const TypedCall& /*call*/, const TensorType& result) {
  return result.names;
}

Names flattened(const TensorType& input, std::int64_t start_dim, std::int64_t end_dim) {
  const std::int64_t first = wrap_axis(start_dim, input.rank());
  const std::int64_t last = wrap_axis(end_dim, input.rank());
  Names names = input.names;
  if (first < last) {
    names.erase(names.begin() + first, names.begin() + last);
    names[first].clear();
  }
  return names;
}

Names unflattened(const TensorType& input, std::int64_t dim, const Shape& sizes) {
  Names names = input.names;
  names.insert(names.erase(names.begin() + wrap_axis(dim, input.rank())), sizes.size(), "");
  return names;
}

Names squeezed(const TensorType& input, const std::optional<Axes>& dims) {
  Axes dropped = listed_axes(dims, input.rank());
  std::erase_if(dropped, [&](std::int64_t axis) { return !guard_equal(input.sizes[axis], 1); });
  return names_along(input, other_axes(dropped, input.rank()));
}

Names reordered(const TensorType& input, const Axes& dims) {
  return names_along(input, wrap_axes(dims, input.rank()));
}

Names transposed(const TensorType& input, std::int64_t first, std::int64_t second) {
  return names_along(input, transpose_order(input.rank(), first, second));
}

Names transposed_matrix(const TensorType& input) {
  return transposed(input, 0, -1);
}

Names moved(const TensorType& input, const Axes& sources, const Axes& destinations) {
  return names_along(input, movedim_order(input.rank(), sources, destinations));
}

Names off_diagonal(const TensorType& input, const SymInt& /*offset*/, std::int64_t dim1,
                   std::int64_t dim2) {
  Names names = names_along(input, other_axes(wrap_axes({dim1, dim2}, input.rank()), input.rank()));
  names.emplace_back();
  return names;
}

}  // namespace

std::int64_t existing_axis(const TensorType& input, std::int64_t axis) {
  if (input.rank() == 0) {
    fail(Error::Kind::index, "the input must have at least one axis");
  }
  return wrap_axis(axis, input.rank());
}

TensorType sliced(TensorType input, std::int64_t axis, const Range& range, const SymInt& step) {
  input.offset = input.offset + range.start * input.strides[axis];
  input.sizes[axis] = range.length;
  input.strides[axis] = input.strides[axis] * step;
  return input;
}

TensorType without_axis(TensorType input, std::int64_t axis) {
  input.sizes.erase(input.sizes.begin() + axis);
  input.strides.erase(input.strides.begin() + axis);
  return input;
}

Range slice_range(const SymInt& given, const std::optional<SymInt>& start,
                  const std::optional<SymInt>& end, const SymInt& step) {
  const SymInt known = canonical(given);
  const SymInt size = is_too_large_to_clamp(known) ? guard_clamps(known) : known;
  const SymInt first = start ? slice_bound(*start, size) : 0;
  const SymInt last = end ? slice_bound(*end, size) : size;
  if (is_too_large_to_clamp(size)) {
    return {first, guard_less(last, first) ? 0 : ceil_div(last - first, step)};
  }
  return {first, ceil_div(max(last - first, 0), step)};
}

SymInt from_front(const SymInt& index, const SymInt& size) {
  return guard_less(index, 0) ? index + size : index;
}

Axes transpose_order(std::int64_t rank, std::int64_t first, std::int64_t second) {
  Axes order(std::max<std::int64_t>(rank, 1));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[wrap_axis(first, rank)], order[wrap_axis(second, rank)]);
  order.resize(rank);
  return order;
}

Axes movedim_order(std::int64_t rank, const Axes& sources, const Axes& destinations) {
  if (sources.size() != destinations.size()) {
    fail(Error::Kind::argument, "source and destination must name as many axes, got {} and {}",
         sources.size(), destinations.size());
  }
  const Axes moved = wrap_axes(sources, rank);
  const Axes places = wrap_axes(destinations, rank);
  Axes order;
  std::int64_t unmoved = 0;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (const auto place = std::ranges::find(places, axis); place != places.end()) {
      order.push_back(moved[place - places.begin()]);
      continue;
    }
    while (std::ranges::find(moved, unmoved) != moved.end()) {
      ++unmoved;
    }
    order.push_back(unmoved++);
  }
  return order;
}

std::vector<OpRow> view_rows() {
  return {
      {"alias(Tensor input) -> Tensor", rule<alias>, {.names = leading_names}},
      {"detach(Tensor input) -> Tensor", rule<alias>, {.names = leading_names}},
      // The names are separated by commas.
      {"with_names(Tensor input, str names) -> Tensor", rule<with_names>, {.names = given_names}},
      {"view(Tensor input, int[] size) -> Tensor", rule<view>},
      {"reshape(Tensor input, int[] shape) -> Tensor", rule<reshape>, {.may_copy = true}},
      {"flatten(Tensor input, axis start_dim=0, axis end_dim=-1) -> Tensor",
       rule<flatten>,
       {.may_copy = true, .names = naming<flattened>}},
      {"unflatten(Tensor input, axis dim, int[] sizes) -> Tensor",
       rule<unflatten>,
       {.names = naming<unflattened>}},
      {"contiguous(Tensor input) -> Tensor",
       rule<contiguous>,
       {.may_copy = true, .names = leading_names}},
      {"squeeze(Tensor input, axis[]? dim=None) -> Tensor",
       rule<squeeze>,
       {.names = naming<squeezed>}},
      {"unsqueeze(Tensor input, axis dim) -> Tensor", rule<unsqueeze>, {.names = inserted_names}},
      {"permute(Tensor input, axis[] dims) -> Tensor", rule<permute>, {.names = naming<reordered>}},
      {"transpose(Tensor input, axis dim0, axis dim1) -> Tensor",
       rule<transpose>,
       {.names = naming<transposed>}},
      {"t(Tensor input) -> Tensor", rule<transpose_matrix>, {.names = naming<transposed_matrix>}},
      {"movedim(Tensor input, axis[] source, axis[] destination) -> Tensor",
       rule<movedim>,
       {.names = naming<moved>}},
      {"expand(Tensor input, int[] size) -> Tensor", rule<expand>, {.names = trailing_names}},
      {"expand_as(Tensor input, Tensor other) -> Tensor",
       rule<expand_as>,
       {.names = trailing_names}},
      {"broadcast_to(Tensor input, int[] size) -> Tensor", rule<expand>, {.names = trailing_names}},
      {"slice(Tensor input, axis dim=0, int? start=None, int? end=None, int step=1) -> Tensor",
       rule<slice>,
       {.names = leading_names}},
      // A view with a negative stride, which serves NumPy's slices. PyTorch has only `flip`.
      {"reverse(Tensor input, axis dim) -> Tensor", rule<reverse>, {.names = leading_names}},
      {"narrow(Tensor input, axis dim, int start, int length) -> Tensor",
       rule<narrow>,
       {.names = leading_names}},
      {"select(Tensor input, axis dim, int index) -> Tensor",
       rule<select>,
       {.names = reduced_names}},
      {"diagonal(Tensor input, int offset=0, axis dim1=0, axis dim2=1) -> Tensor",
       rule<diagonal>,
       {.names = naming<off_diagonal>}},
      {"unfold(Tensor input, axis dimension, int size, int step) -> Tensor",
       rule<unfold>,
       {.names = leading_names}},
  };
}

}  // namespace frit::ir
