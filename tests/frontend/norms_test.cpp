#include <frit/frit.h>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;
constexpr double inf = INFINITY;
constexpr double nan = NAN;

Tensor sample(DType dtype = DType::f32) {
  return make({2, 3}, {1, 2, 4, 0, -3, 9}, dtype);
}

Tensor logits() {
  return make({3, 3}, {1, 2, 3, 0, -1, 4, 2, 2, 1});
}

Tensor classes(const std::vector<std::int64_t>& labels) {
  return tensor(labels);
}

TEST_CASE("softmax and log_softmax normalise along one axis") {
  check_values(softmax(sample(), 0), {2, 3},
               {0.7310586, 0.9933072, 0.0066929, 0.2689414, 0.0066929, 0.9933072}, 1e-6);
  check_values(log_softmax(sample(), -1), {2, 3},
               {-3.1698461, -2.1698461, -0.1698460, -9.0001297, -12.0001297, -0.0001296}, 1e-6);
  check_values(softmax(make({3, 2}, {1e30, 1e30, -inf, 0, -inf, -inf}), 1), {3, 2},
               {0.5, 0.5, 0, 1, nan, nan});
  check_values(softmax(make({}, {7}), 0), {}, {1});
  check_values(softmax(counting({2, 0}), 1), {2, 0}, {});
  check_same(softmax(tensor({3, 3}), 0, DType::f64), make({2}, {0.5, 0.5}, DType::f64));
  check_error(Kind::dtype, "softmax", [] { return softmax(tensor({1, 2}), 0); });
}

TEST_CASE("layer_norm standardises the last axes") {
  const Tensor weight = make({3}, {1, 2, 3});
  check_values(layer_norm(sample(), {3}, weight, make({3}, {0, 1, -1})), {2, 3},
               {-1.0690414, 0.4654794, 3.0089054, -0.3922322, -0.9611610, 3.1184382}, 1e-6);
  check_values(layer_norm(make({2, 1}, {1e6, 1e6 + 1}), {2, 1}, {}, {}, 0), {2, 1}, {-1, 1});
  check_values(layer_norm(counting({2, 0}), {0}), {2, 0}, {});
  CHECK_EQ(layer_norm(sample(DType::f16), {3}, weight).dtype(), DType::f16);
  check_error(Kind::shape, "must end in [2]", [] { return layer_norm(sample(), {2}); });
  check_error(Kind::shape, "bias", [] { return layer_norm(sample(), {3}, {}, counting({2})); });
  check_error(Kind::dtype, "weight", [&] { return layer_norm(sample(DType::f64), {3}, weight); });
}

TEST_CASE("rms_norm, group_norm and normalize") {
  check_values(rms_norm(sample(), {3}, make({3}, {1, 2, 3}), 1e-5), {2, 3},
               {0.3779642, 1.5118568, 4.5355701, 0, -1.0954450, 4.9295025}, 1e-6);
  check_values(rms_norm(make({1}, {1e-3}), {1}), {1}, {0.9452449}, 1e-6);

  const Tensor x = make({1, 4, 2}, {1, 2, 4, 0, -3, 9, 1, 1});
  check_values(
      group_norm(x, 2, make({4}, {1, 2, 3, 4}), make({4}, {0, 1, 0, -1})), {1, 4, 2},
      {-0.5070914, 0.1690304, 4.0425482, -1.3664265, -3.4412351, 4.8177290, -1.9176626, -1.9176626},
      1e-6);
  check_error(Kind::shape, "4 channels do not divide into 3", [&] { return group_norm(x, 3); });
  check_error(Kind::argument, "num_groups", [&] { return group_norm(x, 0); });
  const Tensor channels_last = permute(counting({2, 3, 3, 4}), {0, 3, 1, 2});
  CHECK_EQ(printed(group_norm(channels_last, 2).strides()), printed(Sizes{36, 1, 12, 4}));

  check_values(normalize(sample()), {2, 3},
               {0.2182179, 0.4364358, 0.8728715, 0, -0.3162278, 0.9486833}, 1e-6);
  check_values(normalize(make({2, 2}, {0, 0, 1, -3}), 1), {2, 2}, {0, 0, 0.25, -0.75});
}

TEST_CASE("nll_loss picks each sample's class") {
  check_values(nll_loss(sample(), classes({2, 1}), {.reduction = "none"}), {2}, {-4, 3});
  check_values(nll_loss(sample(), classes({2, 1}), {.weight = make({3}, {1, 1, 3})}), {}, {-2.25});
  check_values(nll_loss(sample(), classes({2, 1}), {.ignore_index = 1}), {}, {-4});
  check_values(nll_loss(sample(), classes({-100, -100})), {}, {nan});
  check_values(nll_loss(make({2}, {5, 6}), make({}, {1}, DType::i64)), {}, {-6});
  check_values(
      nll_loss(counting({1, 2, 2}), make({1, 2}, {1, 0}, DType::i64), {.reduction = "sum"}), {},
      {-3});
  check_error(Kind::index, "nll_loss: index -1 is out of range for size 3",
              [] { return nll_loss(sample(), classes({0, -1})); });
  check_error(Kind::shape, "target", [] { return nll_loss(sample(), classes({0})); });
  check_error(Kind::argument, "reduction",
              [] { return nll_loss(sample(), classes({0, 0}), {.reduction = "max"}); });
}

TEST_CASE("cross_entropy takes classes or probabilities") {
  const LossOptions weighted{.weight = make({3}, {1, 2, 3})};
  check_values(cross_entropy(logits(), classes({0, 2, 1}), {.reduction = "none"}), {3},
               {2.4076059, 0.0247449, 0.8619948}, 1e-6);
  check_values(cross_entropy(logits(), classes({0, 2, -100}), weighted, 0.1), {}, {0.7300317},
               1e-6);
  const Tensor probabilities = make({2, 3}, {0.5, 0.5, 0, 0.1, 0.2, 0.7});
  check_values(cross_entropy(make({2, 3}, {1, 2, 3, 0, -1, 4}), probabilities, weighted, 0.1), {},
               {2.6273205}, 1e-6);
  check_error(Kind::argument, "label_smoothing",
              [] { return cross_entropy(logits(), classes({0, 2, 1}), {}, 1.5); });
}

TEST_CASE("compiled: softmax") {
  const auto both = [](const Tensor& x) {
    return std::vector{softmax(x, -1), softmax(x, 0), log_softmax(x, -1)};
  };
  check_compiled(both, counting({3, 37}, DType::f32, -5, 0.25));
  check_compiled(both, make({3, 2}, {1e30, 1e30, -inf, 0, -inf, -inf}));
  check_compiled(both, counting({2, 0}));
  check_compiled(both, make({}, {7}));
}

TEST_CASE("compiled: normalisation layers") {
  const auto layers = [](const Tensor& x, const Tensor& weight) {
    return std::vector{layer_norm(x, weight.sizes(), weight, weight),
                       rms_norm(x, weight.sizes(), weight), group_norm(x, 2, weight, weight),
                       normalize(x)};
  };
  check_compiled(layers, sin(counting({3, 38})), counting({38}, DType::f32, -1, 0.125));
  check_compiled(layers, counting({0, 4}, DType::f64), counting({4}, DType::f64));
}

TEST_CASE("compiled: layer_norm does not cancel far from zero") {
  const auto plain = [](const Tensor& x) { return layer_norm(x, {x.size(-1)}); };
  const auto compiled = compile(plain);
  const Tensor noisy = sin(counting({2, 1001})) + 1e6;
  check_same(compiled(noisy), plain(noisy), 1e-5);
  for (const double constant : {0.1, 1e6 + 0.3, 1e30, 3e38}) {
    check_same(compiled(counting({2, 1001}, DType::f32, constant, 0)), zeros({2, 1001}));
  }
  const Tensor vast = counting({2, 1001}, DType::f32, -1e37, 3e34);
  check_same(compiled(vast), plain(vast));
}

TEST_CASE("compiled: softmax and the norms serve empty rows without another compile") {
  const auto rows = [](const Tensor& x) {
    return std::vector{softmax(x, 1), logsumexp(x, 1), layer_norm(x, {x.size(1)}), normalize(x)};
  };
  const auto compiled = compile(rows, {.dynamic = true});
  for (const Sizes& sizes : {Sizes{3, 5}, Sizes{3, 0}, Sizes{0, 5}, Sizes{1, 1}}) {
    check_report(compare(compiled, counting(sizes)));
  }
  CHECK_EQ(compiled.stats().compiles, 1);
}

TEST_CASE("compiled: losses") {
  const auto losses = [](const Tensor& x, const Tensor& target, const Tensor& weight) {
    return std::vector{nll_loss(x, target), nll_loss(x, target, {weight, 2, "none"}),
                       cross_entropy(x, target), cross_entropy(x, target, {weight}, 0.1),
                       cross_entropy(x, softmax(x, 1), {weight}, 0.1)};
  };
  check_compiled(losses, logits(), classes({0, 2, 1}), make({3}, {1, 2, 3}));
  check_compiled(losses, counting({0, 3}), classes({}), make({3}, {1, 2, 3}));

  const auto loss = [](const Tensor& x, const Tensor& target) { return cross_entropy(x, target); };
  check_compiled(loss, logits(), classes({0, -100, 1}));
  check_error(Kind::index, "cross_entropy: index 3 is out of range for size 3",
              [&] { return compile(loss)(logits(), classes({0, 3, 1})); });
}

}  // namespace
}  // namespace frit::testing
