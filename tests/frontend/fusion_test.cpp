// What the loop passes make of typical programs, and that it is right at sizes where each of their
// rewrites applies.

#include <frit/frit.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "support/tensors.h"

namespace frit {
namespace {

using testing::check_report;
using Tensors = std::vector<Tensor>;

void check_kernels(int kernels, const auto& function, const auto&... arguments) {
  for (const bool dynamic : {false, true}) {
    CAPTURE(dynamic);
    const auto compiled = compile(function, {.dynamic = dynamic});
    check_report(compare(compiled, arguments...));
    CHECK_MESSAGE(compiled.stats().kernels == kernels, compiled.dump("loops"));
  }
}

bool mentions(const std::string& text, std::string_view word) {
  return text.find(word) != std::string::npos;
}

TEST_CASE("pointwise ops, views and reductions over rows share one kernel") {
  check_kernels(
      1,
      [](const Tensor& x) {
        const Tensors halves = unsafe_chunk(x, 2, -1);
        return silu(halves[0]) * halves[1];
      },
      randn({37, 90}));
  check_kernels(
      1, [](const Tensor& x, const Tensor& y) { return softmax(x * 0.125 + y, -1) * y; },
      randn({3, 20, 45}), randn({45}));
  check_kernels(
      1,
      [](const Tensor& x, const Tensor& skip, const Tensor& weight) {
        return layer_norm(x + skip, {x.size(-1)}, weight, weight);
      },
      randn({40, 77}), randn({40, 77}), randn({77}));
  check_kernels(1, [](const Tensor& x) { return cumsum(softmax(x, -1), -1); }, randn({20, 101}));
}

TEST_CASE("a reshape between a reduction and its consumer does not part them") {
  const auto compiled = compile(
      [](const Tensor& x, const Tensor& weight) { return silu(group_norm(x, 4, weight, weight)); });
  check_report(compare(compiled, randn({5, 12, 7, 9}), randn({12})));
  CHECK_EQ(compiled.stats().kernels, 1);
}

TEST_CASE("a concat is cut into loops that load with no condition") {
  const auto rotate = [](const Tensor& x, const Tensor& scale) {
    return cat({-slice(x, -1, 32), slice(x, -1, 0, 32)}, -1) * scale;
  };
  check_kernels(1, rotate, randn({3, 10, 64}), randn({10, 64}));
  const auto compiled = compile(rotate);
  compiled(randn({3, 10, 64}), randn({10, 64}));
  CHECK_FALSE(mentions(compiled.dump("loops"), " if "));
}

TEST_CASE("a padded stencil is right in its interior and on its edges") {
  const auto stencil = [](const Tensor& u) {
    const Tensor p = pad(u, {1, 1, 1, 1});
    const auto shifted = [&](int down, int right) {
      return narrow(narrow(p, 0, down, u.size(0)), 1, right, u.size(1));
    };
    return shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2) - 4 * u;
  };
  check_kernels(1, stencil, randn({41, 75}));
  const auto compiled = compile(stencil, {.dynamic = true});
  for (const Sizes& sizes : {Sizes{41, 75}, Sizes{1, 1}, Sizes{2, 9000}, Sizes{0, 3}}) {
    check_report(compare(compiled, randn(sizes)));
  }
  CHECK_EQ(compiled.stats().compiles, 1);
}

TEST_CASE("written inputs are stored in place, by one kernel") {
  const auto step = [](const Tensor& weight, const Tensor& gradient, const Tensor& momentum) {
    add_(mul_(momentum, 0.9), gradient);
    sub_(weight, momentum * 0.1);
  };
  check_kernels(1, step, randn({1001}), randn({1001}), randn({1001}));
  const auto append = [](const Tensor& cache, const Tensor& row) {
    copy_(select(cache, 1, 3), row * 2);
  };
  check_kernels(1, append, randn({4, 50, 16}), randn({4, 16}));
}

TEST_CASE("a write that another element still needs goes through a copy") {
  check_kernels(2, [](const Tensor& x) { copy_(x, flip(x, {0}) + 1); }, randn({100}));
}

TEST_CASE("repeated layers share their code and their memory") {
  const auto compiled = compile([](Tensor x, const Tensor& weight) {
    for (int layer = 0; layer < 6; ++layer) {
      x = tanh(matmul(x, weight));
    }
    return x;
  });
  check_report(compare(compiled, randn({9, 16}), randn({16, 16}) * 0.2));
  CHECK_EQ(compiled.stats().kernels, 6);  // Each tanh is its product's epilogue.
  CHECK_FALSE(mentions(compiled.dump("loops"), "kernel1"));
  CHECK(mentions(compiled.dump("loops"), "slot0: 1152 bytes"));
  CHECK_FALSE(mentions(compiled.dump("loops"), "slot1"));
}

TEST_CASE("long sums keep their error bound, whatever the axis and the thread count") {
  const std::int64_t count = 3'000'000;
  const double term = 0.1F;
  for (const Sizes& sizes : {Sizes{count, 1}, Sizes{count / 100, 100}, Sizes{count / 3, 3}}) {
    const Tensor x = full(sizes, term);
    const auto total = [](const Tensor& values) { return sum(values, 0); };
    const std::vector<double> serial = compile(total, {.threads = 1})(x).to_vector();
    CHECK(serial == compile(total, {.threads = 3})(x).to_vector());
    const auto terms = static_cast<double>(std::int64_t{sizes[0]});
    CHECK_LE(std::fabs(serial[0] - (terms * term)),
             128 * std::numeric_limits<float>::epsilon() * terms * term);
  }
}

TEST_CASE("the last part of a split reduction stops at the end") {
  const auto count = compile([](const Tensor& x) { return sum(ones_like(x)); }, {.dynamic = true});
  for (const std::int64_t size : {100'003, 49'188, 5}) {
    CHECK_EQ(count(zeros({size})).to_vector()[0], size);
  }
}

TEST_CASE("large transposes, column reductions and wide concats are right") {
  testing::check_compiled([](const Tensor& x) { return x + t(x); }, randn({150, 150}));
  testing::check_compiled(
      [](const Tensor& x) { return Tensors{var(x, 0), amax(x, 0), argmin(x, 0), softmax(x, 0)}; },
      randn({1100, 301}));
  testing::check_compiled([](const Tensor& x) { return stack(unbind(x * 2, 1), 0) + 1; },
                          randn({5, 11, 19}));
}

TEST_CASE("an index is checked even where the gathered value does not depend on it") {
  const auto compiled = compile([](const Tensor& ids) { return embedding(ids, ones({4, 3})); });
  testing::check_error(Error::Kind::index, "embedding",
                       [&] { return compiled(testing::make({2}, {1, 4}, DType::i64)); });
}

TEST_CASE("many symbolic axes do not overflow the cost models") {
  testing::check_compiled([](const Tensor& x) { return sum(x * 2, 3); }, randn(Sizes(14, 2)));
}

TEST_CASE("a chain of thousands of ops compiles") {
  const auto compiled = compile([](Tensor x) {
    for (int step = 0; step < 1500; ++step) {
      // The numbers differ, or the steps would be rolled into a loop.
      x = x * 0.5 + (step * 0.25);
    }
    return x;
  });
  check_report(compare(compiled, randn({5})));
}

}  // namespace
}  // namespace frit
