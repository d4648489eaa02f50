// Printing a tensor.

#include <fmt/format.h>
#include <frit/tensor.h>

#include <ostream>
#include <string>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/mode.h"
#include "runtime/eager/elements.h"

namespace frit {
namespace {

using runtime::Array;

constexpr std::int64_t most_printed_whole = 1000;
constexpr std::int64_t printed_at_each_end = 3;

std::string element_text(DType dtype, std::byte* data) {
  using runtime::eager::read_elements;
  const Array element{.dtype = dtype, .data = data};
  if (ir::is_complex(dtype)) {
    const auto value = read_elements<runtime::eager::Complex>(element).front();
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

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  if (!tensor.defined()) {
    return stream << "<undefined>";
  }
  stream << to_string(frontend::type_of(tensor));
  if (tensor.device().is_gpu()) {
    stream << " on " << tensor.device();
  }
  if (frontend::is_tracing()) {
    return stream << " <traced>";
  }
  const auto* array = std::get_if<Array>(&frontend::state_of(tensor).content);
  if (array == nullptr) {
    return stream << " <meta>";
  }
  if (array->numel() == 0) {
    return stream << " []";
  }
  stream << (array->rank() > 1 ? '\n' : ' ');
  const Array values = frontend::moved_to({}, *array);
  print_from(stream, values, 0, values.data);
  return stream;
}

}  // namespace frit
