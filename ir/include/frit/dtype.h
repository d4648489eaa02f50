#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>

namespace frit {

/// The type of a tensor's elements. c64 and c128 are pairs of f32 and f64.
enum class DType : std::uint8_t {
  boolean,
  u8,
  i8,
  i16,
  i32,
  i64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  u16,
  u32,
  u64,
};

/// The name used in dumps and graph files: "bool", "u8", "f32" and so on.
std::string_view name_of(DType dtype);

/// Bytes in one element.
std::size_t size_of(DType dtype);

std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace frit
