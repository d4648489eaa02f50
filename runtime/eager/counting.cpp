// Ops that list or count elements.

#include <algorithm>

#include "runtime/eager/elements.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using Integers = std::vector<std::int64_t>;

void nonzero_static(const Array& out, const Array& input, std::int64_t size,
                    std::int64_t fill_value) {
  const Integers flags = read_elements<std::int64_t>(converted(input, DType::boolean));
  Integers coordinates(out.numel(), fill_value);
  std::int64_t row = 0;
  for (std::int64_t position = 0; position < std::ssize(flags) && row < size; ++position) {
    if (flags[position] == 0) {
      continue;
    }
    std::int64_t rest = position;
    for (std::int64_t axis = input.rank() - 1; axis >= 0; --axis) {
      coordinates[(row * input.rank()) + axis] = rest % input.sizes[axis];
      rest /= input.sizes[axis];
    }
    ++row;
  }
  write_elements(out, coordinates);
}

void repeat_interleave(const Array& out, const Array& repeats, std::int64_t size) {
  Integers positions;
  std::int64_t position = 0;
  bool fits = true;
  for (const std::int64_t count : read_elements<std::int64_t>(repeats)) {
    fits = fits && count >= 0 && count <= size - std::ssize(positions);
    positions.insert(positions.end(), fits ? count : 0, position++);
  }
  if (!fits || std::ssize(positions) != size) {
    fail(Error::Kind::arithmetic,
         "repeat_interleave: the counts must not be negative, and must add up to output_size");
  }
  write_elements(out, positions);
}

void bincount(const Array& out, const Array& input, const std::optional<Array>& weights,
              std::int64_t length) {
  const Integers bins = read_elements<std::int64_t>(input);
  const auto terms = weights ? read_elements<double>(*weights) : std::vector(bins.size(), 1.0);
  std::vector<double> totals(length);
  for (std::size_t at = 0; at < bins.size(); ++at) {
    if (bins[at] < 0 || bins[at] >= length) {
      fail(Error::Kind::arithmetic, "bincount: a value is out of range");
    }
    totals[bins[at]] += terms[at];
  }
  write_elements(out, totals);
}

}  // namespace

std::vector<Kernel> counting_kernels() {
  return {
      {"nonzero_static", kernel<nonzero_static>},
      {"repeat_interleave", kernel<repeat_interleave>},
      {"bincount", kernel<bincount>},
  };
}

}  // namespace frit::runtime::eager
