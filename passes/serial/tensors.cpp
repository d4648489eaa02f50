#include "passes/serial/tensors.h"

#include <algorithm>

#include "ir/program/loops.h"
#include "ir/sizes/guards.h"

namespace frit::passes::serial {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::Shape;
using ir::SymInt;

/// `if_same` where the two indices are equal, and otherwise `if_not`.
Expr select_at(const Shape& left, const Shape& right, Expr condition, Expr if_same, Expr if_not) {
  ir::ExprPool& pool = *condition->pool;
  for (std::size_t axis = 0; axis < left.size(); ++axis) {
    if (left[axis] == right[axis]) {
      continue;
    }
    if ((left[axis] - right[axis]).is_constant()) {
      return if_not;
    }
    const Expr same = ir::apply(Primitive::eq, {pool.index(left[axis]), pool.index(right[axis])});
    condition = ir::apply(Primitive::bit_and, {condition, same});
  }
  return if_not ? ir::select(condition, if_same, if_not) : if_same;
}

}  // namespace

std::optional<Table> Table::blank(const Shape& sizes, const Shape& batch) {
  Table table{.points = {Shape()}};
  auto unmatched = batch.begin();
  for (const SymInt& size : sizes) {
    const auto axis = std::find_if(unmatched, batch.end(), [&](const SymInt& each) {
      return ir::known_equal(ir::extent_of(each), size);
    });
    Shape coordinates;
    if (axis != batch.end()) {
      coordinates = {*axis};
      unmatched = axis + 1;
    } else if (size.is_constant() &&
               size.constant() <= most_elements / std::max<std::int64_t>(table.points.size(), 1)) {
      for (std::int64_t position = 0; position < size.constant(); ++position) {
        coordinates.emplace_back(position);
      }
    } else {
      return std::nullopt;
    }
    table.origin.push_back(axis != batch.end() ? *axis : 0);
    std::vector<Shape> longer;
    for (const Shape& point : table.points) {
      for (const SymInt& coordinate : coordinates) {
        longer.push_back(ir::joined(point, {coordinate}));
      }
    }
    table.points = std::move(longer);
  }
  return table;
}

bool Table::holds(const Shape& index) const {
  return std::ranges::equal(origin, index, [](const SymInt& own, const SymInt& wanted) {
    return own == 0 || own == wanted;
  });
}

Expr Table::at(const Shape& index) const {
  decline_unless(holds(index) && !elements.empty());
  if (const auto exact = std::ranges::find(points, index); exact != points.end()) {
    return elements[exact - points.begin()];
  }
  const Expr always = elements.front()->pool->truth(true);
  Expr chosen;
  for (std::size_t number = 0; number < points.size(); ++number) {
    chosen = select_at(index, points[number], always, elements[number], chosen);
  }
  // An index is out of range only where its reader ignores the element.
  return chosen ? chosen : elements.front();
}

Expr Write::applied(const Shape& read, Expr before) const {
  return select_at(read, index, condition, value, before);
}

bool Write::is(const Write& other) const {
  return index == other.index && value.is(other.value) && condition.is(other.condition);
}

}  // namespace frit::passes::serial
