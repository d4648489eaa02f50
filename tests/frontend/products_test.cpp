#include <frit/frit.h>

#include <complex>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;
constexpr double inf = INFINITY;
constexpr double nan = NAN;

TEST_CASE("matmul takes vectors, matrices and batches that broadcast") {
  const Tensor vector = counting({3}, DType::f32, 1);
  check_values(matmul(vector, vector), {}, {14});
  check_values(matmul(counting({2, 3}), vector), {2}, {8, 26});
  check_values(matmul(vector, counting({3, 2})), {2}, {16, 22});
  check_values(matmul(counting({2, 3}), counting({3, 2})), {2, 2}, {10, 13, 28, 40});
  check_values(matmul(vector, counting({2, 3, 1})), {2, 1}, {8, 26});
  check_values(matmul(counting({2, 1, 1, 2}), counting({3, 2, 1})), {2, 3, 1, 1},
               {1, 3, 5, 3, 13, 23});
  check_values(matmul(counting({2, 0}), counting({0, 1})), {2, 1}, {0, 0});
  check_values(matmul(counting({0, 2, 3}), vector), {0, 2}, {});
}

TEST_CASE("matmul wraps integers, and does not conjugate") {
  const Tensor bytes = make({2}, {16, 3}, DType::u8);
  check_same(dot(bytes, bytes), make({}, {9}, DType::u8));
  const Tensor i = tensor<std::complex<float>>({{0, 1}});
  CHECK_EQ(dot(i, i).item<std::complex<float>>(), std::complex<float>(-1, 0));
}

TEST_CASE("a product deeper than a cache block agrees with mul and sum") {
  const Tensor left = remainder(counting({2, 300}), 7);
  const Tensor right = remainder(counting({300, 130}), 5);
  check_same(mm(left, right), sum(unsqueeze(left, 2) * right, 1));
}

TEST_CASE("products refuse operands that do not fit") {
  const Tensor x = counting({2, 3});
  check_error(Kind::shape, "matmul: the contracted sizes differ: 3 and 2",
              [&] { return matmul(x, x); });
  check_error(Kind::shape, "one axis", [&] { return matmul(make({}, {1}), x); });
  check_error(Kind::dtype, "f32 and f64", [&] { return matmul(x, counting({3}, DType::f64)); });
  check_error(Kind::dtype, "bool", [] { return dot(tensor({true}), tensor({true})); });
  check_error(Kind::shape, "rank 2", [&] { return mm(x, counting({3})); });
  check_error(Kind::shape, "batch", [] { return bmm(counting({1, 2, 2}), counting({3, 2, 2})); });
  check_error(Kind::shape, "bias", [&] { return linear(counting({3}), x, counting({2, 2})); });
}

TEST_CASE("addmm, linear and outer") {
  const Tensor x = counting({2, 3});
  const Tensor y = counting({3, 2});
  check_values(addmm(make({2}, {1, -1}), x, y, 2, 0.5), {2, 2}, {7, 4.5, 16, 18});
  check_values(addmm(make({}, {nan}), x, y, 0), {2, 2}, {10, 13, 28, 40});
  check_values(addmm(make({}, {1}), x * nan, y, 1, 0), {2, 2}, {1, 1, 1, 1});
  check_values(linear(counting({2, 1, 3}), x, make({2}, {100, 200})), {2, 1, 2},
               {105, 214, 114, 250});
  check_values(linear(x, counting({3})), {2}, {5, 14});
  check_same(outer(tensor({1, 2}), make({2}, {1.5, 2})), make({2, 2}, {1.5, 2, 3, 4}));
}

TEST_CASE("attention takes a scale and masks") {
  const Tensor query = make({2, 2}, {1, 0, 0, 1});
  const Tensor key = make({3, 2}, {1, 2, 3, -1, 0, 1});
  const Tensor value = counting({3, 2}, DType::f32, 1);
  const auto attend = [&](const AttentionOptions& options) {
    return scaled_dot_product_attention(query, key, value, options);
  };
  check_values(attend({}), {2, 2}, {2.8191571, 3.8191569, 2.3714201, 3.3714199}, 1e-6);
  check_values(attend({.is_causal = true, .scale = 0.5}), {2, 2}, {1, 2, 1.3648510, 2.3648510},
               1e-6);
  const Tensor allowed = make({2, 3}, {0, 0, 0, 0, 0, 1}, DType::boolean);
  check_values(attend({allowed}), {2, 2}, {0, 0, 5, 6});
  check_values(attend({make({3}, {-inf, 0, -inf})}), {2, 2}, {3, 4, 3, 4});
  check_values(scaled_dot_product_attention(query, counting({0, 2}), counting({0, 1})), {2, 1},
               {0, 0});
  check_values(scaled_dot_product_attention(counting({1, 0}), counting({3, 0}), value), {1, 2},
               {3, 4}, 1e-6);
  check_error(Kind::argument, "not both", [&] { return attend({allowed, true}); });
  check_error(Kind::shape, "attn_mask", [&] { return attend({counting({4, 2, 3})}); });
}

TEST_CASE("compiled: matmul") {
  const auto product = [](const Tensor& left, const Tensor& right) { return matmul(left, right); };
  const std::vector<std::pair<Sizes, Sizes>> cases = {
      {{5}, {5}},           {{5}, {2, 5, 3}},          {{2, 3, 5}, {5}},
      {{2, 7, 5}, {5, 19}}, {{2, 1, 3, 5}, {4, 5, 2}}, {{3, 0}, {0, 2}}};
  for (const auto& [left, right] : cases) {
    for (const DType dtype : {DType::f32, DType::i32}) {
      check_compiled(product, counting(left, dtype, -9), counting(right, dtype, -4));
    }
  }
}

TEST_CASE("compiled: addmm, linear and outer") {
  const auto layers = [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return std::vector{linear(x, weight, bias), addmm(bias, x, transpose(weight, 0, 1), 2, 0.5),
                       outer(bias, bias), dot(bias, bias)};
  };
  check_compiled(layers, counting({3, 5}, DType::f64), counting({7, 5}, DType::f64),
                 counting({7}, DType::f64));
}

TEST_CASE("compiled: attention") {
  const auto attend = [](const Tensor& query, const Tensor& key, const Tensor& mask) {
    return std::vector{scaled_dot_product_attention(query, key, key, {.is_causal = true}),
                       scaled_dot_product_attention(query, key, key, {mask}),
                       scaled_dot_product_attention(query, key, key, {mask > 4, false, 0.3})};
  };
  check_compiled(attend, sin(counting({2, 3, 4})), cos(counting({2, 5, 4})), counting({3, 5}));
  check_compiled(attend, counting({3, 4}), counting({0, 4}), counting({3, 0}));
}

}  // namespace
}  // namespace frit::testing
