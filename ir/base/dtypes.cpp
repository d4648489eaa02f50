#include "ir/base/dtypes.h"

#include <algorithm>
#include <array>
#include <ostream>
#include <utility>

#include "ir/base/fail.h"

namespace frit {
namespace {

struct Row {
  DType dtype;
  std::string_view name;
  std::size_t bytes;
  ir::Category category;
  bool is_signed = true;
};

using enum ir::Category;
constexpr std::array<Row, ir::dtype_count> table{{
    {DType::boolean, "bool", 1, boolean, false},
    {DType::u8, "u8", 1, integer, false},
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
    {DType::u16, "u16", 2, integer, false},
    {DType::u32, "u32", 4, integer, false},
    {DType::u64, "u64", 8, integer, false},
}};

const Row& row_of(DType dtype) {
  return table.at(static_cast<std::size_t>(dtype));
}

DType promote_integers(DType left, DType right) {
  if (ir::is_signed(left) == ir::is_signed(right)) {
    return size_of(left) < size_of(right) ? right : left;
  }
  const auto [with_sign, without] =
      ir::is_signed(left) ? std::pair(left, right) : std::pair(right, left);
  for (const DType wide : {with_sign, DType::i16, DType::i32, DType::i64}) {
    if (size_of(wide) > size_of(without)) {
      return wide;
    }
  }
  fail(Error::Kind::dtype, "no integer dtype holds both {} and {}; convert one of them",
       name_of(left), name_of(right));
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

bool is_signed(DType dtype) {
  return row_of(dtype).is_signed;
}

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* row = std::ranges::find(table, name, &Row::name);
  return row == table.end() ? std::nullopt : std::optional(row->dtype);
}

DType promote(DType left, DType right) {
  if (is_integer(left) && is_integer(right)) {
    return promote_integers(left, right);
  }
  const auto [low, high] = std::ranges::minmax(
      {left, right}, {}, [](DType dtype) { return std::pair(category_of(dtype), dtype); });
  // That is promotion order, but for two pairs in which neither holds the other.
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

DType truncation_dtype(DType integer) {
  return size_of(integer) == 8 || integer == DType::u32 ? DType::i64 : DType::i32;
}

std::int64_t wrapped(std::int64_t value, DType dtype) {
  if (dtype == DType::boolean) {
    return value != 0 ? 1 : 0;
  }
  const std::size_t unused = 64 - (8 * size_of(dtype));
  const std::uint64_t shifted = static_cast<std::uint64_t>(value) << unused;
  return is_signed(dtype) ? static_cast<std::int64_t>(shifted) >> unused
                          : static_cast<std::int64_t>(shifted >> unused);
}

}  // namespace ir
}  // namespace frit
