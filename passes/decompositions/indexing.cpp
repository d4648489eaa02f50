// Ops that read a tensor at positions given by another. Indices are checked before they are
// broadcast, so that each is checked once, and even when the result is empty.

#include "passes/decompositions/indexing.h"

#include <algorithm>
#include <array>

#include "ir/ops/axes.h"
#include "passes/decompositions/reductions.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Negatives;

Value take(std::string_view op, const Value& x, const std::vector<Value>& indices,
           const std::optional<Axes>& dims, Negatives negatives) {
  return emit(prim::Gather{x, positions_at(op, x, indices, dims, negatives)});
}

Value gather(const Value& input, std::int64_t dim, const Value& index) {
  const Value x = at_least_1d(input);
  const Value given = at_least_1d(index);
  if (given.rank() != x.rank()) {  // Only an empty index gets this far.
    return x.builder().full(index.sizes(), 0, x.dtype());
  }
  const std::int64_t axis = ir::wrap_axis(dim, x.rank());
  const Value checked = checked_indices("gather", given, x.size(axis), Negatives::rejected);
  return reshape(take_along(x, axis, checked), index.sizes());
}

Value index_select(const Context& context, const Value& x, std::int64_t dim, const Value& index) {
  const Value taken = take("index_select", at_least_1d(x), {index}, Axes{dim}, Negatives::rejected);
  return reshape(taken, context.result().sizes);
}

Value embedding(const Value& indices, const Value& weight) {
  return take("embedding", weight, {indices}, Axes{0}, Negatives::rejected);
}

Value take_along_dim(const Context& context, const Value& x, const Value& indices,
                     std::optional<std::int64_t> dim) {
  const std::string_view op = "take_along_dim";
  if (!dim) {
    return take(op, flattened(x), {flattened(indices)}, Axes{0}, Negatives::rejected);
  }
  const std::int64_t axis = ir::wrap_axis(*dim, x.rank());
  const Value checked = checked_indices(op, indices, x.size(axis), Negatives::wrapped);
  ir::Shape sizes = context.result().sizes;
  sizes[axis] = x.size(axis);
  return take_along(broadcast_to(x, sizes), axis, broadcast_to(checked, context.result().sizes));
}

Value index(const Value& x, const std::vector<Value>& indices, const std::optional<Axes>& dims) {
  return take("index", x, indices, dims, Negatives::wrapped);
}

/// A binary search, unrolled. Values that have found their place stay there until the last step.
Value bisect(const Context& context, const Value& rows, const Value& given, bool right) {
  Builder& builder = context.builder;
  const Value values = cast(given, ir::result_type(std::array{rows.type(), given.type()}));
  const ir::SymInt& length = rows.size(-1);
  Value start = builder.full(values.sizes(), 0, DType::i64);
  Value end = builder.full(values.sizes(), length, DType::i64);
  for (std::int64_t covered = 0; ir::guard_less(covered, length); covered = 2 * covered + 1) {
    const Value probe = (start + end) >> 1;
    const Value at = minimum(length - 1, probe);
    const Value met =
        rows.rank() == 1 ? call("index", rows, std::vector{at}) : call("gather", rows, -1, at);
    const Value is_past = right ? met > values : met >= values;
    const Value is_earlier = is_past | (start == end);
    start = where(is_earlier, start, probe + 1);
    end = where(is_earlier, probe, end);
  }
  return cast(start, context.result().dtype);
}

Value searchsorted(const Context& context, const Value& sequence, const Value& x,
                   bool /*out_int32*/, bool right, const std::optional<std::string>& side,
                   const std::optional<Value>& sorter) {
  const Value rows = sorter ? call("gather", sequence, -1, *sorter) : sequence;
  return bisect(context, rows, x, right || side == "right");
}

Value bucketize(const Context& context, const Value& x, const Value& boundaries, bool /*out_int32*/,
                bool right) {
  return bisect(context, boundaries, x, right);
}

}  // namespace

Value checked_indices(std::string_view op, const Value& indices, const ir::SymInt& limit,
                      Negatives negatives) {
  const bool wraps = negatives == Negatives::wrapped;
  const Value given = cast(indices, DType::i64);
  const Value valid = (given >= (wraps ? -ir::max(limit, 0) : 0)) & (given < limit);
  const Value checked = emit(prim::Check{given, valid, ir::out_of_range_message(op), limit});
  return wraps ? where(checked < 0, checked + limit, checked) : checked;
}

Value flattened(const Value& x) {
  return reshape(x, {x.type().numel()});
}

Value at_least_1d(const Value& x) {
  return x.rank() == 0 ? flattened(x) : x;
}

std::vector<Value> positions_at(std::string_view op, const Value& x,
                                const std::vector<Value>& indices, const std::optional<Axes>& dims,
                                Negatives negatives) {
  std::vector<ir::Shape> shapes;
  shapes.reserve(indices.size());
  for (const Value& index : indices) {
    shapes.push_back(index.sizes());
  }
  const ir::IndexPlan plan = ir::plan_index(x.sizes(), shapes, dims);
  const Axes from_indices = ir::axis_range(plan.first, plan.first + std::ssize(plan.index_sizes));
  const Axes from_input = ir::other_axes(from_indices, std::ssize(plan.sizes));

  std::vector<Value> positions;
  auto next = from_input.begin();
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto found = std::ranges::find(plan.indexed, axis);
    if (found == plan.indexed.end()) {
      positions.push_back(x.builder().iota(plan.sizes, *next++));
      continue;
    }
    const Value& given = indices[found - plan.indexed.begin()];
    const Value checked = checked_indices(op, given, x.size(axis), negatives);
    positions.push_back(
        emit(prim::Broadcast{broadcast_to(checked, plan.index_sizes), plan.sizes, from_indices}));
  }
  return positions;
}

std::vector<Value> positions_along(std::int64_t axis, const Value& indices) {
  std::vector<Value> positions;
  positions.reserve(indices.rank());
  for (std::int64_t other = 0; other < indices.rank(); ++other) {
    positions.push_back(other == axis ? indices : indices.builder().iota(indices.sizes(), other));
  }
  return positions;
}

Value take_along(const Value& x, std::int64_t axis, const Value& indices) {
  return emit(prim::Gather{x, positions_along(axis, indices)});
}

std::vector<Decomposition> indexing_decompositions() {
  constexpr auto as_given = Decomposition::Operands::as_given;
  return {
      {"gather", decomposition<gather>, as_given},
      {"index_select", decomposition<index_select>, as_given},
      {"embedding", decomposition<embedding>, as_given},
      {"take_along_dim", decomposition<take_along_dim>, as_given},
      {"index", decomposition<index>, as_given},
      {"searchsorted", decomposition<searchsorted>, as_given},
      {"bucketize", decomposition<bucketize>, as_given},
  };
}

}  // namespace frit::passes
