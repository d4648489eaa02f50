// Products and convolutions with what surrounds them in a network. The values are small integers,
// whose sums are exact in any order.

#include <frit/frit.h>

#include <array>
#include <limits>
#include <random>

#include "frontend/dispatch/dispatch.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

Tensor whole_numbers(const Sizes& sizes, DType dtype = DType::f32) {
  static std::mt19937 random(1);
  std::vector<double> values(Tensor::meta(sizes).numel());
  for (double& value : values) {
    value = static_cast<double>(random() % 5) - 2;
  }
  return make(sizes, values, dtype);
}

int count_of(const std::string& text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

/// Checks the function, frozen and not, and returns the loops of the frozen one.
std::string check_layer(const auto& function, const Tensor& x, bool dynamic = false) {
  const Tensor expected = function(x);
  std::string loops;
  for (const bool freeze : {false, true}) {
    CAPTURE(freeze);
    const auto compiled = compile(function, {.dynamic = dynamic, .threads = 3, .freeze = freeze});
    check_same(compiled(x), expected);
    loops = compiled.dump("loops");
  }
  return loops;
}

TEST_CASE("bias, activation and residual run on each tile of a product") {
  using Triple = std::array<std::int64_t, 3>;
  for (const auto [rows, depth, columns] :
       {Triple{1, 1100, 200}, Triple{2, 40, 72}, Triple{13, 700, 131}, Triple{301, 9, 24}}) {
    CAPTURE(rows);
    const Tensor weight = whole_numbers({columns, depth});
    const Tensor by_rows = contiguous(transpose(weight, 0, 1));
    const Tensor bias = whole_numbers({columns});
    const Tensor skip = whole_numbers({rows, columns});
    const Tensor x = whole_numbers({rows, depth});
    const std::string loops =
        check_layer([&](const Tensor& in) { return relu(linear(in, weight, bias)) + skip; }, x);
    CHECK(count_of(loops, "each tile of 1 x") == 1);
    CHECK(count_of(loops, "packed") == 1);
    check_layer([&](const Tensor& in) { return relu(matmul(in, by_rows) + bias); }, x, true);
  }
}

TEST_CASE("an epilogue follows a batch, and may transpose") {
  const Tensor right = whole_numbers({3, 20, 33});
  check_layer([&](const Tensor& x) { return matmul(x, right) * 2; }, whole_numbers({3, 17, 20}));
  const Tensor weight = whole_numbers({70, 20});
  const auto transposed = [&](const Tensor& x) {
    return contiguous(transpose(linear(x, weight) + 1, 1, 2));
  };
  for (const bool dynamic : {false, true}) {
    CHECK(count_of(check_layer(transposed, whole_numbers({3, 50, 20}), dynamic), "tile of 48") ==
          1);
  }
}

TEST_CASE("an empty sum still gets its epilogue") {
  const Tensor weight = whole_numbers({16, 0});
  const Tensor bias = whole_numbers({16});
  check_layer([&](const Tensor& x) { return linear(x, weight, bias); }, whole_numbers({20, 0}));
}

TEST_CASE("a product is not overwritten by its own epilogue") {
  const Tensor weight = whole_numbers({200, 200});
  const auto update = [&](const Tensor& x) { copy_(x, linear(x, weight) + 1); };
  check_report(compare(compile(update, {.freeze = true}), whole_numbers({30, 200})));
}

TEST_CASE("products of one input run together, unless one needs the other") {
  const std::array weights{whole_numbers({96, 64}), whole_numbers({32, 64}),
                           whole_numbers({32, 64})};
  const auto siblings = [&](const Tensor& x) {
    return cat({linear(x, weights[0]), linear(x, weights[1]), linear(x, weights[2])}, 1);
  };
  const Tensor x = whole_numbers({40, 64});
  CHECK(count_of(check_layer(siblings, x), "with the step before") == 2);
  const auto gated = [&](const Tensor& in) {
    return relu(linear(in, weights[1])) * linear(in, weights[2]);
  };
  CHECK(count_of(check_layer(gated, x), "with the step before") == 0);
}

TEST_CASE("temporaries share memory by offset, and borrow a result that is not yet written") {
  const Tensor up = whole_numbers({128, 32});
  const Tensor down = whole_numbers({32, 128});
  const Tensor wide = whole_numbers({512, 32});
  const auto layers = [&](Tensor x) {
    for (int layer = 0; layer < 3; ++layer) {
      x = clamp(linear(relu(linear(x, up)), down) + x, -2, 2);
    }
    return x;
  };
  const auto predict = [&](const Tensor& x) { return linear(layers(x), wide); };
  const Tensor x = whole_numbers({10, 32});
  CHECK(check_layer(predict, x).starts_with("slot0: 1280 bytes\noutput0"));
  // No more than is live at once: a hidden layer, and the input and output around it.
  CHECK(check_layer(layers, x).starts_with("slot0: 6400 bytes\n"));
  check_layer(predict, x, true);
}

TEST_CASE("half weights are widened by the matmul itself") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Tensor weight = whole_numbers({75, 50}, dtype);
    const Tensor by_rows = contiguous(transpose(weight, 0, 1));
    const Tensor spaced = slice(whole_numbers({50, 150}, dtype), 1, 0, 150, 2);
    for (const std::int64_t rows : {1, 40}) {
      const Tensor x = whole_numbers({rows, 50}, dtype);
      const auto layer = [&](const Tensor& in) { return linear(in, weight); };
      check_layer(layer, x);
      check_layer([&](const Tensor& in) { return matmul(in, by_rows) + matmul(in, spaced); }, x);
      const auto compiled = compile(layer);
      compiled.prepare(x);
      // One kernel widens the input, unless dot products read it as it is.
      const bool takes_dots = count_of(compiled.dump("loops"), "dot products of bf16") == 1;
      CHECK(compiled.stats().kernels == (takes_dots ? 1 : 2));
    }
  }
}

TEST_CASE("a frozen function sees frit's writes to what it has captured") {
  const Tensor weight = whole_numbers({16, 16});
  const Tensor x = whole_numbers({4, 16});
  const auto layer = [&](const Tensor& in) { return linear(in, weight * 2); };
  const auto frozen = compile(layer, {.freeze = true});
  const Tensor before = frozen(x);
  CHECK(frozen.stats().kernels == 1);

  weight.data<float>()[0] += 1;
  check_same(frozen(x), before);
  copy_(select(weight, 0, 3), full({16}, 5.0));
  check_same(frozen(x), layer(x));
  compile([](const Tensor& written) { copy_(written, written + 1); })(weight);
  check_same(frozen(x), layer(x));
  CHECK(frozen.stats().compiles == 1);
}

TEST_CASE("freezing leaves written tensors live, and results new") {
  const Tensor count = zeros({2});
  const Tensor table = make({2}, {1, 2});
  const auto step = compile(
      [&] {
        copy_(count, count + table * 2);
        return table * 3;
      },
      {.freeze = true});
  copy_(step(), zeros({2}));
  check_values(step(), {2}, {3, 6});
  check_values(count, {2}, {4, 8});
}

TEST_CASE("a chain of convolutions converts its layout once each way") {
  const Tensor first = whole_numbers({24, 8, 3, 3});
  const Tensor second = whole_numbers({24, 24, 3, 3});
  const Tensor bias = whole_numbers({24});
  const auto network = [&](const Tensor& x) {
    const Tensor hidden = relu(conv2d(x, first, bias, {.padding = 1}));
    return relu(conv2d(hidden, second, bias, {.padding = 1}) + hidden);
  };
  for (const bool dynamic : {false, true}) {
    const std::string loops = check_layer(network, whole_numbers({2, 8, 19, 17}), dynamic);
    CHECK(count_of(loops, "each tile of") == 2);
    CHECK(count_of(loops, "(b0=") == 3);  // The two epilogues, and a copy of the input.
  }
}

TEST_CASE("an activation that a window reads is the epilogue of the convolution before it") {
  const Tensor weight = whole_numbers({16, 3, 3, 3});
  const Tensor bias = whole_numbers({16});
  const auto stem = [&](const Tensor& x) {
    return max_pool2d(relu(conv2d(x, weight, bias)), 3, {.stride = 2, .padding = 1});
  };
  CHECK(count_of(check_layer(stem, whole_numbers({1, 3, 12, 12})), "each tile of 1 x") == 1);
}

TEST_CASE("convolutions of random geometry are exact") {
  std::mt19937 random(7);
  const auto pick = [&](std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int round = 0; round < 24; ++round) {
    CAPTURE(round);
    const std::int64_t groups = pick({1, 1, 3});
    const std::int64_t channels = pick({1, 1, 2, 5, 90});
    const std::int64_t features = pick({1, 1, 3, 12, 70});
    const Sizes taps{pick({1, 2, 3}), pick({1, 3, 4, 12})};
    const ConvOptions options{.stride = {pick({1, 1, 2}), pick({1, 1, 3})},
                              .padding = {pick({0, 1, 4}), pick({0, 2})},
                              .dilation = {pick({1, 2}), 1},
                              .groups = groups};
    const DType dtype = round % 5 == 0 ? DType::f64 : DType::f32;
    const Tensor weight = whole_numbers({groups * features, channels, taps[0], taps[1]}, dtype);
    const auto both_ways = [&](const Tensor& x) {
      return conv_transpose2d(clamp(conv2d(x, weight, {}, options), -3, 3), weight, {}, options);
    };
    const Tensor x = whole_numbers({2, groups * channels, 7, 13}, dtype);
    check_same(compile(both_ways, {.threads = 3, .freeze = round % 2 == 0})(x), both_ways(x));
  }
}

TEST_CASE("the gradient of a volume's filters compiles when all its sizes are symbolic") {
  const auto of_filters = [](const Tensor& gradient, const Tensor& x, const Tensor& weight) {
    const Sizes ones{1, 1, 1};
    return frontend::dispatch_many("convolution_backward", gradient, x, weight, ones, ones,
                                   Sizes{3, 1, 2}, false, Sizes{0, 0, 0}, 1)[1];
  };
  const Tensor gradient = whole_numbers({1, 8, 4, 7, 5});
  const Tensor x = whole_numbers({1, 1, 5, 6, 7});
  const Tensor weight = whole_numbers({8, 1, 2, 2, 3});
  const auto compiled = compile(of_filters, {.dynamic_axes = {{0, {2, 3, 4}}, {1, {2, 3, 4}}}});
  check_same(compiled(gradient, x, weight), of_filters(gradient, x, weight));
}

TEST_CASE("an infinite weight spoils the places where it meets padding, as in eager") {
  const Tensor weight = whole_numbers({8, 2, 3});
  weight.data<float>()[6] = std::numeric_limits<float>::infinity();
  const Tensor x = ones({1, 2, 5});
  const auto convolve = [&](const Tensor& in) { return conv1d(in, weight, {}, {.padding = 1}); };
  CHECK(std::isnan(convolve(x).to_vector()[5]));
  check_layer(convolve, x);
  check_layer([&](const Tensor& in) { return conv_transpose1d(in, weight); }, ones({1, 8, 5}));
}

}  // namespace
}  // namespace frit::testing
