// Ops that read a tensor at positions given by another. Their results are contiguous.

#include "runtime/eager/indexing.h"

#include <cstring>

#include "ir/ops/axes.h"
#include "runtime/eager/rows.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

using ir::Axes;
using ir::Negatives;
using Offsets = std::vector<std::int64_t>;

/// How far along `axis` each index leads, once the indices are checked and broadcast to `sizes`.
Offsets offsets_along(std::string_view op, const Array& input, std::int64_t axis,
                      const Array& indices, Negatives negatives, const Extents& sizes) {
  Offsets offsets = read_elements<std::int64_t>(indices);
  for (std::int64_t& offset : offsets) {
    offset = checked_index(op, offset, input.sizes[axis], negatives) * input.strides[axis];
  }
  const Array checked = allocate_contiguous(DType::i64, indices.sizes);
  write_elements(checked, offsets);
  return read_elements<std::int64_t>(broadcast_to(checked, sizes));
}

void add_to(Offsets& offsets, const Offsets& steps) {
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    offsets[index] += steps[index];
  }
}

Offsets offsets_over(const Array& input, const Axes& axes) {
  Extents sizes;
  Extents strides;
  for (const std::int64_t axis : axes) {
    sizes.push_back(input.sizes[axis]);
    strides.push_back(input.strides[axis]);
  }
  return element_offsets(sizes, strides);
}

/// Fills `out` with the elements at every sum of an outer, a middle and an inner offset.
void copy_from(const Array& out, const Array& input, const Offsets& outer, const Offsets& middle,
               const Offsets& inner) {
  const auto bytes = static_cast<std::int64_t>(size_of(out.dtype));
  std::byte* next = out.data;
  for (const std::int64_t first : outer) {
    for (const std::int64_t second : middle) {
      for (const std::int64_t third : inner) {
        std::memcpy(next, input.data + (first + second + third) * bytes, bytes);
        next += bytes;
      }
    }
  }
}

void gather(const Array& out, const Array& input, std::int64_t dim, const Array& index) {
  if (index.numel() > 0) {
    take_along("gather", out, at_least_1d(input), ir::wrap_axis(dim, input.rank()), index,
               Negatives::rejected);
  }
}

void index_select(const Array& out, const Array& input, std::int64_t dim, const Array& index) {
  take("index_select", out, at_least_1d(input), {index}, Axes{dim}, Negatives::rejected);
}

void embedding(const Array& out, const Array& indices, const Array& weight) {
  take("embedding", out, weight, {indices}, Axes{0}, Negatives::rejected);
}

void take_along_dim(const Array& out, const Array& input, const Array& indices,
                    std::optional<std::int64_t> dim) {
  const std::string_view op = "take_along_dim";
  if (dim) {
    take_along(op, out, input, ir::wrap_axis(*dim, input.rank()), indices, Negatives::wrapped);
  } else {
    take(op, out, flattened(input), {indices}, Axes{0}, Negatives::rejected);
  }
}

void index(const Array& out, const Array& input, const std::vector<Array>& indices,
           const std::optional<Axes>& dims) {
  take("index", out, input, indices, dims, Negatives::wrapped);
}

}  // namespace

Array flattened(const Array& array) {
  const Array copy = allocate_contiguous(array.dtype, array.sizes);
  copy_elements(copy, array);
  return copy.view(ir::TensorType::contiguous(array.dtype, {array.numel()}));
}

Array at_least_1d(const Array& array) {
  return array.rank() == 0 ? flattened(array) : array;
}

void take(std::string_view op, const Array& out, const Array& input,
          const std::vector<Array>& indices, const std::optional<Axes>& dims, Negatives negatives) {
  std::vector<ir::Shape> shapes;
  shapes.reserve(indices.size());
  for (const Array& index : indices) {
    shapes.push_back(index.type().sizes);
  }
  const ir::IndexPlan plan = ir::plan_index(input.type().sizes, shapes, dims);
  Extents index_sizes;
  for (const ir::SymInt& size : plan.index_sizes) {
    index_sizes.push_back(size.constant());
  }
  Offsets chosen(ir::product(plan.index_sizes).constant());
  for (std::size_t which = 0; which < indices.size(); ++which) {
    add_to(chosen,
           offsets_along(op, input, plan.indexed[which], indices[which], negatives, index_sizes));
  }
  if (out.numel() == 0) {
    return;
  }
  const Axes kept = ir::other_axes(plan.indexed, input.rank());
  const auto split = kept.begin() + plan.first;
  copy_from(out, input, offsets_over(input, Axes(kept.begin(), split)), chosen,
            offsets_over(input, Axes(split, kept.end())));
}

void take_along(std::string_view op, const Array& out, const Array& input, std::int64_t axis,
                const Array& indices, Negatives negatives) {
  Offsets offsets = offsets_along(op, input, axis, indices, negatives, out.sizes);
  Extents strides = input.strides;
  for (std::int64_t other = 0; other < input.rank(); ++other) {
    strides[other] = other == axis || input.sizes[other] == 1 ? 0 : strides[other];
  }
  add_to(offsets, element_offsets(out.sizes, strides));
  copy_from(out, input, {0}, offsets, {0});
}

std::vector<Kernel> indexing_kernels() {
  return {
      {"gather", kernel<gather>},       {"index_select", kernel<index_select>},
      {"embedding", kernel<embedding>}, {"take_along_dim", kernel<take_along_dim>},
      {"index", kernel<index>},
  };
}

}  // namespace frit::runtime::eager
