#include "runtime/io/array_file.h"

#include <algorithm>
#include <cstring>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"

namespace frit::runtime {
namespace {

Extents strides_of(const StoredLayout& layout) {
  const std::size_t rank = layout.sizes.size();
  Extents strides(rank);
  std::int64_t stride = 1;
  for (std::size_t step = 0; step < rank; ++step) {
    const std::size_t axis = layout.column_major ? step : rank - 1 - step;
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(layout.sizes[axis], 1);
  }
  return strides;
}

void swap_byte_order(std::span<std::byte> bytes, std::size_t width) {
  for (std::size_t start = 0; start < bytes.size(); start += width) {
    std::ranges::reverse(bytes.subspan(start, width));
  }
}

}  // namespace

std::int64_t stored_bytes(DType dtype, const Extents& sizes) {
  // Sizes of 0 count as 1 here, because an empty array has strides too.
  auto bytes = static_cast<std::int64_t>(size_of(dtype));
  for (const std::int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      fail(Error::Kind::format, "no tensor can have the shape {}",
           ir::to_string(ir::Shape(sizes.begin(), sizes.end())));
    }
  }
  return std::ranges::count(sizes, 0) > 0 ? 0 : bytes;
}

Array read_elements(const Input& file, std::int64_t offset, const StoredLayout& layout) {
  const auto count = static_cast<std::size_t>(stored_bytes(layout.dtype, layout.sizes));
  Array array = Array::allocate(layout.dtype, layout.sizes, strides_of(layout));
  const std::span bytes(array.data, count);
  file.read(offset, bytes);
  if (layout.big_endian) {
    swap_byte_order(bytes, size_of(ir::real_dtype(layout.dtype)));
  }
  // Kernels take a bool to be 0 or 1.
  if (layout.dtype == DType::boolean) {
    for (std::byte& byte : bytes) {
      byte = std::min(byte, std::byte{1});
    }
  }
  return array;
}

void write_elements(OutputFile& file, const Array& array) {
  if (array.numel() == 0) {
    return;
  }
  const auto width = static_cast<std::int64_t>(size_of(array.dtype));

  // The inner axes that are contiguous go out as one run.
  std::int64_t outer_rank = array.rank();
  std::int64_t run = 1;
  while (outer_rank > 0 &&
         (array.sizes[outer_rank - 1] == 1 || array.strides[outer_rank - 1] == run)) {
    run *= array.sizes[--outer_rank];
  }

  Extents index(outer_rank);
  std::int64_t offset = 0;
  for (std::int64_t runs = array.numel() / run; runs > 0; --runs) {
    file.write(std::span<const std::byte>(array.data + offset * width, run * width));
    for (std::int64_t axis = outer_rank - 1; axis >= 0; --axis) {
      offset += array.strides[axis];
      if (++index[axis] < array.sizes[axis]) {
        break;
      }
      offset -= array.strides[axis] * array.sizes[axis];
      index[axis] = 0;
    }
  }
}

std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string to_little_endian(std::uint64_t value, std::size_t bytes) {
  std::string text(bytes, '\0');
  std::memcpy(text.data(), &value, std::min(bytes, sizeof value));
  return text;
}

}  // namespace frit::runtime
