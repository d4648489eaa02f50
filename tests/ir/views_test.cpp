// The guards that views and splits record under symbolic sizes.

#include <doctest/doctest.h>

#include <array>
#include <functional>

#include "ir/ops/call.h"
#include "ir/types/layout.h"
#include "support/graphs.h"

namespace frit::ir {
namespace {

using testing::serves;

TensorType floats(Shape sizes) {
  return TensorType::contiguous(DType::f32, std::move(sizes));
}

template <class... Given>
Results results_of(std::string_view op, const Given&... given) {
  return infer(make_call<TensorType>(op, given...));
}

/// The size and offset of each piece of a vector, when its size is `size`.
std::vector<std::int64_t> pieces_at(const Results& results, std::int64_t size) {
  std::vector<std::int64_t> numbers;
  for (const TensorType& piece : results.types) {
    numbers.push_back(evaluate(piece.numel(), std::array{size}));
    numbers.push_back(evaluate(piece.offset, std::array{size}));
  }
  return numbers;
}

/// One trace must serve exactly the sizes that give as many pieces, and agree with them.
void check_only_count_is_guarded(const std::function<Results(const TensorType&)>& split) {
  constexpr std::int64_t largest = 14;
  for (std::int64_t example = 0; example <= largest; ++example) {
    SymbolScope scope;
    const Results traced = split(floats({scope.make_symbol(example)}));
    for (std::int64_t size = 0; size <= largest; ++size) {
      CAPTURE(example);
      CAPTURE(size);
      const Results expected = split(floats({size}));
      REQUIRE_EQ(serves(scope, {size}), expected.types.size() == traced.types.size());
      if (serves(scope, {size})) {
        REQUIRE_EQ(pieces_at(traced, size), pieces_at(expected, size));
      }
    }
  }
}

TEST_CASE("splits guard the number of pieces and nothing else") {
  for (std::int64_t count = 1; count <= 6; ++count) {
    CAPTURE(count);
    for (const char* op : {"chunk", "unsafe_chunk", "split", "unsafe_split", "tensor_split"}) {
      CAPTURE(std::string(op));
      check_only_count_is_guarded([&](const TensorType& x) { return results_of(op, x, count); });
    }
  }
  check_only_count_is_guarded([](const TensorType& x) { return results_of("unbind", x); });
  check_only_count_is_guarded([](const TensorType& x) {
    return results_of("tensor_split.indices", x, Shape{2, -3, 9, 1});
  });
}

TEST_CASE("one trace of a slice serves every size and bound") {
  SymbolScope scope;
  const SymInt size = scope.make_symbol(5);
  const SymInt start = scope.make_symbol(1, true);
  const SymInt end = scope.make_symbol(3, true);
  const TensorType traced = results_of("slice", floats({size}), 0, start, end, 2).types[0];
  CHECK(scope.guards().empty());
  for (std::int64_t n = 0; n < 5; ++n) {
    for (std::int64_t from = -6; from < 6; ++from) {
      for (std::int64_t to = -6; to < 6; ++to) {
        const TensorType expected = results_of("slice", floats({n}), 0, from, to, 2).types[0];
        REQUIRE_EQ(evaluate(traced.sizes[0], std::array{n, from, to}),
                   expected.sizes[0].constant());
        REQUIRE_EQ(evaluate(traced.offset, std::array{n, from, to}), expected.offset.constant());
      }
    }
  }
}

TEST_CASE("reshapes of symbolic sizes record no guard") {
  SymbolScope scope;
  const SymInt batch = scope.make_symbol(1);
  const SymInt length = scope.make_symbol(1);
  const Results heads = results_of("view", floats({batch, length, 8}), Shape{batch, length, 2, 4});
  const TensorType swapped = results_of("transpose", heads.types[0], 1, 2).types[0];
  CHECK(heads.are_views);
  CHECK_FALSE(results_of("reshape", swapped, Shape{batch, 2, length * 4}).are_views);
  CHECK_FALSE(results_of("contiguous", swapped).are_views);
  CHECK_EQ(results_of("reshape", heads.types[0], Shape{-1, 8}).types[0].sizes,
           Shape{batch * length, 8});
  CHECK(scope.guards().empty());
}

TEST_CASE("view succeeds when a size that is 1 in this call permits it") {
  SymbolScope scope;
  const SymInt rows = scope.make_symbol(1);
  const TensorType columns = results_of("t", floats({rows, 3})).types[0];
  CHECK(results_of("view", columns, Shape{-1}).are_views);
  CHECK(serves(scope, {1}));
  CHECK_FALSE(serves(scope, {2}));
  CHECK_FALSE(scope.exact_layouts);
}

TEST_CASE("collapsing to rank 0 guards each dynamic size to be 1") {
  SymbolScope scope;
  const Shape sizes = {1, scope.make_symbol(1), scope.make_symbol(1), 1, scope.make_symbol(1)};
  CHECK_EQ(results_of("reshape", floats(sizes), Shape{}).types[0].rank(), 0);
  CHECK(serves(scope, {1, 1, 1}));
  CHECK_FALSE(serves(scope, {1, 2, 1}));
  CHECK_FALSE(serves(scope, {1, 1, 0}));
  CHECK_THROWS_AS(results_of("reshape", floats({scope.make_symbol(2)}), Shape{}), Error);
}

TEST_CASE("a write to a slice serves every size") {
  SymbolScope scope;
  const TensorType x = floats({scope.make_symbol(1), scope.make_symbol(0)});
  const TensorType part = results_of("slice", x, 1, 1, None{}, 2).types[0];
  results_of("copy_", part, floats({}));
  for (std::int64_t rows = 0; rows < 5; ++rows) {
    for (std::int64_t columns = 0; columns < 8; ++columns) {
      CHECK(serves(scope, {rows, columns}));
    }
  }
}

TEST_CASE("a write to a broadcast is guarded to reach one element") {
  SymbolScope scope;
  const TensorType stretched =
      results_of("expand", floats({1}), Shape{scope.make_symbol(1)}).types[0];
  CHECK(guard_distinct_elements(stretched));
  CHECK_FALSE(known_distinct_elements(stretched));
  CHECK(serves(scope, {0}));
  CHECK_FALSE(serves(scope, {2}));
}

TEST_CASE("broadcasting guards equality where it can, and a unit where it must") {
  SymbolScope scope;
  const SymInt a = scope.make_symbol(1);
  const SymInt b = scope.make_symbol(1);
  const SymInt c = scope.make_symbol(1);
  const SymInt d = scope.make_symbol(4);
  CHECK_EQ(broadcast_shapes({1, a}, {d, 1}), Shape{d, a});
  CHECK(scope.guards().empty());
  CHECK_EQ(broadcast_shapes({a, c}, {b, d}), Shape{a, d});
  CHECK(serves(scope, {7, 7, 1, 0}));
  CHECK_FALSE(serves(scope, {7, 1, 1, 4}));
  CHECK_FALSE(serves(scope, {7, 7, 4, 4}));
  CHECK_THROWS_AS(broadcast_shapes({d}, {3}), Error);
}

}  // namespace
}  // namespace frit::ir
