// Matrix products and attention.

#include <algorithm>

#include "runtime/eager/rows.h"
#include "runtime/eager/table.h"

namespace frit::runtime::eager {
namespace {

struct ProductSizes {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

template <class Wide>
Wide multiply_add(Wide left, Wide right, Wide total) {
  using Number = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
  return static_cast<Wide>(Number(left) * Number(right) + Number(total));
}

/// Adds the product of two row-major matrices to `out`, by blocks of `right` that stay in cache.
template <class Wide>
void add_product(Wide* out, const Wide* left, const Wide* right, const ProductSizes& sizes) {
  constexpr std::int64_t block_elements = 32768;
  const std::int64_t block = std::max<std::int64_t>(block_elements / sizes.columns, 1);
  for (std::int64_t first = 0; first < sizes.depth; first += block) {
    const std::int64_t last = std::min(first + block, sizes.depth);
    for (std::int64_t row = 0; row < sizes.rows; ++row) {
      Wide* totals = out + row * sizes.columns;
      for (std::int64_t step = first; step < last; ++step) {
        const Wide factor = left[row * sizes.depth + step];
        const Wide* terms = right + step * sizes.columns;
#pragma omp simd
        for (std::int64_t column = 0; column < sizes.columns; ++column) {
          totals[column] = multiply_add(factor, terms[column], totals[column]);
        }
      }
    }
  }
}

Extents batch_of(const Array& array) {
  return {array.sizes.begin(), array.sizes.end() - std::min<std::int64_t>(array.rank(), 2)};
}

/// For each product in the batch, where its matrix begins among the operand's elements.
std::vector<std::int64_t> matrix_offsets(const Array& operand, const Extents& batch,
                                         std::int64_t matrix_elements) {
  const Extents own = batch_of(operand);
  Extents strides(batch.size(), 0);
  std::int64_t stride = matrix_elements;
  for (std::int64_t back = 1; back <= std::ssize(own); ++back) {
    strides.end()[-back] = own.end()[-back] == 1 ? 0 : stride;
    stride *= own.end()[-back];
  }
  return element_offsets(batch, strides);
}

void matmul(const Array& out, const Array& left, const Array& right) {
  if (out.numel() == 0) {
    return;
  }
  const ProductSizes sizes{.rows = left.rank() == 1 ? 1 : left.sizes.end()[-2],
                           .depth = left.sizes.back(),
                           .columns = right.rank() == 1 ? 1 : right.sizes.back()};
  const int matrix_axes = (left.rank() > 1 ? 1 : 0) + (right.rank() > 1 ? 1 : 0);
  const Extents batch(out.sizes.begin(), out.sizes.end() - matrix_axes);
  const auto left_offsets = matrix_offsets(left, batch, sizes.rows * sizes.depth);
  const auto right_offsets = matrix_offsets(right, batch, sizes.depth * sizes.columns);
  with_wide_type(out.dtype, [&]<class Wide>(Wide) {
    const std::vector<Wide> lefts = read_elements<Wide>(left);
    const std::vector<Wide> rights = read_elements<Wide>(right);
    std::vector<Wide> totals(out.numel());
    for (std::size_t item = 0; item < left_offsets.size(); ++item) {
      add_product(totals.data() + item * sizes.rows * sizes.columns,
                  lefts.data() + left_offsets[item], rights.data() + right_offsets[item], sizes);
    }
    write_elements(out, totals);
  });
}

/// A view of the part of an array from `begin` to `end` along an axis.
Array part_of(Array array, std::int64_t axis, std::int64_t begin, std::int64_t end) {
  array.data += begin * array.strides[axis] * static_cast<std::int64_t>(size_of(array.dtype));
  array.sizes[axis] = end - begin;
  return array;
}

Array matrix_of(const Array& matrices, std::int64_t number) {
  Array matrix = part_of(matrices, 0, number, number + 1);
  matrix.sizes = {matrices.sizes[1], matrices.sizes[2]};
  matrix.strides = {matrices.strides[1], matrices.strides[2]};
  return matrix;
}

void grouped_mm(const Array& out, const Array& left, const Array& right,
                const std::optional<Array>& offsets) {
  if (!offsets) {
    matmul(out, left, right);
    return;
  }
  write_elements(out, std::vector<double>(out.numel()));
  const std::int64_t divided = right.rank() == 3 ? left.sizes[0] : right.sizes[left.rank() - 2];
  std::int64_t begin = 0;
  std::int64_t group = 0;
  for (const std::int64_t end : read_elements<std::int64_t>(*offsets)) {
    if (end < begin || end > divided) {
      fail(Error::Kind::arithmetic,
           "grouped_mm: offs must ascend from 0, and stay within the size that they divide");
    }
    if (right.rank() == 3) {
      matmul(part_of(out, 0, begin, end), part_of(left, 0, begin, end), matrix_of(right, group));
    } else if (left.rank() == 3) {
      matmul(part_of(out, 1, begin, end), matrix_of(left, group), part_of(right, 1, begin, end));
    } else {
      matmul(matrix_of(out, group), part_of(left, 1, begin, end), part_of(right, 0, begin, end));
    }
    begin = end;
    ++group;
  }
}

/// Each query's dot product with each key, in f64.
Array scores_of(const Array& query, const Array& key) {
  const Array keys = with_axes_last(key, {key.rank() - 2});
  const auto product = ir::make_call<ir::TensorType>("matmul", query.type(), keys.type());
  ir::TensorType type = ir::infer(product).types.at(0);
  type.dtype = DType::f64;
  Array scores = Array::allocate(type);
  matmul(scores, query, keys);
  return scores;
}

/// A copy in which each head is repeated for the query heads that share it.
Array for_each_query_head(Array shared, const Array& query) {
  Extents sizes = shared.sizes;
  sizes.end()[-3] = query.sizes.end()[-3];
  const std::int64_t group = sizes.end()[-3] / std::max<std::int64_t>(shared.sizes.end()[-3], 1);
  shared.sizes.insert(shared.sizes.end() - 2, group);
  shared.strides.insert(shared.strides.end() - 2, 0);
  Array repeated = allocate_contiguous(shared.dtype, sizes);
  write_elements(repeated, read_elements<double>(shared));
  return repeated;
}

void attention(const Array& out, const Array& query, Array key, Array value,
               const std::optional<Array>& mask, double /*dropout_p*/, bool is_causal,
               std::optional<double> scale, bool enable_gqa) {
  if (enable_gqa) {
    key = for_each_query_head(key, query);
    value = for_each_query_head(value, query);
  }
  constexpr double excluded = -std::numeric_limits<double>::infinity();
  const auto width = static_cast<double>(std::max<std::int64_t>(query.sizes.back(), 1));
  const double factor = scale.value_or(1 / std::sqrt(width));
  const Array scores = scores_of(query, key);
  std::vector<double> biases;
  if (mask) {
    biases = read_elements<double>(broadcast_to(*mask, scores.sizes));
  }
  if (mask && mask->dtype == DType::boolean) {
    for (double& bias : biases) {
      bias = bias == 0 ? excluded : 0;
    }
  }

  Rows<double> rows(scores, {scores.rank() - 1});
  std::int64_t row_number = 0;
  auto bias = biases.begin();
  for (const std::span<double> row : rows) {
    const std::int64_t own_position = row_number++ % query.sizes.end()[-2];
    for (std::int64_t position = 0; position < std::ssize(row); ++position) {
      const double score = row[position] * factor + (mask ? *bias++ : 0);
      row[position] = is_causal && position > own_position ? excluded : score;
    }
    if (peak_of(row) == excluded) {
      std::ranges::fill(row, 0);
    } else {
      softmax_in_place(row);
    }
  }
  rows.write(scores);
  matmul(out, scores, value);
}

}  // namespace

std::vector<Kernel> matmul_kernels() {
  return {
      {"matmul", kernel<matmul>},
      {"mm", kernel<matmul>},
      {"bmm", kernel<matmul>},
      {"dot", kernel<matmul>},
      {"grouped_mm", kernel<grouped_mm>},
      {"scaled_dot_product_attention", kernel<attention>},
  };
}

}  // namespace frit::runtime::eager
