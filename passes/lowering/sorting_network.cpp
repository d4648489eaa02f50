#include "passes/lowering/sorting_network.h"

#include <algorithm>
#include <vector>

#include "ir/sizes/guards.h"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Primitive;

/// Wide keys cannot share a word with their positions, so an exchange takes four times the code.
constexpr std::int64_t longest_row_of_wide_keys = 16;
constexpr std::int64_t position_bits = 32;

/// A key and its position. If the key is narrow, both are in `key`, and `position` is null.
struct Entry {
  Expr key;
  Expr position;
};

Entry entry_of(Expr key, std::int64_t position) {
  ir::ExprPool& pool = *key->pool;
  if (key->dtype == DType::i64) {
    return {key, pool.index(position)};
  }
  const Expr high =
      ir::apply(Primitive::shift_left, {ir::cast(key, DType::i64), pool.index(position_bits)});
  return {ir::apply(Primitive::bit_or, {high, pool.index(position)})};
}

/// Leaves the lesser entry in `low`. Positions break ties, which makes any network stable.
void exchange(Entry& low, Entry& high) {
  const Entry first = low;
  const Entry second = high;
  low.key = ir::apply(Primitive::min, {first.key, second.key});
  high.key = ir::apply(Primitive::max, {first.key, second.key});
  if (!first.position) {
    return;
  }
  const Expr swaps = ir::select(ir::apply(Primitive::eq, {first.key, second.key}),
                                ir::apply(Primitive::lt, {second.position, first.position}),
                                ir::apply(Primitive::lt, {second.key, first.key}));
  low.position = ir::select(swaps, second.position, first.position);
  high.position = ir::select(swaps, first.position, second.position);
}

/// Batcher's odd-even merge sort, without the exchanges that would reach past the row.
void sort(std::vector<Entry>& row) {
  for (std::size_t run = 1; run < row.size(); run *= 2) {
    for (std::size_t gap = run; gap > 0; gap /= 2) {
      for (std::size_t low = 0; low + gap < row.size(); ++low) {
        const bool is_in_one_merge = low / (2 * run) == (low + gap) / (2 * run);
        const bool is_in_odd_block = low / gap % 2 == 1;
        if (is_in_one_merge && is_in_odd_block == (gap < run)) {
          exchange(row[low], row[low + gap]);
        }
      }
    }
  }
}

}  // namespace

bool suits_network(const ir::Graph& graph, const ir::prim::Sort<ir::ValueId>& sort) {
  const ir::TensorType& keys = graph.type_of(sort.keys);
  const ir::SymInt length = ir::canonical(keys.sizes.back());
  const std::int64_t longest =
      keys.dtype == DType::i64 ? longest_row_of_wide_keys : longest_network_row;
  return length.is_constant() && length.constant() > 0 && length.constant() <= longest;
}

Expr sorted_position(std::span<const Expr> keys, const ir::SymInt& place, const ir::SymInt& count) {
  ir::ExprPool& pool = *keys.front()->pool;
  std::vector<Entry> row;
  for (const Expr key : keys) {
    row.push_back(entry_of(key, std::ssize(row)));
  }
  sort(row);
  row.resize(std::clamp<std::int64_t>(count.bounds().high, 1, std::ssize(row)));

  const bool is_packed = !row.front().position;
  Expr chosen;
  for (std::int64_t candidate = std::ssize(row) - 1; candidate >= 0; --candidate) {
    const Expr holder = is_packed ? row[candidate].key : row[candidate].position;
    chosen = chosen ? ir::select(pool.nonnegative(candidate - place), holder, chosen) : holder;
  }
  return is_packed ? ir::apply(Primitive::bit_and, {chosen, pool.index(longest_network_row - 1)})
                   : chosen;
}

}  // namespace frit::passes
