#include <frit/frit.h>

#include <limits>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Tensor wavy(const Sizes& sizes) {
  return sin(counting(sizes, DType::f32, 0, 1.7));
}

TEST_CASE("max pooling gives the first of a tie, the last NaN, and never the padding") {
  const Tensor x = make({1, 8}, {-inf, -inf, 2, 2, 1, nan, nan, 3});
  const auto pool = [](const Tensor& input) {
    return max_pool1d_with_indices(input, 3, {.stride = 2, .padding = 1, .ceil_mode = true});
  };
  const auto [values, indices] = pool(x);
  check_values(values, {1, 5}, {-inf, 2, nan, nan, 3});
  check_values(indices, {1, 5}, {0, 2, 5, 6, 7});
  check_compiled(pool, x);
  check_compiled([](const Tensor& input) { return adaptive_max_pool1d_with_indices(input, 3); }, x);
  check_compiled([](const Tensor& input) { return max_pool1d_with_indices(input, 60, {1, 30}); },
                 x);
}

TEST_CASE("max pooling in three dimensions compiles with its producer") {
  const auto pool = [](const Tensor& x) {
    return max_pool3d_with_indices(relu(x), 3, {.stride = 2, .padding = 1});
  };
  const auto compiled = compile(pool);
  check_report(compare(compiled, wavy({2, 3, 6, 8, 36})));
}

TEST_CASE("windows that start in the padding differ from lane to lane") {
  const auto convolve = [](const Tensor& x, const Tensor& weight) {
    return conv2d(x, weight, {}, {.stride = 2, .padding = 1, .dilation = {2, 3}});
  };
  check_compiled(convolve, counting({1, 4, 5, 5}), counting({1, 4, 2, 3}));
}

TEST_CASE("average pooling counts padding, but not what ceil mode adds") {
  const Tensor x = counting({1, 4}, DType::f32, 3, 3);
  AvgPoolOptions options{.stride = 2, .padding = 1, .ceil_mode = true};
  const auto pool = [&](const Tensor& input) { return avg_pool1d(input, 3, options); };
  check_values(pool(x), {1, 3}, {3, 9, 6});
  check_compiled(pool, x);
  options.count_include_pad = false;
  check_values(pool(x), {1, 3}, {4.5, 9, 12});
  check_compiled(pool, x);
  options.divisor_override = -2;
  check_values(pool(to(x, DType::i64)), {1, 3}, {-4, -13, -6});
  check_values(adaptive_avg_pool1d(x, 3), {1, 3}, {4.5, 7.5, 10.5});
}

TEST_CASE("one compile pools and convolves every size, an empty batch included") {
  const auto layers = [](const Tensor& x, const Tensor& weight) {
    const Tensor maps = conv2d(x, weight, {}, {.padding = 1});
    return adaptive_avg_pool2d(max_pool2d(maps, 2, {.ceil_mode = true}), {2, 3});
  };
  const auto compiled = compile(layers, {.dynamic = true});
  for (const Sizes& sizes : {Sizes{2, 4, 7, 9}, Sizes{0, 4, 5, 5}, Sizes{1, 4, 1, 12}}) {
    check_report(compare(compiled, wavy(sizes), wavy({5, 4, 3, 3})));
  }
  CHECK_EQ(compiled.stats().compiles, 1);
}

TEST_CASE("pooling and convolution keep channels last") {
  const Tensor x = permute(wavy({2, 4, 6, 3}), {0, 3, 1, 2});
  CHECK_EQ(printed(max_pool2d(x, 2).strides()), printed(Sizes{18, 1, 9, 3}));
  CHECK_EQ(printed(conv2d(x, wavy({2, 3, 3, 3})).strides()), printed(Sizes{16, 1, 8, 2}));
}

TEST_CASE("convolution strides, dilates, groups and transposes") {
  const Tensor x = counting({1, 2, 4});
  const Tensor weight = make({2, 1, 2}, {1, 10, -1, 1});
  const auto depthwise = [](const Tensor& input, const Tensor& filters) {
    return conv1d(input, filters, {}, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2});
  };
  check_values(depthwise(x, weight), {1, 2, 2}, {10, 31, 5, 2});
  check_compiled(depthwise, x, weight);

  const auto transposed = [](const Tensor& input, const Tensor& filters, const Tensor& bias) {
    return conv_transpose1d(input, filters, bias, {.stride = 2, .padding = 1}, 1);
  };
  const Tensor bias = make({1}, {100});
  check_values(transposed(x, weight, bias), {1, 1, 7}, {104, 96, 115, 96, 126, 96, 137});
  check_compiled(transposed, x, weight, bias);
}

TEST_CASE("interpolate and grid_sample read between elements") {
  const Tensor x = make({1, 1, 1, 2}, {0, 4});
  check_values(interpolate(x, {.size = {1, 3}}), {1, 1, 1, 3}, {0, 0, 4});
  check_values(interpolate(x, {.size = {1, 4}, .mode = "bilinear"}), {1, 1, 1, 4}, {0, 1, 3, 4});
  const Tensor grid = make({1, 1, 3, 2}, {0, 0, 1, 0, 1e30, 0});
  check_values(grid_sample(x, grid), {1, 1, 1, 3}, {2, 2, 0});
  check_values(grid_sample(x, grid, {.padding_mode = "border"}), {1, 1, 1, 3}, {2, 4, 4});
  const auto warp = [](const Tensor& input, const Tensor& points) {
    return grid_sample(interpolate(input, {.scale_factor = 1.5, .mode = "bicubic"}), points);
  };
  check_compiled(warp, wavy({1, 2, 4, 5}), make({1, 1, 3, 2}, {0.3, -0.9, nan, 0, -inf, 1e30}));
}

TEST_CASE("windows that do not fit are refused") {
  const Tensor x = counting({1, 2, 4, 4});
  check_error(Kind::shape, "spans 5 does not fit size 4", [&] { return max_pool2d(x, 5); });
  check_error(Kind::argument, "at most half", [&] { return avg_pool2d(x, 3, {.padding = 2}); });
  check_error(Kind::argument, "stride must be from 1", [&] { return max_pool2d(x, 2, {0}); });
  check_error(Kind::argument, "each of 2 axes", [&] { return max_pool2d(x, {1, 1, 1}); });
  check_error(Kind::shape, "must have rank 2", [&] { return max_pool1d(x, 2); });
  check_error(Kind::dtype, "does not take i32", [&] { return avg_pool2d(to(x, DType::i32), 2); });
  check_error(Kind::shape, "must have 3 channels", [&] { return conv2d(x, wavy({1, 3, 1, 1})); });
  check_error(Kind::argument, "exactly one of", [&] { return interpolate(x, {}); });
}

}  // namespace
}  // namespace frit::testing
