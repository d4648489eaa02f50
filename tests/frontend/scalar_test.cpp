#include <frit/frit.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/files.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

/// Serves doubles and Scalars alike.
template <class Number, class Integer>
Number schedule(const Number& beta, const Integer& step) {
  using std::abs, std::atan2, std::ceil, std::cos, std::erf, std::exp, std::floor, std::fmod;
  using std::log, std::log1p, std::max, std::min, std::pow, std::sqrt, std::tanh;
  const Number correction = sqrt(1 - pow(beta, step)) / (1 - pow(beta, 2));
  const Number clipped = min(max(beta, Number(0.97)), Number(0.99));
  return correction + (exp(-beta) * log(beta)) + floor(beta * 100) + ceil(beta) + abs(-beta) +
         cos(beta) + tanh(beta) + erf(beta) + log1p(beta) + atan2(beta, 2) + fmod(beta, 0.3) +
         clipped + sqrt(step) + abs(step - 5);
}

TEST_CASE("math on scalars is in f64, and one compile serves all values") {
  for (const bool trace_once : {false, true}) {
    const auto function = compile([](const Tensor& x, const Scalar& beta,
                                     const Size& step) { return x * schedule(beta, step); },
                                  {.dynamic = true, .trace_once = trace_once});
    for (int step = 1; step < 25; ++step) {
      const double beta = 0.9612 + (0.0015 * step);
      CHECK(function(ones({}, DType::f64), beta, step).item() ==
            doctest::Approx(schedule(beta, step)).epsilon(1e-13));
    }
    CHECK(function.stats().compiles == 1);
  }
  CHECK(frit::abs(Scalar(-3)).kind() == Scalar::Kind::integer);
  CHECK(frit::min(Scalar(2), 1).to_size() == 1);
}

TEST_CASE("min and max of scalars choose as the standard ones do") {
  const auto function = compile(
      [](const Scalar& a, const Scalar& b) {
        return stack({full({}, min(a, b), DType::f64), full({}, max(a, b), DType::f64)});
      },
      {.trace_once = true});
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const auto& [a, b] : {std::pair(1.0, 2.0), {2.0, 1.0}, {nan, 1.0}, {1.0, nan}}) {
    check_same(function(a, b), tensor({std::min(a, b), std::max(a, b)}));
  }
}

TEST_CASE("a comparison of floats guards its outcome") {
  for (const bool trace_once : {false, true}) {
    const auto function =
        compile([](const Tensor& x,
                   const Scalar& rate) { return sqrt(rate) * x.size(0) > 4 ? x * rate : -x; },
                {.dynamic = true, .trace_once = trace_once});
    for (int call = 0; call < 30; ++call) {
      const double rate = call == 20 ? std::numeric_limits<double>::quiet_NaN() : 0.25 * call;
      const int size = 2 + (call % 3);
      const Tensor x = ones({size});
      check_same(function(x, rate), std::sqrt(rate) * size > 4 ? x * rate : -x);
    }
    CHECK(function.stats().compiles == 2);
  }
}

TEST_CASE("a saved function refuses other values of a float that it compared") {
  const auto function =
      compile([](const Tensor& x, const Scalar& rate) { return rate > 0 ? x * rate : x; });
  function(ones({1}), 2.0);
  const ScratchFolder folder;
  function.save(folder / "model.frit", {"x", "rate"});
  const Model model = load(folder / "model.frit");
  CHECK(model({ones({1}), 2.0}).at(0).item() == 2);
  check_error(Error::Kind::argument, "rate", [&] { return model({ones({1}), -1.0}); });
}

}  // namespace
}  // namespace frit::testing
