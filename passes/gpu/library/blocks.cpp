#include "passes/gpu/library/blocks.h"

#include <algorithm>
#include <bit>

#include "passes/decompositions/loops.h"

namespace frit::passes::gpu {
namespace {

/// A matmul with fewer rows would leave most of each tile of the tensor cores idle.
constexpr std::int64_t fewest_rows = 32;

/// A vector, repeated along every axis of `sizes` but one.
Value along(const Value& vector, std::int64_t axis, const ir::Shape& sizes) {
  return emit(prim::Broadcast{vector, sizes, {axis}});
}

/// From [blocks, leading..., rows in a block, columns] to [leading..., rows, columns].
Value join(const Value& parts, const ir::SymInt& rows) {
  ir::Shape sizes(parts.sizes().begin() + 1, parts.sizes().end());
  sizes.end()[-2] = parts.size(0) * parts.size(-2);
  const Value joined = reshape(call("movedim", parts, 0, -3), sizes);
  return emit(prim::Slice{joined, joined.rank() - 2, 0, rows});
}

}  // namespace

Value Blocks::Block::take(const Value& x, std::int64_t axis) const {
  if (!is_valid) {
    return x;
  }
  axis = ir::wrap_axis(axis, x.rank());
  ir::Shape sizes = x.sizes();
  sizes[axis] = positions.size(0);
  std::vector<Value> indices;
  indices.reserve(sizes.size());
  for (std::int64_t each = 0; each < x.rank(); ++each) {
    indices.push_back(each == axis ? along(positions, axis, sizes) : x.builder().iota(sizes, each));
  }
  return emit(prim::Gather{x, indices});
}

Value Blocks::Block::without_repeats(const Value& x, std::int64_t axis) const {
  return is_valid ? where(along(*is_valid, ir::wrap_axis(axis, x.rank()), x.sizes()), x, 0) : x;
}

Blocks::Blocks(ir::SymInt rows, const ir::SymInt& row_elements, DType dtype,
               const ir::Target& target)
    : rows_(std::move(rows)) {
  const std::int64_t most = target.block_bytes / static_cast<std::int64_t>(size_of(dtype));
  if (ir::provably_less(rows_, fewest_rows + 1) || ir::guard_at_most(rows_ * row_elements, most) ||
      ir::guard_at_most(rows_, fewest_rows)) {
    return;
  }
  const auto fitting = static_cast<std::uint64_t>(most / ir::example_of(row_elements));
  block_rows_ = std::max(static_cast<std::int64_t>(std::bit_floor(fitting)), fewest_rows);
  // Much longer rows need shorter blocks, and so another variant.
  constexpr std::int64_t most_growth = 4;
  if (*block_rows_ > fewest_rows) {
    ir::guard_at_most(row_elements * *block_rows_, most_growth * most);
  }
}

std::vector<Value> Blocks::run(const Body& body, const std::vector<Value>& carry,
                               const std::vector<Value>& constants) const {
  if (!block_rows_) {
    std::vector<Value> given = carry;
    given.insert(given.end(), constants.begin(), constants.end());
    return body({constants.front().builder().iota(rows_), std::nullopt}, given);
  }
  const auto each_block = [&](const std::vector<Value>& given) {
    const Value& index = given.front();
    const Value rows = index * *block_rows_ + index.builder().iota(*block_rows_);
    return body({minimum(rows, rows_ - 1), rows < rows_}, {given.begin() + 1, given.end()});
  };
  std::vector<Value> results =
      repeat_for(ir::ceil_div(rows_, *block_rows_), each_block, carry, constants);
  for (Value& parts : std::span(results).subspan(carry.size())) {
    parts = join(parts, rows_);
  }
  return results;
}

}  // namespace frit::passes::gpu
