// Ops that give a copy of their input in which chosen elements are replaced or combined.

#include "ir/ops/indexing/scatter.h"

#include <algorithm>
#include <array>

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "ir/ops/indexing/indexing.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"
#include "ir/types/layout.h"

namespace frit::ir {

Combine parse_combine(std::string_view name) {
  constexpr std::array<std::string_view, 5> names = {"sum", "prod", "mean", "amax", "amin"};
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail(Error::Kind::argument, "reduce must be sum, prod, mean, amax or amin, got '{}'", name);
  }
  return static_cast<Combine>(found - names.begin() + 1);
}

Combine parse_scatter_combine(const std::optional<std::string>& name) {
  if (name && name != "add" && name != "multiply") {
    fail(Error::Kind::argument, "reduce must be add or multiply, got '{}'", *name);
  }
  if (!name) {
    return Combine::replace;
  }
  return name == "add" ? Combine::sum : Combine::prod;
}

Axes masked_axes(const Shape& input, const Shape& mask, const std::optional<Axes>& dims) {
  if (mask.size() > input.size()) {
    fail(Error::Kind::index, "got a mask of rank {} for an input of rank {}", mask.size(),
         input.size());
  }
  Axes axes = dims ? wrap_axes(*dims, std::ssize(input)) : axis_range(0, std::ssize(mask));
  const std::int64_t first = axes.empty() ? 0 : axes.front();
  if (axes != axis_range(first, first + std::ssize(mask))) {
    fail(Error::Kind::argument, "dims must list {} adjacent axes for a mask of that rank",
         mask.size());
  }
  const Shape covered = sizes_along(input, axes);
  if (!std::ranges::equal(covered, mask, guard_equal)) {
    fail(Error::Kind::index, "a mask of shape {} cannot index axes of sizes {}", example_text(mask),
         example_text(covered));
  }
  return axes;
}

MaskPlan plan_mask(const Shape& input, const Shape& mask, const Shape& values,
                   const std::optional<Axes>& dims) {
  const Axes covered = masked_axes(input, mask, dims);
  MaskPlan plan{covered.empty() ? 0 : covered.front(), reduced_sizes(input, covered, false)};
  const std::int64_t counted = std::ssize(values) - 1 - (std::ssize(plan.sizes) - plan.first);
  plan.sizes.insert(plan.sizes.begin() + plan.first, counted < 0 ? 1 : values[counted]);
  return plan;
}

TensorType filled_view(const Call<TensorType>& call, const TensorType& base) {
  const std::string_view name = call.op->name;
  Call<TensorType> view{op_named(name.substr(0, name.find('_'))), {base}, call.arguments};
  view.arguments.erase(view.arguments.begin() + 1);
  return view.op->rule(view).types.front();
}

namespace {

TensorType row_major_like(const TensorType& input) {
  return TensorType::contiguous(input.dtype, input.sizes);
}

TensorType in_layout_of(const TensorType& input) {
  return laid_out_like({&input, 1}, input.dtype, input.sizes);
}

void require_dtype_of_input(const TensorType& input, const TensorType& values) {
  if (!values.is_number && values.dtype != input.dtype) {
    fail(Error::Kind::dtype, "the values must have the input's dtype {}, got {}",
         name_of(input.dtype), name_of(values.dtype));
  }
}

void require_combinable(DType dtype, Combine combine) {
  const bool orders = combine == Combine::amax || combine == Combine::amin;
  if (orders && is_complex(dtype)) {
    fail(Error::Kind::dtype, "complex numbers have no order");
  }
  if (combine == Combine::mean && dtype == DType::boolean) {
    fail(Error::Kind::dtype, "bool has no mean");
  }
}

void require_one_number(const TensorType& value, std::string_view name) {
  if (value.rank() != 0) {
    fail(Error::Kind::shape, "{} must be one number, got rank {}", name, value.rank());
  }
}

void require_broadcast(const TensorType& values, const Shape& sizes) {
  const auto fits = [](const SymInt& size, const SymInt& wanted) {
    const bool stretches = known_equal(size, 1) || example_of(size) != example_of(wanted);
    return guard_equal(size, stretches ? 1 : wanted);
  };
  if (values.sizes.size() > sizes.size() ||
      !std::equal(values.sizes.rbegin(), values.sizes.rend(), sizes.rbegin(), fits)) {
    fail(Error::Kind::shape, "values of shape {} do not broadcast to the indexed shape {}",
         example_text(values.sizes), example_text(sizes));
  }
}

TensorType scatter_add(const TensorType& input, std::int64_t dim, const TensorType& index,
                       const TensorType& src) {
  require_gather_index(input, dim, index);
  require_dtype_of_input(input, src);
  const bool is_covered =
      src.is_number ||
      std::ranges::equal(at_least_1d(index.sizes), at_least_1d(src.sizes), guard_at_most);
  if (!is_covered && !guard_equal(index.numel(), 0)) {
    fail(Error::Kind::shape, "the index must have the rank of src and be no larger");
  }
  return row_major_like(input);
}

TensorType scatter(const TensorType& input, std::int64_t dim, const TensorType& index,
                   const TensorType& src, const std::optional<std::string>& reduce) {
  parse_scatter_combine(reduce);
  return scatter_add(input, dim, index, src);
}

TensorType scatter_reduce(const TensorType& input, std::int64_t dim, const TensorType& index,
                          const TensorType& src, const std::string& reduce) {
  require_combinable(input.dtype, parse_combine(reduce));
  return scatter_add(input, dim, index, src);
}

TensorType index_put(const TensorType& input, const std::vector<TensorType>& indices,
                     const TensorType& values, bool /*accumulate*/,
                     const std::optional<Axes>& dims) {
  require_dtype_of_input(input, values);
  if (indices.size() == 1 && is_mask(indices[0].dtype)) {
    require_broadcast(values, plan_mask(input.sizes, indices[0].sizes, values.sizes, dims).sizes);
  } else {
    require_broadcast(values, indexed_sizes(input, indices, dims));
  }
  return in_layout_of(input);
}

/// The sizes of the slices that a vector of indices chooses. Rank 0 counts as a vector.
Shape slices_of(const TensorType& input, std::int64_t dim, const TensorType& index) {
  require_index_vector(index);
  Shape sizes = at_least_1d(input.sizes);
  sizes[wrap_axis(dim, input.rank())] = index.numel();
  return sizes;
}

TensorType index_copy(const TensorType& input, std::int64_t dim, const TensorType& index,
                      const TensorType& source) {
  const Shape sizes = slices_of(input, dim, index);
  require_dtype_of_input(input, source);
  if (!std::ranges::equal(at_least_1d(source.sizes), sizes, guard_equal)) {
    fail(Error::Kind::shape, "the source must have shape {}, with one slice for each index",
         example_text(sizes));
  }
  return row_major_like(input);
}

TensorType index_add(const TensorType& input, std::int64_t dim, const TensorType& index,
                     const TensorType& source, const std::optional<TensorType>& alpha) {
  if (alpha) {
    require_one_number(*alpha, "alpha");
  }
  return index_copy(input, dim, index, source);
}

TensorType index_reduce(const TensorType& input, std::int64_t dim, const TensorType& index,
                        const TensorType& source, const std::string& reduce) {
  require_combinable(input.dtype, parse_combine(reduce));
  return index_copy(input, dim, index, source);
}

TensorType index_fill(const TensorType& input, std::int64_t dim, const TensorType& index,
                      const TensorType& value) {
  slices_of(input, dim, index);
  require_one_number(value, "value");
  return in_layout_of(input);
}

TensorType masked_scatter(const TensorType& input, const TensorType& mask,
                          const TensorType& source) {
  require_dtype_of_input(input, source);
  if (mask.dtype != DType::boolean) {
    fail(Error::Kind::dtype, "the mask must be bool, got {}", name_of(mask.dtype));
  }
  return TensorType::contiguous(input.dtype, broadcast_shapes(input.sizes, mask.sizes));
}

Results view_scatter(const Call<TensorType>& call) {
  TensorType result = in_layout_of(call.operands[0]);
  const Shape sizes = filled_view(call, result).sizes;
  if (!std::ranges::equal(call.operands[1].sizes, sizes, guard_equal)) {
    fail(Error::Kind::shape, "src must have the shape {} of the part that it replaces",
         example_text(sizes));
  }
  return result;
}

TensorType embedding_dense_backward(const TensorType& grad, const TensorType& indices,
                                    const SymInt& num_weights) {
  require_floating(grad.dtype);
  require_index_dtype(indices);
  if (grad.rank() == 0 || !std::ranges::equal(std::span(grad.sizes).first(grad.rank() - 1),
                                              indices.sizes, guard_equal)) {
    fail(Error::Kind::shape, "grad_output must have one row for each index");
  }
  return TensorType::contiguous(grad.dtype, {num_weights, grad.sizes.back()});
}

}  // namespace

std::vector<OpRow> scatter_rows() {
  const OpTraits checked{.has_in_place_form = true, .may_raise = true, .names = leading_names};
  const OpTraits named{.names = leading_names};
  return {
      {"scatter(Tensor input, axis dim, Tensor index, Operand src, *, str? reduce=None) -> Tensor",
       rule<scatter>, checked},
      {"scatter_add(Tensor input, axis dim, Tensor index, Tensor src) -> Tensor", rule<scatter_add>,
       checked},
      {"scatter_reduce(Tensor input, axis dim, Tensor index, Tensor src, str reduce, *, "
       "bool include_self=True) -> Tensor",
       rule<scatter_reduce>, checked},
      // The indices apply to `dims`, as those of `index` do.
      {"index_put(Tensor input, Tensor[] indices, Operand values, bool accumulate=False, "
       "axis[]? dims=None) -> Tensor",
       rule<index_put>, checked},
      {"index_copy(Tensor input, axis dim, Tensor index, Tensor source) -> Tensor",
       rule<index_copy>, checked},
      {"index_add(Tensor input, axis dim, Tensor index, Tensor source, *, Operand? alpha=None) "
       "-> Tensor",
       rule<index_add>, checked},
      {"index_reduce(Tensor input, axis dim, Tensor index, Tensor source, str reduce, *, "
       "bool include_self=True) -> Tensor",
       rule<index_reduce>, checked},
      {"index_fill(Tensor input, axis dim, Tensor index, Operand value) -> Tensor",
       rule<index_fill>, checked},
      {"masked_scatter(Tensor input, Tensor mask, Tensor source) -> Tensor",
       rule<masked_scatter>,
       {.has_in_place_form = true, .may_raise = true, .names = trailing_names}},
      {"slice_scatter(Tensor input, Tensor src, axis dim=0, int? start=None, int? end=None, "
       "int step=1) -> Tensor",
       view_scatter, named},
      {"select_scatter(Tensor input, Tensor src, axis dim, int index) -> Tensor", view_scatter,
       named},
      {"diagonal_scatter(Tensor input, Tensor src, int offset=0, axis dim1=0, axis dim2=1) "
       "-> Tensor",
       view_scatter, named},
      {"embedding_dense_backward(Tensor grad_output, Tensor indices, int num_weights, "
       "int padding_idx=-1, bool scale_grad_by_freq=False) -> Tensor",
       rule<embedding_dense_backward>,
       {.may_raise = true}},
  };
}

}  // namespace frit::ir
