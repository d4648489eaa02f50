#include "ir/dtypes.h"

#include <algorithm>
#include <array>
#include <ostream>

namespace frit {
namespace {

struct Row {
  DType dtype;
  std::string_view name;
  std::size_t bytes;
  ir::Category category;
};

using enum ir::Category;
constexpr std::array<Row, 12> table{{
    {DType::boolean, "bool", 1, boolean},
    {DType::u8, "u8", 1, integer},
    {DType::i8, "i8", 1, integer},
    {DType::i16, "i16", 2, integer},
    {DType::i32, "i32", 4, integer},
    {DType::i64, "i64", 8, integer},
    {DType::f16, "f16", 2, floating},
    {DType::bf16, "bf16", 2, floating},
    {DType::f32, "f32", 4, floating},
    {DType::f64, "f64", 8, floating},
    {DType::c64, "c64", 8, complex},
    {DType::c128, "c128", 16, complex},
}};

const Row& row_of(DType dtype) {
  return table.at(static_cast<std::size_t>(dtype));
}

}  // namespace

std::string_view name_of(DType dtype) {
  return row_of(dtype).name;
}
std::size_t size_of(DType dtype) {
  return row_of(dtype).bytes;
}
std::ostream& operator<<(std::ostream& stream, DType dtype) {
  return stream << name_of(dtype);
}

namespace ir {

Category category_of(DType dtype) {
  return row_of(dtype).category;
}

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* row = std::ranges::find(table, name, &Row::name);
  return row == table.end() ? std::nullopt : std::optional(row->dtype);
}

DType promote(DType left, DType right) {
  const auto [low, high] = std::minmax(left, right);
  // The enum is in promotion order, but for three pairs in which neither holds the other.
  if (low == DType::u8 && high == DType::i8) {
    return DType::i16;
  }
  if (low == DType::f16 && high == DType::bf16) {
    return DType::f32;
  }
  if (low == DType::f64 && high == DType::c64) {
    return DType::c128;
  }
  return high;
}

DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) {
    return dtype;
  }
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

}  // namespace ir
}  // namespace frit
