#include <frit/frit.h>

#include <limits>

#include "support/tensors.h"

namespace frit::testing {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

Tensor special_values(DType dtype = DType::f32) {
  return make({9}, {0.0, -nan, -inf, 2, -0.0, nan, inf, -1e-7, 2}, dtype);
}

/// Values on both sides of zero, with ties.
Tensor shuffled(const Sizes& sizes, DType dtype) {
  const Tensor count = counting(sizes, DType::i64);
  return to(remainder(count * count * 7919, 1013) - 500, dtype);
}

TEST_CASE("sort is stable both ways, and NaN is the greatest") {
  const auto [values, indices] = sort(special_values());
  check_values(values, {9}, {-inf, -1e-7F, 0, 0, 2, 2, inf, nan, nan});
  check_values(indices, {9}, {2, 7, 0, 4, 3, 8, 6, 1, 5});
  check_values(argsort(special_values(), 0, true), {9}, {1, 5, 6, 3, 8, 0, 4, 7, 2});
  check_values(argsort(make({2, 2}, {3, 1, 2, 4}), 0), {2, 2}, {1, 0, 0, 1});
  check_values(argsort(make({}, {7})), {}, {0});
}

TEST_CASE("topk is the start of a sort") {
  check_values(std::get<1>(topk(special_values(), 4)), {4}, {1, 5, 6, 3});
  check_values(std::get<0>(topk(counting({3, 2}), 1, 0, false)), {1, 2}, {0, 1});
  check_error(Error::Kind::argument, "k must be from 0 to 3, got 4",
              [] { return topk(counting({3}), 4); });
}

TEST_CASE("a running extreme takes the latest of ties, and keeps NaN") {
  const auto [values, indices] = cummax(make({6}, {1, 1, 0, nan, 2, nan}), 0);
  check_values(values, {6}, {1, 1, 1, nan, nan, nan});
  check_values(indices, {6}, {0, 1, 1, 3, 3, 5});
  check_values(std::get<1>(cummin(make({4}, {2, 3, 1, 1}), -1)), {4}, {0, 0, 2, 3});
}

TEST_CASE("compiled: orders of every kind of dtype") {
  const auto orders = [](const Tensor& x) {
    return std::tuple{sort(x, 0), sort(x, -1, true), cummax(x, -1), cummin(x, 0)};
  };
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    check_compiled(orders, special_values(dtype));
  }
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32}) {
    check_compiled(orders, shuffled({3, 2, 41}, dtype));
  }
  check_compiled(orders, shuffled({37}, DType::i64) * (INT64_MAX / 512));
  check_compiled(orders, make({2}, {INT32_MAX, INT32_MIN}, DType::i32));
  check_compiled(orders, make({}, {7}));
}

TEST_CASE("compiled: one topk serves short rows, long rows and a few out of many") {
  const auto best = compile(
      [](const Tensor& x, const Tensor& like) {
        return std::tuple{topk(x, like.size(0)), topk(x, like.size(0), -1, false)};
      },
      {.dynamic = true});
  for (const int length : {0, 1, 2, 16, 32, 33, 300, 5000}) {
    for (const int k : {0, 1, 2, 17, 300, length}) {
      if (k <= length) {
        CAPTURE(length);
        CAPTURE(k);
        check_report(compare(best, shuffled({3, length}, DType::f32), zeros({k})));
        check_report(compare(best, counting({2, length}), zeros({k})));
      }
    }
  }
  CHECK_EQ(best.stats().compiles, 1);
}

TEST_CASE("compiled: topk finds a lone winner anywhere in a long row") {
  const auto best = [](const Tensor& x) {
    return std::tuple{topk(x, 2), topk(x, 2, -1, false), topk(x, 2, 0)};
  };
  const Tensor is_winner = eq(unsqueeze(arange(101), 1), arange(101));
  for (const std::int64_t winner : {INT64_MAX, INT64_MIN, std::int64_t{-1}}) {
    check_compiled(best, to(is_winner, DType::i64) * winner);
  }
  check_compiled(best, to(is_winner, DType::i32) * INT32_MIN);
  check_compiled(best, to(is_winner, DType::f32) - 2);
}

TEST_CASE("compiled: a sort reads its keys before they are written") {
  const auto shuffle = [](const Tensor& x) {
    const Tensor order = argsort(flip(x, 1), 0);
    copy_(x, argsort(x));
    return order;
  };
  check_compiled(shuffle, shuffled({40, 5}, DType::i64));
}

TEST_CASE("randperm holds each number once") {
  manual_seed(0);
  const Tensor drawn = randperm(50);
  check_same(std::get<0>(sort(drawn)), arange(50));
  CHECK_NE(drawn.to_vector(), arange(50).to_vector());
  check_compiled([](const Tensor& x) { return randperm(x.size(0), DType::f32); }, zeros({50}));
  check_error(Error::Kind::argument, "does not hold", [] { return randperm(300, DType::u8); });
}

}  // namespace
}  // namespace frit::testing
