// The C++ API of the transforms. tests/python/transforms checks the derivatives themselves.

#include <frit/frit.h>

#include <map>

#include "support/tensors.h"

namespace frit {
namespace {

using testing::check_compiled;
using testing::check_error;
using testing::check_same;
using testing::check_values;
using testing::counting;
using testing::make;

Tensor energy(const Tensor& w, const Tensor& x) {
  return sum(w * w * x);
}

TEST_CASE("grad chooses arguments, and keeps their containers") {
  const Tensor w = make({2}, {1, 2});
  const Tensor x = make({2}, {3, 4});
  check_values(grad(energy)(w, x), {2}, {6, 16});
  const auto [value, both] = value_and_grad<1, 0>(energy)(w, x);
  check_values(value, {}, {19});
  check_values(std::get<0>(both), {2}, {1, 4});
  check_values(std::get<1>(both), {2}, {6, 16});
  check_compiled(value_and_grad<0, 1>(energy), w, x);

  using Weights = std::map<std::string, Tensor>;
  const auto with_aux = [&](const Weights& p) { return std::pair(energy(p.at("w"), x), x + 1); };
  const auto [gradients, aux] = grad(with_aux)(Weights{{"w", w}, {"unused", x}});
  check_values(gradients.at("w"), {2}, {6, 16});
  check_values(gradients.at("unused"), {2}, {0, 0});
  check_values(aux, {2}, {4, 5});
  check_error(Error::Kind::shape, "rank 0", [&] { return grad([](Tensor a) { return a; })(w); });
}

TEST_CASE("products with the Jacobian, and the Jacobian itself") {
  const auto f = [](const Tensor& x) { return x * select(x, 0, 0); };
  const Tensor x = make({2}, {2, 3});
  const Tensor direction = make({2}, {1, 10});
  check_values(jvp(f, std::tuple(x), {direction}).second, {2}, {4, 23});
  check_values(std::get<0>(vjp(f, x).second(direction)), {2}, {34, 20});
  check_values(jacrev(f)(x), {2, 2}, {4, 0, 3, 2});
  check_values(jacfwd(f)(x), {2, 2}, {4, 0, 3, 2});
  check_values(hessian(energy)(x, direction), {2, 2}, {2, 0, 0, 20});
  check_compiled(hessian(energy), x, direction);
}

TEST_CASE("vmap slices the arguments that it is told to") {
  const Tensor w = make({2}, {1, 2});
  const Tensor xs = counting({2, 3});
  const auto each = vmap(grad(energy), {.in_dims = {std::nullopt, 1}, .out_dim = 1});
  check_values(each(w, xs), {2, 3}, {0, 2, 4, 12, 16, 20});
  check_compiled(each, w, xs);
  check_same(vmap(energy, {.chunk_size = 2})(t(xs), t(xs)), sum(xs * xs * xs, 0));
}

TEST_CASE("custom derivatives replace those of the function") {
  const auto identity = [](const Tensor& x) { return x; };
  const auto clipped = custom_vjp(
      identity, [](const Tensor& x) { return std::pair(x, std::tuple()); },
      [](std::tuple<> /*residuals*/, const Tensor& g) { return clamp(g, -1, 1); });
  const auto rounded = custom_jvp([](const Tensor& x) { return round(x); },
                                  [](const Tensor& /*x*/, const Tensor& t) { return t; });
  const auto f = [&](const Tensor& x) { return sum(checkpoint(clipped)(x) * rounded(x)); };
  check_values(grad(f)(make({2}, {0.25, 2.75})), {2}, {0.25, 3.75});
  check_values(f(make({1}, {2.75})), {}, {8.25});
}

TEST_CASE("a transformed function follows the numbers and sizes of a live call") {
  double scale = 1;
  const auto compiled =
      compile(grad([&](const Tensor& x) { return sum(reshape(x, {x.size(0), 1}) * x * scale); }));
  for (int size = 2; size < 8; ++size, scale += 0.5) {
    check_same(compiled(ones({size})), full({size}, 2 * size * scale));
  }
  CHECK_EQ(compiled.stats().compiles, 2);
}

}  // namespace
}  // namespace frit
