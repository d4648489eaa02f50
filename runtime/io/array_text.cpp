#include "runtime/io/array_text.h"

#include <fmt/format.h>

#include <ostream>

#include "ir/base/dtypes.h"
#include "runtime/eager/elements.h"

namespace frit::runtime {
namespace {

constexpr std::int64_t most_printed_whole = 1000;
constexpr std::int64_t printed_at_each_end = 3;

std::string element_text(DType dtype, std::byte* data) {
  using eager::read_elements;
  const Array element{.dtype = dtype, .data = data};
  if (ir::is_complex(dtype)) {
    const auto value = read_elements<eager::Complex>(element).front();
    return fmt::format("{:.6g}{:+.6g}i", value.real(), value.imag());
  }
  if (ir::is_floating(dtype)) {
    return fmt::format("{:.6g}", read_elements<double>(element).front());
  }
  if (dtype == DType::u64) {
    return fmt::to_string(read_elements<std::uint64_t>(element).front());
  }
  const std::int64_t value = read_elements<std::int64_t>(element).front();
  return dtype == DType::boolean ? fmt::to_string(value != 0) : fmt::to_string(value);
}

void print_from(std::ostream& stream, const Array& array, std::int64_t axis, std::byte* data) {
  if (axis == array.rank()) {
    stream << element_text(array.dtype, data);
    return;
  }
  const std::int64_t size = array.sizes[axis];
  const std::int64_t step = array.strides[axis] * static_cast<std::int64_t>(size_of(array.dtype));
  const bool is_cut = array.numel() > most_printed_whole && size > 2 * printed_at_each_end;
  const std::string separator =
      axis + 1 == array.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  stream << '[';
  for (std::int64_t index = 0; index < size; ++index) {
    stream << (index > 0 ? separator : "");
    if (is_cut && index == printed_at_each_end) {
      stream << "..." << separator;
      index = size - printed_at_each_end;
    }
    print_from(stream, array, axis + 1, data + index * step);
  }
  stream << ']';
}

}  // namespace

void print_elements(std::ostream& stream, const Array& array) {
  if (array.numel() == 0) {
    stream << " []";
    return;
  }
  stream << (array.rank() > 1 ? '\n' : ' ');
  print_from(stream, array, 0, array.data);
}

std::string text_of(const Array& number) {
  return number.rank() == 0 ? element_text(number.dtype, number.data) : to_string(number.type());
}

}  // namespace frit::runtime
