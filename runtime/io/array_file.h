#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "runtime/core/array.h"
#include "runtime/io/file.h"

// An array's elements in a file, with no gaps: what the tensor formats have in common.
namespace frit::runtime {

static_assert(std::endian::native == std::endian::little);

struct StoredLayout {
  DType dtype = DType::f32;
  Extents sizes;
  bool column_major = false;
  bool big_endian = false;
};

/// Raises on a negative size, or on sizes whose product overflows.
std::int64_t stored_bytes(DType dtype, const Extents& sizes);

/// The caller has checked that the file holds that many bytes. The array keeps the file's order.
Array read_elements(const Input& file, std::int64_t offset, const StoredLayout& layout);

/// Row-major and little-endian, whatever the array's strides.
void write_elements(OutputFile& file, const Array& array);

std::uint64_t from_little_endian(std::string_view bytes);
std::string to_little_endian(std::uint64_t value, std::size_t bytes);

}  // namespace frit::runtime
