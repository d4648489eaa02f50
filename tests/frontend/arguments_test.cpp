// What makes C++ read well: structs, spans, generators, subscripts and the default dtype.

#include <doctest/doctest.h>
#include <frit/frit.h>

#include <array>
#include <span>
#include <vector>

#include "support/files.h"

namespace frit {
namespace {

using Numbers = std::vector<double>;

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  Scalar gain = 1.0;
};

struct Network {
  std::vector<Layer> layers;
  bool is_negated = false;
};

struct Summary {
  Tensor total;
  Size length;
};

Summary apply_network(const Network& network, Tensor x) {
  for (const Layer& layer : network.layers) {
    x = x * layer.weight * layer.gain + layer.bias.value_or(zeros({}));
  }
  return {sum(network.is_negated ? -x : x), x.size(0)};
}

TEST_CASE("structs are arguments and results") {
  for (const bool once : {false, true}) {
    const auto compiled = compile(apply_network, {.trace_once = once});
    for (const double gain : {1.0, 3.0}) {
      const Network network{{{full({2}, 2.0), ones({2}), gain}, {ones({2})}}, true};
      const auto [total, length] = compiled(network, ones({2}));
      CHECK_EQ(total.item(), -2 * (2 * gain + 1));
      CHECK_EQ(length, 2);
    }
    CHECK_EQ(compiled.stats().compiles, 1);
  }
}

TEST_CASE("a function may assign to the fields of a struct") {
  for (const bool once : {false, true}) {
    const auto decay =
        compile([](Layer& layer) { layer.weight = layer.weight * 0.5; }, {.trace_once = once});
    Layer layer{ones({1})};
    decay(layer);
    decay(layer);
    CHECK_EQ(layer.weight.item(), 0.25);
  }
}

TEST_CASE("a span is a container, and can be wrapped") {
  const auto add_all = [](std::span<const Tensor> terms, std::span<const Scalar> factors) {
    return terms[0] * factors[0] + terms[1] * factors[1];
  };
  std::array<float, 2> memory{1, 2};
  const std::vector terms{Tensor::wrap(std::span(memory)), ones({2})};
  const std::vector<Scalar> factors{2.0, 10.0};
  for (const bool once : {false, true}) {
    CHECK_EQ(compile(add_all, {.trace_once = once})(terms, factors).to_vector(), Numbers{12, 14});
  }
}

TEST_CASE("a generator draws as the process does after the same seed, and leaves that alone") {
  const auto draw = [](const Generator& generator) { return rand({3}, generator); };
  manual_seed(5);
  const Numbers first = rand({3}).to_vector();
  const Numbers second = rand({3}).to_vector();
  manual_seed(5);
  for (const bool once : {false, true}) {
    const Generator generator(5);
    const auto compiled = compile(draw, {.trace_once = once});
    CHECK_EQ(compiled(generator).to_vector(), first);
    CHECK_EQ(draw(generator).to_vector(), second);
    generator.manual_seed(5);
    CHECK_EQ(generator([] { return rand_like(ones({3})); }).to_vector(), first);
  }
  CHECK_EQ(rand({3}).to_vector(), first);
}

TEST_CASE("subscripts follow Python's") {
  const Tensor x = reshape(arange(12), {4, 3});
  CHECK_EQ(x[1].to_vector(), Numbers{3, 4, 5});
  CHECK_EQ(x[-1][0].item(), 9);
  CHECK_EQ(x(Slice(1, -1), all).to_vector(), Numbers{3, 4, 5, 6, 7, 8});
  CHECK_EQ(x(Slice({}, {}, -2), 0).to_vector(), Numbers{9, 3});
  CHECK_EQ(x(Slice(2, 0, -1), 0).to_vector(), Numbers{6, 3});
  CHECK_EQ(x(ellipsis, newaxis, 2).sizes(), Sizes{4, 1});
  CHECK_EQ(x(tensor({3, 0}), Slice(2)).to_vector(), Numbers{11, 2});
  CHECK_EQ(x[x > 9].to_vector(), Numbers{10, 11});
  CHECK_EQ(x(Slice(x(0, 2)), 0).to_vector(), Numbers{6, 9});
  CHECK_THROWS_AS(x(0, 0, 0), Error);
  CHECK_THROWS_AS(x[4], Error);
  CHECK_THROWS_AS(x[x > 9] = 0, Error);

  const auto clear = compile([](const Tensor& y) {
    y(Slice(1), all) = 0;
    y[0] += 1;
  });
  clear(x);
  CHECK_EQ(sum(x).item(), 6);
}

TEST_CASE("the default dtype serves where nothing says which float to use") {
  const auto halves = compile([](const Tensor& n) { return n / 2; });
  const Tensor counts = tensor({16777217});
  CHECK_EQ(halves(counts).dtype(), DType::f32);
  set_default_dtype(DType::f64);
  const std::vector wide{zeros({1}),   randn({1}),  arange(0.5),  full({1}, 0.5),
                         eye(2),       exp(counts), counts * 0.5, where(counts > 0, 1.0, 0.0),
                         add(1.0, 2.0)};
  const Tensor halved = halves(counts);
  const Tensor is_larger = counts > 16777216.0;
  const Tensor narrow = ones({1}, DType::f32) * 0.5;
  set_default_dtype(DType::f32);
  for (const Tensor& each : wide) {
    CHECK_EQ(each.dtype(), DType::f64);
  }
  CHECK_EQ(halved.item(), 8388608.5);
  CHECK(is_larger.item<bool>());
  CHECK_EQ(narrow.dtype(), DType::f32);
  CHECK_THROWS_AS(set_default_dtype(DType::i32), Error);
}

TEST_CASE("a function may use, and branch on, a size that depends on data") {
  const auto spread = [](const Tensor& x) {
    const Tensor chosen = (x * 2)[x > 0];
    return chosen.size(0) > 0 ? chosen - min(chosen) + chosen.size(0) : x;
  };
  for (const bool once : {false, true}) {
    const auto compiled = compile(spread, {.trace_once = once});
    for (const double shift : {0.0, 1.0, 2.0, -9.0, 3.0}) {
      const Tensor x = arange(-2.0, 3.0) + shift;
      CHECK_EQ(compiled(x).to_vector(), spread(x).to_vector());
    }
    CHECK_EQ(compiled.stats().compiles, once ? 2 : 3);
    CHECK(compare(compiled, arange(-2.0, 3.0)).ok());
  }
}

TEST_CASE("a function with a size that depends on data can be saved") {
  const auto distinct = compile([](const Tensor& x) { return unique(x) + 1; });
  distinct(tensor({3, 1, 3}));
  const testing::ScratchFolder folder;
  const std::string path = folder.path() / "distinct.frit";
  distinct.save(path);
  CHECK_EQ(load(path)({tensor({2, 2, 2})}).front().to_vector(), Numbers{3});
}

}  // namespace
}  // namespace frit
