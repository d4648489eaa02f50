// Ops that read a tensor at positions given by another, and the searches that find positions.

#include "ir/ops/indexing/indexing.h"

#include <algorithm>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/rows.h"

namespace frit::ir {

std::string out_of_range_message(std::string_view op) {
  return fmt::format("{}: index {{value}} is out of range for size {{limit}}", op);
}

IndexPlan plan_index(const Shape& input, const std::vector<Shape>& indices,
                     const std::optional<Axes>& dims) {
  const std::int64_t rank = std::ssize(input);
  const std::int64_t count = std::ssize(indices);
  if (count < 1 || count > rank) {
    fail(Error::Kind::index, "got {} index tensors for an input of rank {}", count, rank);
  }
  IndexPlan plan{.indexed = dims ? wrap_axes(*dims, rank) : axis_range(0, count)};
  if (std::ssize(plan.indexed) != count) {
    fail(Error::Kind::argument, "got {} index tensors for {} axes", count, plan.indexed.size());
  }
  for (const Shape& sizes : indices) {
    plan.index_sizes = broadcast_shapes(plan.index_sizes, sizes);
  }
  const auto [lowest, highest] = std::ranges::minmax(plan.indexed);
  plan.first = highest - lowest + 1 == count ? lowest : 0;
  plan.sizes = reduced_sizes(input, plan.indexed, false);
  plan.sizes.insert(plan.sizes.begin() + plan.first, plan.index_sizes.begin(),
                    plan.index_sizes.end());
  return plan;
}

void require_index_dtype(const TensorType& index) {
  if (index.dtype != DType::i64 && index.dtype != DType::i32) {
    fail(Error::Kind::dtype, "indices must be i64 or i32, got {}", name_of(index.dtype));
  }
}

void require_index_vector(const TensorType& index) {
  require_index_dtype(index);
  if (index.rank() > 1) {
    fail(Error::Kind::shape, "the index must be a vector, got rank {}", index.rank());
  }
}

Shape at_least_1d(const Shape& sizes) {
  return sizes.empty() ? Shape{1} : sizes;
}

namespace {

bool fits_within(const Shape& index, const Shape& input, std::int64_t free_axis) {
  return index.size() == input.size() &&
         std::ranges::all_of(other_axes({free_axis}, std::ssize(input)), [&](std::int64_t axis) {
           return guard_at_most(index[axis], input[axis]);
         });
}

TensorType gather(const TensorType& input, std::int64_t dim, const TensorType& index) {
  require_gather_index(input, dim, index);
  return TensorType::contiguous(input.dtype, index.sizes);
}

TensorType index_select(const TensorType& input, std::int64_t dim, const TensorType& index) {
  const std::int64_t axis = wrap_axis(dim, input.rank());
  require_index_vector(index);
  Shape sizes = input.sizes;
  if (input.rank() > 0) {
    sizes[axis] = index.numel();
  } else if (!guard_equal(index.numel(), 1)) {
    fail(Error::Kind::shape, "an input of rank 0 takes exactly one index");
  }
  return TensorType::contiguous(input.dtype, sizes);
}

TensorType embedding(const TensorType& input, const TensorType& weight) {
  require_index_dtype(input);
  if (weight.rank() != 2) {
    fail(Error::Kind::shape, "weight must be a matrix, got rank {}", weight.rank());
  }
  Shape sizes = input.sizes;
  sizes.push_back(weight.sizes[1]);
  return TensorType::contiguous(weight.dtype, sizes);
}

TensorType take_along_dim(const TensorType& input, const TensorType& indices,
                          std::optional<std::int64_t> dim) {
  require_index_dtype(indices);
  if (!dim) {
    return TensorType::contiguous(input.dtype, {indices.numel()});
  }
  const std::int64_t axis = wrap_axis(*dim, input.rank());
  if (indices.rank() != input.rank() || input.rank() == 0) {
    fail(Error::Kind::shape, "the input and the indices must have the same rank, of at least 1");
  }
  Shape sizes = input.sizes;
  sizes[axis] = indices.sizes[axis];
  return TensorType::contiguous(input.dtype, broadcast_shapes(sizes, indices.sizes));
}

TensorType index(const TensorType& input, const std::vector<TensorType>& indices,
                 const std::optional<Axes>& dims) {
  return TensorType::contiguous(input.dtype, indexed_sizes(input, indices, dims));
}

Names embedded(const TensorType& input, const TensorType& weight) {
  Names names = names_of(input);
  names.push_back(names_of(weight).back());
  return names;
}

Names taken(const TensorType& input, const TensorType& /*indices*/,
            std::optional<std::int64_t> dim) {
  return dim ? input.names : Names();
}

TensorType searchsorted(const TensorType& rows, const TensorType& input, bool out_int32, bool right,
                        const std::optional<std::string>& side,
                        const std::optional<TensorType>& sorter) {
  if (is_complex(rows.dtype) || is_complex(input.dtype)) {
    fail(Error::Kind::dtype, "complex numbers have no order");
  }
  if (side && side != "right" && (side != "left" || right)) {
    fail(Error::Kind::argument, "side must be 'left' or 'right' and agree with right, got '{}'",
         *side);
  }
  const auto batch_of = [](const TensorType& x) { return std::span(x.sizes).first(x.rank() - 1); };
  const bool has_own_rows = rows.rank() > 1 && input.rank() == rows.rank() &&
                            std::ranges::equal(batch_of(rows), batch_of(input), guard_equal);
  if (rows.rank() != 1 && !has_own_rows) {
    fail(Error::Kind::shape,
         "sorted_sequence must be a vector, or have a row for each of the input's");
  }
  if (sorter && (sorter->dtype != DType::i64 ||
                 !std::ranges::equal(sorter->sizes, rows.sizes, guard_equal))) {
    fail(Error::Kind::argument, "sorter must be i64 and have the shape of sorted_sequence");
  }
  return TensorType::contiguous(out_int32 ? DType::i32 : DType::i64, input.sizes);
}

TensorType bucketize(const TensorType& input, const TensorType& boundaries, bool out_int32) {
  if (boundaries.rank() != 1) {
    fail(Error::Kind::shape, "boundaries must be a vector, got rank {}", boundaries.rank());
  }
  return searchsorted(boundaries, input, out_int32, false, {}, {});
}

}  // namespace

void require_gather_index(const TensorType& input, std::int64_t dim, const TensorType& index) {
  const std::int64_t axis = wrap_axis(dim, input.rank());
  // An empty index reaches nothing, so its shape and dtype are free.
  if (!known_equal(index.numel(), 0)) {
    require_index_dtype(index);
  }
  if (!fits_within(at_least_1d(index.sizes), at_least_1d(input.sizes), axis) &&
      !guard_equal(index.numel(), 0)) {
    fail(Error::Kind::shape,
         "the index must have the input's rank and be no larger, except along axis {}", axis);
  }
}

Shape indexed_sizes(const TensorType& input, const std::vector<TensorType>& indices,
                    const std::optional<Axes>& dims) {
  std::vector<Shape> shapes;
  for (const TensorType& positions : indices) {
    require_index_dtype(positions);
    shapes.push_back(positions.sizes);
  }
  return plan_index(input.sizes, shapes, dims).sizes;
}

std::vector<OpRow> indexing_rows() {
  const OpTraits checked{.may_raise = true};
  return {
      {"gather(Tensor input, axis dim, Tensor index) -> Tensor",
       rule<gather>,
       {.may_raise = true, .names = leading_names}},
      {"index_select(Tensor input, axis dim, Tensor index) -> Tensor",
       rule<index_select>,
       {.may_raise = true, .names = leading_names}},
      {"embedding(Tensor input, Tensor weight) -> Tensor",
       rule<embedding>,
       {.may_raise = true, .names = naming<embedded>}},
      {"take_along_dim(Tensor input, Tensor indices, axis? dim=None) -> Tensor",
       rule<take_along_dim>,
       {.may_raise = true, .names = naming<taken>}},
      // The indices apply to `dims`, which are the leading axes if not given.
      {"index(Tensor input, Tensor[] indices, axis[]? dims=None) -> Tensor", rule<index>, checked},
      {"searchsorted(Tensor sorted_sequence, Operand input, *, bool out_int32=False, "
       "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor",
       rule<searchsorted>, checked},
      {"bucketize(Operand input, Tensor boundaries, *, bool out_int32=False, bool right=False) "
       "-> Tensor",
       rule<bucketize>},
  };
}

}  // namespace frit::ir
