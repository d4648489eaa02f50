#include <frit/frit.h>

#include <random>

#include "frontend/compile/variant_cache.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;

Tensor affine(const Tensor& x) {
  return x * 2 + 1;
}

/// Checks one call against eager, and gives the number of compiles so far.
int compiles_after(const auto& function, const auto&... arguments) {
  check_report(compare(function, arguments...));
  return function.stats().compiles;
}

TEST_CASE("a size is static until it changes") {
  const auto function = compile(affine);
  CHECK(compiles_after(function, counting({2, 3})) == 1);
  CHECK(compiles_after(function, counting({4, 3})) == 2);
  CHECK(function.stats().recompile_reason == "size 0 of tensor 0 changed from 2 to 4");
  for (const int rows : {0, 1, 9}) {
    CHECK(compiles_after(function, counting({rows, 3})) == 2);
  }
  CHECK(compiles_after(function, counting({2, 5})) == 3);
  CHECK(compiles_after(function, counting({7, 7})) == 3);
  CHECK(compiles_after(function, counting({7, 7}, DType::f64)) == 4);
}

TEST_CASE("with dynamic sizes, one compile serves all, whichever comes first") {
  for (const int first : {0, 1, 4}) {
    const auto function =
        compile([](const Tensor& x, const Tensor& y) { return x * y; }, {.dynamic = true});
    function(counting({first, first}), counting({first}));
    for (const int rows : {0, 1, 3}) {
      for (const int columns : {0, 1, 19}) {
        CHECK(compiles_after(function, counting({rows, columns}), counting({columns})) == 1);
      }
    }
    CHECK(compiles_after(function, counting({2, 3}), counting({1})) == 2);
    check_error(Kind::shape, "broadcast", [&] { return function(ones({2, 3}), ones({4})); });
  }
}

TEST_CASE("axes can be marked one by one") {
  const auto function = compile(affine, {.dynamic_axes = {{.tensor = 0, .axes = {-2}}}});
  CHECK(compiles_after(function, counting({2, 3})) == 1);
  CHECK(compiles_after(function, counting({5, 3})) == 1);
  CHECK(compiles_after(function, counting({5, 4})) == 2);
  check_error(Kind::index, "axis -2 of tensor 0", [&] { return function(ones({3})); });
  check_error(Kind::index, "names tensor 1",
              [] { return compile(affine, {.dynamic_axes = {{1, {0}}}})(ones({3})); });
}

TEST_CASE("arithmetic on sizes, and printing them, records no guard") {
  std::vector<std::string> texts;
  const auto function = compile(
      [&](const Tensor& x) {
        const Size length = x.size(0);
        texts.push_back(printed(length + 1));
        return std::tuple{ones({length / 2 + 1, sym_min(length, 3)}) * (length * 0.5), length % 4};
      },
      {.dynamic = true, .trace_once = true});
  for (const int length : {5, 0, 1, 8}) {
    CHECK(compiles_after(function, zeros({length})) == 1);
  }
  CHECK(texts.front() == "s0 + 1");
}

TEST_CASE("a comparison guards its outcome, and a conversion guards the value") {
  const auto branches = compile([](const Tensor& x) { return x.size(0) > 4 ? x + 1 : x - 1; },
                                {.dynamic = true, .trace_once = true});
  CHECK(compiles_after(branches, ones({5})) == 1);
  CHECK(compiles_after(branches, ones({9})) == 1);
  CHECK(compiles_after(branches, ones({4})) == 2);
  CHECK(branches.stats().recompile_reason ==
        "the guard 5 <= s0 failed; s0 is size 0 of tensor 0, now 4");

  const auto converts = compile([](const Tensor& x) { return x + std::int64_t{x.size(0)}; },
                                {.dynamic = true, .trace_once = true});
  CHECK(compiles_after(converts, ones({5})) == 1);
  CHECK(compiles_after(converts, ones({6})) == 2);
}

TEST_CASE("an integer argument is static until it changes") {
  const auto function = compile([](const Tensor& x, const Scalar& step) { return x + step; });
  const Tensor x = counting({3}, DType::i64);
  CHECK(compiles_after(function, x, 2) == 1);
  CHECK(compiles_after(function, x, 3) == 2);
  CHECK(compiles_after(function, x, -7) == 2);
  CHECK(compiles_after(function, x, 0.5) == 3);
  CHECK(compiles_after(function, x, true) == 4);
  CHECK(compiles_after(function, x, false) == 5);
}

TEST_CASE("an integer argument may lie at either end of 64 bits") {
  const auto function = compile(
      [](const Size& limit) {
        const Tensor steps = arange(5) - 3;
        return std::vector{steps<limit, steps + 6> limit, steps + limit > 0, clamp(steps, limit),
                           tril(ones({3, 3}), limit)};
      },
      {.dynamic = true});
  for (const std::int64_t limit : {std::int64_t{1}, INT64_MAX, INT64_MIN + 1, INT64_MAX - 1}) {
    CAPTURE(limit);
    testing::check_report(compare(function, limit));
  }
  CHECK(function.stats().compiles == 3);
}

TEST_CASE("a permuted layout is one more variant, and unused strides are none") {
  const auto function = compile(affine, {.dynamic = true});
  CHECK(compiles_after(function, t(counting({5, 1}))) == 1);
  CHECK(compiles_after(function, counting({2, 3})) == 1);
  CHECK(compiles_after(function, slice(counting({2, 6}), 1, 0, 0)) == 1);
  CHECK(compiles_after(function, t(counting({2, 3}))) == 2);
  CHECK(compiles_after(function, t(counting({7, 4}))) == 2);
  CHECK(function(t(counting({7, 4}))).strides() == Sizes{1, 4});
}

TEST_CASE("other strides are constant until they change") {
  const auto function = compile(affine);
  const auto band = [](int width) { return slice(counting({3, width}), 1, 0, 2); };
  CHECK(compiles_after(function, band(4)) == 1);
  CHECK(compiles_after(function, band(5)) == 2);
  CHECK(function.stats().recompile_reason ==
        "the strides of tensor 0 changed from [4, 1] to [5, 1]");
  CHECK(compiles_after(function, band(9)) == 2);
  CHECK(compiles_after(function, expand(counting({2}), {3, 2})) == 3);
}

TEST_CASE("is_contiguous is guarded exactly") {
  const auto function = compile([](const Tensor& x) { return x + (t(x).is_contiguous() ? 1 : 2); },
                                {.dynamic = true});
  for (const Sizes& sizes : {Sizes{2, 3}, Sizes{1, 3}, Sizes{3, 1}, Sizes{0, 3}, Sizes{4, 4}}) {
    check_report(compare(function, counting(sizes)));
  }
}

/// Calls one compiled function on many small matrices with random strides and offsets.
void check_on_random_layouts(const auto& body) {
  const Tensor memory = counting({200});
  std::mt19937 random(2);
  const auto between = [&](int low, int high) { return low + int(random() % (high - low + 1)); };
  for (const bool dynamic : {false, true}) {
    const auto function = compile(body, {.dynamic = dynamic, .max_variants = 100});
    for (int round = 0; round < 40; ++round) {
      const Sizes sizes = {between(0, 4), between(0, 4)};
      const auto matrix = [&] {
        return Tensor::wrap(memory.data<float>() + between(60, 140), sizes,
                            {.strides = {between(-5, 5), between(-2, 3)}});
      };
      const Tensor x = matrix();
      const Tensor y = between(0, 1) == 0 ? matrix() : counting(sizes);
      INFO(printed(sizes), " with strides ", printed(x.strides()), " and ", printed(y.strides()));
      const Report report = compare(function, x, y);
      CHECK_MESSAGE(report.ok(), printed(report));
    }
  }
}

TEST_CASE("cached variants give eager's answers on any sequence of layouts") {
  check_on_random_layouts([](const Tensor& x, const Tensor& y) { return std::pair{x + y, t(x)}; });
  check_on_random_layouts([](const Tensor& x, const Tensor& y) { return (x += 1) * y; });
  check_on_random_layouts([](const Tensor& x, const Tensor&) { return flatten(x); });
}

TEST_CASE("past the variant limit, a call warns once and runs eagerly, or raises") {
  std::vector<std::string> warnings;
  frontend::VariantCache cache(
      {.max_variants = 1}, {.warn = [&](const std::string& text) { warnings.push_back(text); }});
  const detail::Body body = [](const detail::Leaves& given) {
    return detail::leaves_of(affine(given.tensors.at(0)));
  };
  for (const int length : {1, 2, 3, 1}) {
    const Tensor x = counting({length});
    check_same(cache.call(body, detail::leaves_of(x)).tensors.at(0), affine(x));
  }
  CHECK(cache.stats().eager_calls == 2);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find("size 0 of tensor 0 changed from 1 to 2") != std::string::npos);

  const auto strict = compile(affine, {.max_variants = 1, .raise_at_max_variants = true});
  strict(ones({1}));
  check_error(Kind::resource, "max_variants (1)", [&] { return strict(ones({2})); });
  check_error(Kind::argument, "at least 1", [] { return compile(affine, {.max_variants = 0}); });
  check_error(Kind::argument, "negative", [] { return compile(affine, {.threads = -1}); });
}

}  // namespace
}  // namespace frit::testing
