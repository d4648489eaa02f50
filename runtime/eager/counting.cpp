// Ops that list or count elements, or combine runs of them.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/axes.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/indexing.h"
#include "runtime/eager/rows.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using Integers = std::vector<std::int64_t>;

void bind_size(const Array& out, const Array& count) {
  copy_elements(out, count);
}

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

void masked_select_static(const Array& out, const Array& input, const Array& mask, std::int64_t dim,
                          std::int64_t size) {
  if (input.numel() == 0) {
    write_elements(out, Integers(out.numel()));
    return;
  }
  const Array columns = allocate_contiguous(DType::i64, {mask.rank(), size});
  nonzero_static(permuted(columns, {1, 0}), mask, size, 0);
  std::vector<Array> indices;
  ir::Axes axes;
  for (std::int64_t axis = 0; axis < mask.rank(); ++axis) {
    indices.push_back(columns.view({DType::i64, {size}, {1}, axis * size}));
    axes.push_back(ir::wrap_axis(dim, input.rank()) + axis);
  }
  take("masked_select", out, input, indices, axes, ir::Negatives::rejected);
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

template <class Wide>
Wide reduce_run(std::span<Wide> run, ir::Reduction reduction) {
  if (reduction == ir::Reduction::sum) {
    return sum_of(run, std::identity());
  }
  using Limits = std::numeric_limits<Wide>;
  const Wide greatest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const Wide least = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  const bool is_max = reduction == ir::Reduction::max;
  Wide result = reduction == ir::Reduction::prod ? 1 : (is_max ? least : greatest);
  for (const Wide element : run) {
    if (reduction == ir::Reduction::prod) {
      result *= element;
    } else if (std::isnan(element) || (is_max ? element > result : element < result)) {
      result = element;
    }
  }
  return result;
}

/// Decompositions give it floats or i64, and offsets that they have checked.
void segment_reduce(const Array& out, const Array& input, const Array& offsets,
                    ir::Reduction reduction) {
  const std::int64_t axis = offsets.rank() - 1;
  const std::int64_t count = out.sizes[axis];
  const std::int64_t rows_in_batch = length_along(input, ir::axis_range(axis + 1, input.rank()));
  const Integers bounds = read_elements<std::int64_t>(offsets);
  with_ordered_type(input.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> results;
    std::int64_t number = 0;
    for (const std::span<Wide> row : Rows<Wide>(input, {axis})) {
      const std::int64_t* own = &bounds[number++ / rows_in_batch * (count + 1)];
      for (std::int64_t run = 0; run < count; ++run) {
        results.push_back(reduce_run(row.subspan(own[run], own[run + 1] - own[run]), reduction));
      }
    }
    write_elements(with_axes_last(out, {axis}), results);
  });
}

}  // namespace

std::vector<Kernel> counting_kernels() {
  return {
      {"bind_size", kernel<bind_size>},
      {"masked_select_static", kernel<masked_select_static>},
      {"nonzero_static", kernel<nonzero_static>},
      {"repeat_interleave", kernel<repeat_interleave>},
      {"bincount", kernel<bincount>},
      {"prim.segment_reduce", kernel<segment_reduce>},
  };
}

}  // namespace frit::runtime::eager
