#include <frit/frit.h>

#include <algorithm>
#include <set>

#include "frontend/dispatch/dispatch.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

double moment(const Tensor& x, int order) {
  const std::vector<double> values = x.to_vector();
  double total = 0;
  for (const double value : values) {
    total += std::pow(value, order);
  }
  return total / static_cast<double>(values.size());
}

TEST_SUITE_BEGIN("random");

TEST_CASE("random_bits gives Threefry's published answer for key 0 and counter 0") {
  const Tensor key = zeros({}, DType::i64);
  const Tensor bits = frontend::dispatch_call(ir::make_call<Tensor>("random_bits", key, 1))[0];
  CHECK(static_cast<std::uint64_t>(bits.item<std::int64_t>()) == 0x99BA4EFE'6B200159);
}

TEST_CASE("a seed repeats its numbers, and each call draws new ones") {
  manual_seed(3);
  const std::vector<double> first = rand({8}).to_vector();
  CHECK(rand({8}).to_vector() != first);
  manual_seed(3);
  CHECK(rand({8}).to_vector() == first);
}

TEST_CASE("complex draws have a variance of 1, and the same bits when compiled") {
  const auto draw = [](const Tensor& z) {
    return view_as_real(stack({randn_like(z), rand_like(z)}));
  };
  const Tensor z = zeros({100, 200}, DType::c64);
  manual_seed(2);
  const Tensor parts = draw(z);
  CHECK(std::abs(moment(select(parts, 0, 0), 2) - 0.5) < 0.02);
  CHECK(std::abs(moment(select(parts, 0, 1), 1) - 0.5) < 0.01);
  manual_seed(2);
  check_same(compile(draw)(z), parts);
}

// The bounds are five standard errors.
TEST_CASE("rand and randn have the right moments") {
  manual_seed(1);
  const Tensor uniform = rand({40000});
  CHECK(std::abs(moment(uniform, 1) - 0.5) < 0.0073);
  CHECK(std::abs(moment(uniform, 2) - 1.0 / 3) < 0.0075);
  const Tensor normal = randn({40000});
  CHECK(std::abs(moment(normal, 1)) < 0.025);
  CHECK(std::abs(moment(normal, 2) - 1) < 0.036);
  CHECK(std::abs(moment(normal, 4) - 3) < 0.25);
}

TEST_CASE("rand never rounds up to 1") {
  manual_seed(2);
  CHECK(std::ranges::max(rand({20000}, DType::bf16).to_vector()) == 1 - 0x1p-8);
}

TEST_CASE("randint covers its range and no more") {
  manual_seed(4);
  const std::vector<double> values = randint(-2, 3, {200}).to_vector();
  CHECK(std::set(values.begin(), values.end()) == std::set<double>{-2, -1, 0, 1, 2});
  check_error(Error::Kind::argument, "low must be below high", [] { return randint(3, 3, {1}); });
  check_error(Error::Kind::argument, "u8 does not hold",
              [] { return randint(0, 300, {1}, DType::u8); });
  check_error(Error::Kind::dtype, "rand: does not take i8", [] { return rand({1}, DType::i8); });
}

TEST_SUITE_END();

TEST_CASE("multinomial draws in proportion to the weights") {
  manual_seed(1);
  const Tensor weights = make({3}, {1, 0, 3});
  const Tensor rows = expand(weights, {20000, 3});
  for (const Tensor& drawn : {multinomial(weights, 20000, true), multinomial(rows, 1)}) {
    CHECK_FALSE(any(drawn == 1).item<bool>());
    CHECK(std::fabs(mean(drawn == 2, {}, false, DType::f64).item() - 0.75) < 0.015);
  }
  CHECK(all(sum(multinomial(rows, 2), 1) == 2).item<bool>());
}

TEST_CASE("compiled code draws eager's bits" * doctest::test_suite("random compiled")) {
  const auto draw = [](const Tensor& x) {
    return std::vector{rand_like(x),
                       rand_like(x, DType::f64),
                       rand_like(x, DType::f16),
                       randn_like(x),
                       randn(x.sizes(), DType::f64),
                       randint(-5, 1000, x.sizes()),
                       randint(-5, INT64_MAX, x.sizes()),
                       randint(INT64_MIN, INT64_MAX, x.sizes()),
                       randint(3, std::int64_t{1} << 33, x.sizes())};
  };
  const Tensor x = zeros({7, 143});
  manual_seed(5);
  const std::vector<Tensor> expected = draw(x);
  manual_seed(5);
  const std::vector<Tensor> actual = compile(draw, {.dynamic = true})(x);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    check_same(actual.at(index), expected[index]);
  }
}

}  // namespace
}  // namespace frit::testing
