#include "passes/decompositions/linalg/small_matrices.h"

#include <ranges>

#include "ir/ops/linalg/linalg.h"

namespace frit::passes {
namespace {

using ir::Shape;
using prim::Method;
using Row = std::vector<Value>;
/// A value for each element, whose last two axes have size 1.
using Cells = std::vector<Row>;

bool is_short(const ir::SymInt& size) {
  const ir::SymInt known = ir::canonical(size);
  return known.is_constant() && known.constant() >= 1 && known.constant() <= largest_small_order;
}

/// If there are many columns, each row stays whole, in one cell.
Cells cells_of(const Value& matrices) {
  const std::int64_t last = matrices.rank() - 1;
  Cells cells(ir::canonical(matrices.size(-2)).constant());
  for (std::size_t index = 0; index < cells.size(); ++index) {
    const Value row = emit(prim::Slice{matrices, last - 1, index, 1});
    if (!is_short(matrices.size(-1))) {
      cells[index] = {row};
      continue;
    }
    for (std::int64_t column = 0; column < ir::canonical(matrices.size(-1)).constant(); ++column) {
      cells[index].push_back(emit(prim::Slice{row, last, column, 1}));
    }
  }
  return cells;
}

/// The cells as one value, with these sizes after its batch axes.
Value assembled(const Cells& cells, const Shape& sizes) {
  const auto all = std::views::join(cells);
  const Row pieces(all.begin(), all.end());
  const Value& first = pieces.front();
  return reshape(emit(prim::Concat{pieces, first.rank() - 2}),
                 ir::joined(ir::batch_sizes(first.sizes()), sizes));
}

Value assembled_like(const Cells& cells, const Value& matrices) {
  return assembled(cells, {matrices.size(-2), matrices.size(-1)});
}

Value filled(const Value& like, std::int64_t number, DType dtype) {
  return like.builder().full(like.sizes(), number, dtype);
}

/// LAPACK's info: the position, from 1, of the first flag that is set.
Value first_failure(const Row& has_failed) {
  Value info = filled(has_failed.front(), 0, DType::i32);
  for (std::size_t index = has_failed.size(); index-- > 0;) {
    info = where(has_failed[index], index + 1, info);
  }
  return assembled({{info}}, {});
}

/// Swaps row `top` with the row, if any, that `chosen` names.
void swap_rows(Cells& cells, std::size_t top, const Value& chosen, std::size_t first_candidate) {
  const Row displaced = cells[top];
  for (std::size_t row = first_candidate; row < cells.size(); ++row) {
    const Value is_chosen = chosen == row;
    for (std::size_t column = 0; column < displaced.size() && row != top; ++column) {
      cells[top][column] = where(is_chosen, cells[row][column], cells[top][column]);
      cells[row][column] = where(is_chosen, displaced[column], cells[row][column]);
    }
  }
}

struct Elimination {
  Row pivots;
  Value info;
};

/// Gaussian elimination with partial pivoting, which leaves L and U in the first `columns` columns.
/// Any further columns are right sides.
Elimination eliminate(Cells& cells, std::size_t columns) {
  Row pivots;
  Row is_zero;
  for (std::size_t step = 0; step < std::min(cells.size(), columns); ++step) {
    Value largest = abs(cells[step][step]);
    Value chosen = filled(largest, static_cast<std::int64_t>(step), DType::i32);
    for (std::size_t row = step + 1; row < cells.size(); ++row) {
      const Value size = abs(cells[row][step]);
      const Value is_larger = size > largest;
      chosen = where(is_larger, row, chosen);
      largest = where(is_larger, size, largest);
    }
    swap_rows(cells, step, chosen, step + 1);
    pivots.push_back(chosen + 1);
    is_zero.push_back(largest == 0);
    const Value divisor = where(is_zero.back(), 1, cells[step][step]);
    for (Row& row : std::span(cells).subspan(step + 1)) {
      row[step] = row[step] / divisor;
      for (std::size_t column = step + 1; column < row.size(); ++column) {
        row[column] = row[column] - row[step] * cells[step][column];
      }
    }
  }
  return {pivots, first_failure(is_zero)};
}

Cells substituted(const Cells& matrix, Cells right, bool is_upper, bool has_unit_diagonal) {
  const std::size_t order = matrix.size();
  const auto at = [&](std::size_t step) { return is_upper ? order - 1 - step : step; };
  for (std::size_t step = 0; step < order; ++step) {
    const Row& factors = matrix[at(step)];
    for (std::size_t column = 0; Value& x : right[at(step)]) {
      for (std::size_t earlier = 0; earlier < step; ++earlier) {
        x = x - factors[at(earlier)] * right[at(earlier)][column];
      }
      x = has_unit_diagonal ? x : x / factors[at(step)];
      ++column;
    }
  }
  return right;
}

std::vector<Value> cholesky(const Value& a) {
  Cells cells = cells_of(a);
  Row has_failed;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    for (std::size_t column = 0; column <= row; ++column) {
      Value rest = cells[row][column];
      for (std::size_t earlier = 0; earlier < column; ++earlier) {
        rest = rest - cells[row][earlier] * cells[column][earlier];
      }
      if (column == row) {
        has_failed.push_back(~(rest > 0));
      }
      cells[row][column] = column == row ? sqrt(rest) : rest / cells[column][column];
    }
    std::ranges::fill(std::span(cells[row]).subspan(row + 1), filled(cells[0][0], 0, a.dtype()));
  }
  return {assembled_like(cells, a), first_failure(has_failed)};
}

std::vector<Value> lu(const Value& a) {
  Cells cells = cells_of(a);
  const auto [pivots, info] = eliminate(cells, cells.front().size());
  return {assembled_like(cells, a), assembled({pivots}, {pivots.size()}), info};
}

/// The inverse of a sequence of swaps is the same swaps, backward.
std::vector<Value> permutation(const Value& given) {
  const Row pivots = cells_of(given).front();
  Cells order;
  for (const Value& pivot : pivots) {
    order.push_back({filled(pivot, std::ssize(order), DType::i64)});
  }
  Cells inverse = order;
  for (std::size_t step = 0; step < pivots.size(); ++step) {
    swap_rows(order, step, pivots[step] - 1, 0);
    swap_rows(inverse, pivots.size() - 1 - step, pivots.end()[-1 - step] - 1, 0);
  }
  return {assembled(order, {pivots.size()}), assembled(inverse, {pivots.size()})};
}

}  // namespace

bool is_small(const ir::Call<ir::TensorType>& call) {
  const Shape& sizes = call.operands.front().sizes;
  if (!is_short(sizes.end()[-2]) || !is_short(sizes.back())) {
    return false;
  }
  if (const auto system = ir::match<prim::Solve>(call)) {
    return system->matrix.size() == 1;
  }
  const Method method = prim::method_named(ir::as<prim::Linalg>(call).method);
  return call.operands.size() == 1 &&
         (method == Method::cholesky || method == Method::lu || method == Method::permutation);
}

std::vector<Value> unrolled(const prim::Linalg<Value>& linalg) {
  const Value& a = linalg.parts.front();
  const Method method = prim::method_named(linalg.method);
  return method == Method::cholesky ? cholesky(a) : method == Method::lu ? lu(a) : permutation(a);
}

std::vector<Value> unrolled(const prim::Solve<Value>& system) {
  const Value& a = system.matrix.front();
  const Value& b = system.right.front();
  Cells matrix = cells_of(system.is_transposed ? call("transpose", a, -2, -1) : a);
  Cells right = cells_of(b);
  if (system.is_triangular) {
    return {
        assembled_like(substituted(matrix, right, system.is_upper, system.has_unit_diagonal), b)};
  }
  const std::size_t order = matrix.size();
  for (std::size_t row = 0; row < order; ++row) {
    std::ranges::copy(right[row], std::back_inserter(matrix[row]));
  }
  const Value info = eliminate(matrix, order).info;
  for (std::size_t row = 0; row < order; ++row) {
    right[row].assign(matrix[row].begin() + order, matrix[row].end());
  }
  return {assembled_like(substituted(matrix, right, true, false), b), info};
}

}  // namespace frit::passes
