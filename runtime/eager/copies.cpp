// Kernels that move elements. They copy bytes, so every bit of a NaN survives.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "runtime/eager/elements.h"
#include "runtime/eager/elementwise.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Axes;

Array narrowed(Array array, std::int64_t axis, std::int64_t start, std::int64_t length) {
  array.sizes[axis] = length;
  if (array.numel() > 0) {
    array.data += start * array.strides[axis] * static_cast<std::int64_t>(size_of(array.dtype));
  }
  return array;
}

/// For each axis of a result, the index in the input that each of its indices reads.
using IndexMaps = std::vector<Extents>;

IndexMaps identity_maps(const Extents& sizes) {
  IndexMaps maps;
  for (const std::int64_t size : sizes) {
    Extents& map = maps.emplace_back(size);
    std::iota(map.begin(), map.end(), 0);
  }
  return maps;
}

void copy_mapped(const Array& out, const Array& input, const IndexMaps& maps) {
  const auto width = static_cast<std::int64_t>(size_of(out.dtype));
  Extents index(out.rank());
  for (std::int64_t left = out.numel(); left > 0; --left) {
    std::int64_t to = 0;
    std::int64_t from = 0;
    for (std::int64_t axis = 0; axis < out.rank(); ++axis) {
      to += index[axis] * out.strides[axis];
      from += maps[axis][index[axis]] * input.strides[axis];
    }
    std::memcpy(out.data + to * width, input.data + from * width, width);
    for (std::int64_t axis = out.rank() - 1; axis >= 0 && ++index[axis] == out.sizes[axis];
         --axis) {
      index[axis] = 0;
    }
  }
}

std::int64_t wrap_around(std::int64_t index, std::int64_t size) {
  const std::int64_t remainder = index % size;
  return remainder < 0 ? remainder + size : remainder;
}

/// A view of a contiguous array as one axis.
Array flattened(Array array) {
  array.sizes = {array.numel()};
  array.strides = {1};
  return array;
}

void flip(const Array& out, Array input, const Axes& dims) {
  if (input.rank() > 0) {
    for (const std::int64_t axis : ir::wrap_axes(dims, input.rank())) {
      input = narrowed(input, axis, input.sizes[axis] - 1, input.sizes[axis]);
      input.strides[axis] = -input.strides[axis];
    }
  }
  copy_elements(out, input);
}

void roll(const Array& out, const Array& input, const Axes& shifts, const Axes& dims) {
  if (out.numel() == 0) {
    return;
  }
  if (dims.empty()) {
    const Array packed = allocate_contiguous(input.dtype, input.sizes);
    copy_elements(packed, input);
    roll(flattened(out), flattened(packed), shifts, {0});
    return;
  }
  IndexMaps maps = identity_maps(out.sizes);
  for (std::size_t index = 0; index < dims.size(); ++index) {
    Extents& map = maps[ir::wrap_axis(dims[index], input.rank())];
    std::ranges::rotate(map, map.end() - wrap_around(shifts[index], std::ssize(map)));
  }
  copy_mapped(out, input, maps);
}

void repeat(const Array& out, Array input) {
  if (out.numel() == 0) {
    return;
  }
  const std::int64_t added = out.rank() - input.rank();
  input.sizes.insert(input.sizes.begin(), added, 1);
  input.strides.insert(input.strides.begin(), added, 0);
  IndexMaps maps = identity_maps(out.sizes);
  for (std::int64_t axis = 0; axis < out.rank(); ++axis) {
    for (std::int64_t& index : maps[axis]) {
      index %= input.sizes[axis];
    }
  }
  copy_mapped(out, input, maps);
}

void cat(const Array& out, const std::vector<Array>& tensors, std::int64_t dim) {
  std::int64_t start = 0;
  for (const Array& tensor : tensors) {
    if (tensor.numel() > 0) {
      const std::int64_t axis = ir::wrap_axis(dim, out.rank());
      copy_elements(narrowed(out, axis, start, tensor.sizes[axis]), tensor);
      start += tensor.sizes[axis];
    }
  }
}

void stack(const Array& out, std::vector<Array> tensors, std::int64_t dim) {
  const std::int64_t axis = ir::wrap_axis(dim, out.rank());
  for (Array& tensor : tensors) {
    tensor.sizes.insert(tensor.sizes.begin() + axis, 1);
    tensor.strides.insert(tensor.strides.begin() + axis, 0);
  }
  cat(out, tensors, axis);
}

void pad_with_value(Array out, Array input, const Axes& amounts,
                    const std::optional<Array>& value) {
  const Array zero = allocate_contiguous(DType::i64, {});
  write_elements<std::int64_t>(zero, {0});
  copy_elements(out, value ? checked_conversion(*value, out.dtype, ir::op_named("pad")) : zero);
  for (std::int64_t pair = 0; pair < std::ssize(amounts) / 2; ++pair) {
    const std::int64_t axis = input.rank() - 1 - pair;
    const std::int64_t before = amounts[2 * pair];
    const std::int64_t removed = std::max<std::int64_t>(-before, 0);
    const std::int64_t kept =
        input.sizes[axis] - removed + std::min<std::int64_t>(amounts[2 * pair + 1], 0);
    input = narrowed(input, axis, removed, kept);
    out = narrowed(out, axis, before + removed, kept);
  }
  copy_elements(out, input);
}

/// The element that stands at `position`, which may lie outside the axis.
std::int64_t padding_source(std::int64_t position, std::int64_t size, std::int64_t before,
                            std::int64_t after, std::string_view mode) {
  if (mode == "replicate") {
    return std::clamp<std::int64_t>(position, 0, size - 1);
  }
  if (mode == "reflect") {
    return position < size ? std::abs(position) : 2 * (size - 1) - position;
  }
  const std::int64_t begin = std::max<std::int64_t>(-before, 0);
  const std::int64_t end = size + std::min<std::int64_t>(after, 0);
  return begin + wrap_around(position - begin, end - begin);
}

void pad(const Array& out, const Array& input, const Axes& amounts, const std::string& mode,
         const std::optional<Array>& value) {
  // Even an empty result needs a value that fits.
  if (mode == "constant") {
    pad_with_value(out, input, amounts, value);
    return;
  }
  if (out.numel() == 0) {
    return;
  }
  IndexMaps maps = identity_maps(out.sizes);
  for (std::int64_t pair = 0; pair < std::ssize(amounts) / 2; ++pair) {
    const std::int64_t axis = input.rank() - 1 - pair;
    const std::int64_t before = amounts[2 * pair];
    for (std::int64_t& index : maps[axis]) {
      index =
          padding_source(index - before, input.sizes[axis], before, amounts[2 * pair + 1], mode);
    }
  }
  copy_mapped(out, input, maps);
}

void copy_into(const Array& out, const Array& /*destination*/, const Array& source) {
  if (!may_overlap(out, source)) {
    copy_elements(out, source);
    return;
  }
  // Everything is read before anything is written.
  const Array staged = allocate_contiguous(source.dtype, source.sizes);
  copy_elements(staged, source);
  copy_elements(out, staged);
}

void bitcast(const Array& out, const Array& input) {
  Array bits = input;
  bits.dtype = out.dtype;
  copy_elements(out, bits);
}

void require(const Array& out, const Array& condition, const std::string& message) {
  if (std::ranges::count(read_elements<std::int64_t>(condition), 0) > 0) {
    throw Error(Error::Kind::arithmetic, message);
  }
  copy_elements(out, condition);
}

}  // namespace

std::vector<Kernel> copy_kernels() {
  return {
      {"flip", kernel<flip>},       {"roll", kernel<roll>},       {"repeat", kernel<repeat>},
      {"cat", kernel<cat>},         {"stack", kernel<stack>},     {"pad", kernel<pad>},
      {"copy_", kernel<copy_into>}, {"bitcast", kernel<bitcast>}, {"require", kernel<require>},
  };
}

}  // namespace frit::runtime::eager
