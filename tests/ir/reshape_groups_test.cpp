#include "ir/types/reshape_groups.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <random>

#include "ir/sizes/guards.h"

namespace frit::ir {
namespace {

/// Such as "0:2>0:1 2:3>1:2", or "none".
std::string grouping(const Shape& source, const Shape& target) {
  const auto groups = reshape_groups(source, target);
  if (!groups) {
    return "none";
  }
  std::string text;
  for (const auto& [from, to] : *groups) {
    text += fmt::format("{}{}:{}>{}:{}", text.empty() ? "" : " ", from.begin, from.end, to.begin,
                        to.end);
  }
  return text;
}

TEST_CASE("reshape groups: static axes collapse and expand") {
  CHECK_EQ(grouping({2, 3, 4}, {6, 4}), "0:2>0:1 2:3>1:2");
  CHECK_EQ(grouping({6, 4}, {2, 3, 4}), "0:1>0:2 1:2>2:3");
  CHECK_EQ(grouping({2, 3, 20}, {6, 4, 5}), "0:2>0:1 2:3>1:3");
  CHECK_EQ(grouping({2, 3}, {2, 3}), "0:1>0:1 1:2>1:2");
  CHECK_EQ(grouping({0, 2, 3}, {0, 6}), "0:1>0:1 1:3>1:2");
  CHECK_EQ(grouping({2, 3}, {3, 2}), "none");
  CHECK_EQ(grouping({2, 3}, {7}), "none");
}

TEST_CASE("reshape groups: spare unit axes join the next group, or the last") {
  CHECK_EQ(grouping({2, 1, 3}, {2, 3}), "0:1>0:1 1:3>1:2");
  CHECK_EQ(grouping({1, 6}, {2, 3, 1}), "0:2>0:3");
  CHECK_EQ(grouping({1, 1, 1}, {1, 1}), "0:1>0:1 1:3>1:2");
}

TEST_CASE("reshape groups: dynamic sizes group by their forms, with no guard") {
  SymbolScope scope;
  const SymInt a = scope.make_symbol(2);
  const SymInt b = scope.make_symbol(2);
  const SymInt c = scope.make_symbol(4);
  CHECK_EQ(grouping({a, b, 12, 32}, {a, b, 384}), "0:1>0:1 1:2>1:2 2:4>2:3");
  CHECK_EQ(grouping({a, b, 8}, {a * b, 8}), "0:2>0:1 2:3>1:2");
  CHECK_EQ(grouping({a, b, 2, 4}, {c, 8}), "0:2>0:1 2:4>1:2");
  CHECK_EQ(grouping({a, b}, {c}), "0:2>0:1");
  CHECK_EQ(grouping({a, b}, {b, a}), "none");
  CHECK_EQ(grouping({a, b, a}, {c, 2}), "none");
  CHECK(scope.guards().empty());
}

TEST_CASE("reshape groups: rank 0 has the empty grouping") {
  SymbolScope scope;
  const SymInt a = scope.make_symbol(1);
  const SymInt b = scope.make_symbol(1);
  const SymInt c = scope.make_symbol(1);
  for (const Shape& sizes : std::vector<Shape>{{}, {1}, {1, 1}, {a}, {1, a, b, 1, c}}) {
    CHECK_EQ(grouping(sizes, {}), "");
    CHECK_EQ(grouping({}, sizes), "");
    CHECK_EQ(source_index(sizes, {}, {}), Shape(sizes.size(), 0));
  }
  for (const Shape& sizes : std::vector<Shape>{{2}, {0}, {1, 2}, {a, 3, 1}}) {
    CHECK_EQ(grouping(sizes, {}), "none");
  }
}

TEST_CASE("source index: an axis that is not regrouped keeps its index") {
  SymbolScope scope;
  const SymInt n = scope.make_symbol(5);
  const SymInt i = SymInt::axis(0, n);
  const SymInt j = SymInt::axis(1, 3);
  const SymInt k = SymInt::axis(2, 2);
  CHECK_EQ(source_index({n, 1, 6}, {n, 3, 2}, {i, j, k}), Shape{i, 0, 2 * j + k});
  CHECK_EQ(source_index({n, 2, 3}, {n, 3, 2}, {i, j, k}).front(), i);
  CHECK(scope.guards().empty());
}

TEST_CASE("source index: keeps each element's row-major position") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Shape source(1 + random() % 4, 1);
    Shape target(1 + random() % 4, 1);
    for (int factor = 0; factor < 4; ++factor) {
      const auto value = 1 + random() % 3;
      for (Shape* shape : {&source, &target}) {
        SymInt& size = (*shape)[random() % shape->size()];
        size = size * value;
      }
    }
    const auto index_at = [](const Shape& sizes, SymInt position) {
      Shape index(sizes.size());
      for (std::size_t axis = sizes.size(); axis-- > 0;) {
        index[axis] = mod(position, sizes[axis]);
        position = floor_div(position, sizes[axis]);
      }
      return index;
    };
    for (std::int64_t position = 0; position < product(source).constant(); ++position) {
      REQUIRE_EQ(source_index(source, target, index_at(target, position)),
                 index_at(source, position));
    }
  }
}

}  // namespace
}  // namespace frit::ir
