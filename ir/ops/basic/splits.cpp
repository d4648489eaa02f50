// Ops that cut their input into views along one axis. The unsafe forms differ from the others only
// under automatic differentiation.

#include <algorithm>
#include <array>

#include "ir/ops/basic/views.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/rows.h"

namespace frit::ir {
namespace {

/// A graph keeps the type of each piece, and a file may ask for any number in a few bytes.
constexpr std::int64_t max_graph_pieces = std::int64_t{1} << 16;

/// Fixes the number of pieces.
std::int64_t guard_count(const SymInt& count) {
  const std::int64_t limit = SymbolScope::current() != nullptr ? max_graph_pieces : max_pieces;
  if (example_of(count) > limit) {
    fail(Error::Kind::resource, "there would be {} pieces, and the limit is {}", example_of(count),
         limit);
  }
  return guard_value(count);
}

/// Pieces of one length, but for the last, which takes what is left.
std::vector<Range> even_pieces(const SymInt& size, const SymInt& length, std::int64_t count) {
  std::vector<Range> pieces;
  for (std::int64_t piece = 0; piece < count; ++piece) {
    const SymInt start = piece * length;
    pieces.push_back({start, piece + 1 < count ? length : size - start});
  }
  return pieces;
}

Split chunk(const TensorType& input, std::int64_t chunks, std::int64_t dim) {
  const std::int64_t axis = existing_axis(input, dim);
  if (chunks < 1) {
    fail(Error::Kind::argument, "chunks must be at least 1, got {}", chunks);
  }
  const SymInt& size = input.sizes[axis];
  const SymInt length = floor_div(size - 1, chunks) + 1;
  // There are as many pieces as were asked for if the last would start inside the axis, and also if
  // the axis is empty. One guard covers both.
  const bool gives_all = guard_at_most((chunks - 1) * length, max(size - 1, 0));
  return {axis,
          even_pieces(size, length, guard_count(gives_all ? chunks : ceil_div(size, length)))};
}

Split split(const TensorType& input, const SymInt& length, std::int64_t dim) {
  const std::int64_t axis = existing_axis(input, dim);
  const SymInt& size = input.sizes[axis];
  if (guard_less(length, min(size, 1))) {
    fail(Error::Kind::argument, "split_size must be at least {}, got {}", example_of(min(size, 1)),
         example_of(length));
  }
  // An empty axis gives one piece, whatever the length.
  const SymInt count = floor_div(max(size - 1, 0), max(length, 1)) + 1;
  return {axis, even_pieces(size, length, guard_count(count))};
}

Split split_with_sizes(const TensorType& input, const Shape& lengths, std::int64_t dim) {
  Split parts{existing_axis(input, dim)};
  SymInt start = 0;
  for (const SymInt& length : lengths) {
    if (guard_less(length, 0)) {
      fail(Error::Kind::argument, "split_sizes must not be negative, got {}", example_of(length));
    }
    parts.pieces.push_back({start, length});
    start = start + length;
  }
  if (!guard_equal(start, input.sizes[parts.axis])) {
    fail(Error::Kind::shape, "split_sizes add up to {}, but axis {} has size {}", example_of(start),
         parts.axis, example_of(input.sizes[parts.axis]));
  }
  return parts;
}

/// The first `size % sections` pieces are one longer than the others.
Split split_into_sections(const TensorType& input, std::int64_t sections, std::int64_t dim) {
  Split parts{existing_axis(input, dim)};
  if (sections < 1) {
    fail(Error::Kind::argument, "sections must be at least 1, got {}", sections);
  }
  const SymInt& size = input.sizes[parts.axis];
  const std::int64_t count = guard_count(sections);
  for (std::int64_t piece = 0; piece < count; ++piece) {
    const SymInt start = piece * floor_div(size, count) + min(piece, mod(size, count));
    parts.pieces.push_back({start, ceil_div(size - piece, count)});
  }
  return parts;
}

Split split_at_indices(const TensorType& input, const Shape& indices, std::int64_t dim) {
  Split parts{existing_axis(input, dim)};
  const SymInt& size = input.sizes[parts.axis];
  std::optional<SymInt> start;
  for (const SymInt& end : indices) {
    parts.pieces.push_back(slice_range(size, start, end));
    start = end;
  }
  parts.pieces.push_back(slice_range(size, start, std::nullopt));
  return parts;
}

Split unbind(const TensorType& input, std::int64_t dim) {
  const std::int64_t axis = existing_axis(input, dim);
  const std::int64_t count = guard_count(input.sizes[axis]);
  return {.axis = axis, .pieces = even_pieces(count, 1, count), .drops_axis = true};
}

struct SplitOp {
  std::string_view name;
  std::string_view parameters;  ///< Those between the input and the axis.
  Split (*cut)(const Call<TensorType>& call);
};

template <auto function>
Split cut(const Call<TensorType>& call) {
  return unpack(function, call);
}

constexpr std::array<SplitOp, 9> split_ops = {{
    {"chunk", "int chunks, ", cut<chunk>},
    {"unsafe_chunk", "int chunks, ", cut<chunk>},
    {"split", "int split_size, ", cut<split>},
    {"unsafe_split", "int split_size, ", cut<split>},
    {"split_with_sizes", "int[] split_sizes, ", cut<split_with_sizes>},
    {"unsafe_split_with_sizes", "int[] split_sizes, ", cut<split_with_sizes>},
    {"tensor_split", "int sections, ", cut<split_into_sections>},
    {"tensor_split.indices", "int[] indices, ", cut<split_at_indices>},
    {"unbind", "", cut<unbind>},
}};

Results split_views(const Call<TensorType>& call) {
  const Split parts = split_of(call).value();
  std::vector<TensorType> views;
  for (const Range& piece : parts.pieces) {
    TensorType view = sliced(call.operands[0], parts.axis, piece);
    views.push_back(parts.drops_axis ? without_axis(std::move(view), parts.axis) : view);
  }
  return Results::views(std::move(views));
}

}  // namespace

std::optional<Split> split_of(const Call<TensorType>& call) {
  const auto* op = std::ranges::find(split_ops, call.op->name, &SplitOp::name);
  return op == split_ops.end() ? std::nullopt : std::optional(op->cut(call));
}

std::vector<OpRow> split_rows() {
  std::vector<OpRow> rows;
  rows.reserve(split_ops.size());
  for (const SplitOp& op : split_ops) {
    rows.push_back(
        {fmt::format("{}(Tensor input, {}axis dim=0) -> Tensor[]", op.name, op.parameters),
         split_views});
  }
  return with_names_rule(reduced_names, std::move(rows));
}

}  // namespace frit::ir
