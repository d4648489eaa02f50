// Ops that give a copy of their input in which chosen elements are replaced or combined.

#include "ir/ops/indexing/scatter.h"

#include "ir/base/dtypes.h"
#include "ir/ops/axes.h"
#include "passes/decompositions/indexing.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Combine;
using ir::Negatives;
using ir::Reduction;
using ir::Shape;
using ir::SymInt;
using Positions = std::vector<Value>;

Value as_element_of(const Context& context, const Value& value) {
  return checked_cast(value, context.result().dtype, context.given.op);
}

Reduction reduction_for(Combine combine, DType dtype) {
  const bool is_bool = dtype == DType::boolean;
  switch (combine) {
    case Combine::amax:
      return Reduction::max;
    case Combine::amin:
      return Reduction::min;
    case Combine::prod:
      return is_bool ? Reduction::min : Reduction::prod;
    default:
      return is_bool ? Reduction::max : Reduction::sum;
  }
}

/// How many values reach each element of a tensor of these sizes.
Value arrivals(const Shape& sizes, const Positions& positions) {
  Builder& builder = positions.front().builder();
  const Value none = builder.full(sizes, 0, DType::i64);
  const Value ones = builder.full(positions.front().sizes(), 1, DType::i64);
  return emit(prim::Scatter{none, ones, positions, Reduction::sum});
}

/// Halves that were combined come back as f32.
Value put(const Value& base, const Positions& positions, const Value& given, Combine combine,
          bool include_self = true) {
  const Shape& sizes = positions.front().sizes();
  if (combine == Combine::replace) {
    return emit(prim::Scatter{base, broadcast_to(given, sizes), positions});
  }
  const Value values = broadcast_to(widened(given), sizes);
  const Reduction reduction = reduction_for(combine, base.dtype());
  Value total = widened(base);
  if (!include_self) {
    const Value start = identity_of(reduction, total.dtype(), base.builder());
    total = where(arrivals(base.sizes(), positions) > 0, start, total);
  }
  total = emit(prim::Scatter{total, values, positions, reduction});
  if (combine != Combine::mean) {
    return total;
  }
  const Value count = maximum(arrivals(base.sizes(), positions) + (include_self ? 1 : 0), 1);
  if (ir::is_complex(base.dtype())) {
    // A complex quotient would round more often, and spread NaN from one part to the other.
    return emit(prim::Complex{emit(prim::Real{total}) / count, emit(prim::Imag{total}) / count});
  }
  if (base.dtype() == DType::u64) {
    return call("floor_divide", total, cast(count, DType::u64));
  }
  return ir::is_integer(base.dtype()) ? cast(call("floor_divide", total, count), base.dtype())
                                      : total / count;
}

Value put_elements(const Context& context, const Value& input, std::int64_t dim, const Value& index,
                   const Value& src, Combine combine, bool include_self = true) {
  const Value x = at_least_1d(input);
  const Value given = at_least_1d(index);
  Value values = src.type().is_number ? as_element_of(context, src) : at_least_1d(src);
  // Only an empty index can be of another rank.
  if (given.rank() != x.rank() || (values.rank() != x.rank() && !src.type().is_number)) {
    return input;
  }
  for (std::int64_t axis = 0; axis < values.rank(); ++axis) {
    if (!ir::guard_at_most(given.size(axis), values.size(axis))) {
      return input;
    }
    values = emit(prim::Slice{values, axis, 0, given.size(axis)});
  }
  const std::int64_t axis = ir::wrap_axis(dim, x.rank());
  const Value checked =
      checked_indices(context.given.op->name, given, x.size(axis), Negatives::rejected);
  return reshape(put(x, positions_along(axis, checked), values, combine, include_self),
                 input.sizes());
}

Value scatter(const Context& context, const Value& x, std::int64_t dim, const Value& index,
              const Value& src, const std::optional<std::string>& reduce) {
  return put_elements(context, x, dim, index, src, ir::parse_scatter_combine(reduce));
}

Value scatter_add(const Context& context, const Value& x, std::int64_t dim, const Value& index,
                  const Value& src) {
  return put_elements(context, x, dim, index, src, Combine::sum);
}

Value scatter_reduce(const Context& context, const Value& x, std::int64_t dim, const Value& index,
                     const Value& src, const std::string& reduce, bool include_self) {
  return put_elements(context, x, dim, index, src, ir::parse_combine(reduce), include_self);
}

/// Which of `available` values each true element of the mask takes, if they are dealt in order.
/// Raises with the message unless they suffice and, if `uses_all`, none is left over. With
/// `uses_all`, a single value serves every element.
Value turns_of(const Value& mask, const SymInt& available, bool uses_all,
               std::string_view message) {
  const Value ones = cast(flattened(mask), DType::i64);
  const Value count = reduce(Reduction::sum, ones, {0});
  const Value is_shared = mask.builder().constant(available, DType::i64) == 1;
  const Value fits = uses_all ? (count == available) | is_shared : count <= available;
  emit(prim::Check{count, fits, std::string(message), available});
  const Value before = emit(prim::Scan{ones, Reduction::sum, 0}) - ones;
  return reshape(minimum(before, ir::max(available - 1, 0)), mask.sizes());
}

/// Each element reads its value, so no size depends on how many the mask chooses.
Value put_masked(const Value& x, const Value& mask, const Value& given, bool accumulate,
                 const std::optional<Axes>& dims) {
  const auto [first, sizes] = ir::plan_mask(x.sizes(), mask.sizes(), given.sizes(), dims);
  const Axes covered = ir::axis_range(first, first + mask.rank());
  const Axes others = ir::other_axes(covered, x.rank());
  const auto spread = [&](const Value& part, const Axes& axes) {
    return emit(prim::Broadcast{part, x.sizes(), axes});
  };
  Value values = broadcast_to(given, sizes);
  if (ir::known_equal(sizes[first], 1)) {
    values = spread(reshape(values, ir::sizes_along(x.sizes(), others)), others);
  } else {
    Positions positions;
    for (const std::int64_t axis : others) {
      positions.push_back(x.builder().iota(x.sizes(), axis));
    }
    const Value turns = turns_of(mask, sizes[first], true, ir::unequal_count_message);
    positions.insert(positions.begin() + first, spread(turns, covered));
    values = emit(prim::Gather{values, positions});
  }
  return where(spread(mask, covered), accumulate ? x + values : values, x);
}

Value index_put(const Context& context, const Value& x, const std::vector<Value>& indices,
                const Value& given, bool accumulate, const std::optional<Axes>& dims) {
  const Value values = as_element_of(context, given);
  if (ir::is_mask(indices[0].dtype())) {
    return put_masked(x, cast(indices[0], DType::boolean), values, accumulate, dims);
  }
  return put(x, positions_at("index_put", x, indices, dims, Negatives::wrapped), values,
             accumulate ? Combine::sum : Combine::replace);
}

Value put_slices(const Context& context, const Value& input, std::int64_t dim, const Value& index,
                 const Value& values, Combine combine, bool include_self = true) {
  const std::string& op = context.given.op->name;
  const Negatives negatives = op == "index_fill" ? Negatives::wrapped : Negatives::rejected;
  const Value x = at_least_1d(input);
  const Positions positions = positions_at(op, x, {flattened(index)}, Axes{dim}, negatives);
  return reshape(put(x, positions, values, combine, include_self), input.sizes());
}

Value index_copy(const Context& context, const Value& x, std::int64_t dim, const Value& index,
                 const Value& source) {
  return put_slices(context, x, dim, index, source, Combine::replace);
}

Value index_add(const Context& context, const Value& x, std::int64_t dim, const Value& index,
                const Value& source, const std::optional<Value>& alpha) {
  const Value values = alpha ? widened(source) * widened(as_element_of(context, *alpha)) : source;
  return put_slices(context, x, dim, index, values, Combine::sum);
}

Value index_reduce(const Context& context, const Value& x, std::int64_t dim, const Value& index,
                   const Value& source, const std::string& reduce, bool include_self) {
  return put_slices(context, x, dim, index, source, ir::parse_combine(reduce), include_self);
}

Value index_fill(const Context& context, const Value& x, std::int64_t dim, const Value& index,
                 const Value& value) {
  return put_slices(context, x, dim, index, as_element_of(context, value), Combine::replace);
}

Value masked_scatter(const Context& context, const Value& x, const Value& mask,
                     const Value& source) {
  const Value chosen = broadcast_to(mask, context.result().sizes);
  const Value turns = turns_of(chosen, source.type().numel(), false, ir::short_source_message);
  return where(chosen, emit(prim::Gather{flattened(source), Positions{turns}}), x);
}

std::vector<Value> view_scatter(const Context& context, const ir::Call<Value>& given) {
  const ir::TensorType& base = context.result();
  const ir::TensorType view = ir::filled_view(given.map(std::mem_fn(&Value::type)), base);
  return {emit(prim::Update{given.operands[0], cast(given.operands[1], base.dtype), base.strides,
                            view.strides, view.offset})};
}

Value embedding_dense_backward(const Context& context, const Value& grad, const Value& indices,
                               const SymInt& num_weights, const SymInt& padding_idx,
                               bool scale_grad_by_freq) {
  const Value rows =
      checked_indices("embedding_dense_backward", indices, num_weights, Negatives::rejected);
  const auto along_rows = [&](const Value& each) {
    return emit(prim::Broadcast{each, grad.sizes(), ir::axis_range(0, rows.rank())});
  };
  Value terms = where(along_rows(rows == padding_idx), 0, grad);
  if (scale_grad_by_freq) {
    const Value counts = arrivals({num_weights}, {rows});
    terms = terms / along_rows(emit(prim::Gather{counts, Positions{rows}}));
  }
  const Value zeros = context.builder.full(context.result().sizes, 0, grad.dtype());
  return put(zeros, {along_rows(rows), context.builder.iota(grad.sizes(), -1)}, terms,
             Combine::sum);
}

}  // namespace

std::vector<Decomposition> scatter_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"scatter", decomposition<scatter>, as_given},
      {"scatter_add", decomposition<scatter_add>, as_given},
      {"scatter_reduce", decomposition<scatter_reduce>, as_given},
      {"index_put", decomposition<index_put>, as_given},
      {"index_copy", decomposition<index_copy>, as_given},
      {"index_add", decomposition<index_add>, as_given},
      {"index_reduce", decomposition<index_reduce>, as_given},
      {"index_fill", decomposition<index_fill>, as_given},
      {"masked_scatter", decomposition<masked_scatter>, as_given},
      {"slice_scatter", view_scatter, as_given},
      {"select_scatter", view_scatter, as_given},
      {"diagonal_scatter", view_scatter, as_given},
      {"embedding_dense_backward", decomposition<embedding_dense_backward>},
  };
}

}  // namespace frit::passes
