#include <doctest/doctest.h>
#include <fmt/core.h>
#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <vector>

namespace frit {
namespace {

using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

constexpr double allowed_ulps = 3.5;
constexpr double wrong = std::numeric_limits<double>::infinity();

/// The step between sampled bit patterns. `make math-sweep` sets it to 1.
std::uint64_t stride() {
  const char* setting = std::getenv("FRIT_MATH_STRIDE");
  return setting != nullptr ? std::max(std::stoull(setting), 1ULL) : 65'521;
}

/// Limits of ranges and of formulas, with both signs.
Floats edge_values() {
  Floats values = {0,   0.5F,      1,         1.5F,      2,       3,      4,
                   10,  88.72283F, 88.72284F, 89.41598F, 89.416F, 103.9F, 128,
                   149, 150,       32768,     16777215,  1e10F};
  values.insert(values.end(), {Limits::denorm_min(), Limits::min(), Limits::max(),
                               Limits::infinity(), Limits::quiet_NaN()});
  for (const float value : Floats(values)) {
    values.push_back(-value);
  }
  return values;
}

template <class Real, class Wider>
double ulps_between(Real actual, Wider expected) {
  using Format = std::numeric_limits<Real>;
  if (std::isnan(actual) || std::isnan(expected)) {
    return std::isnan(actual) && std::isnan(expected) ? 0 : wrong;
  }
  if (std::signbit(actual) != std::signbit(expected)) {
    return wrong;
  }
  if (std::isinf(actual) || std::isinf(expected)) {
    return actual == static_cast<Real>(expected) ? 0 : wrong;
  }
  const int exponent = std::max(std::ilogb(expected), Format::min_exponent - 1);
  return static_cast<double>(
      std::ldexp(std::abs(actual - expected), Format::digits - 1 - exponent));
}

bool is_rounded(float actual, double expected) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  return std::isnan(actual) ? std::isnan(expected)
                            : bits(actual) == bits(static_cast<float>(expected));
}

/// The largest error so far, and where it was.
class WorstError {
 public:
  void add(float actual, double expected, float x, float y = 1) {
    if (is_rounded(actual, expected)) {
      return;
    }
    const auto is_limit = [](float value) { return value == 0 || std::isinf(value); };
    double error = ulps_between(actual, expected);
    // Whole results at zeros and infinities are special values, and must be exact.
    if ((is_limit(x) || is_limit(y)) && expected == std::trunc(expected) && actual != expected) {
      error = wrong;
    }
    if (error > ulps_) {
      ulps_ = error;
      place_ = fmt::format("({}, {}) gives {} for {}", x, y, actual, expected);
    }
  }

  void check(const std::string& name) const {
    INFO(name, place_);
    if (stride() == 1) {
      fmt::print("{:6} {:.2f} ULP: {}\n", name, ulps_, place_);
    }
    CHECK(ulps_ <= allowed_ulps);
  }

 private:
  double ulps_ = 0;
  std::string place_;
};

/// Calls `visit` on the sampled floats, in batches.
template <class Visit>
void for_samples(std::uint64_t step, const Visit& visit) {
  Floats batch;
  for (std::uint64_t bits = 0; bits <= UINT32_MAX;) {
    batch.resize(std::min<std::uint64_t>((UINT32_MAX - bits) / step + 1, 1U << 14));
    for (float& value : batch) {
      value = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
      bits += step;
    }
    visit(batch);
  }
}

struct Unary {
  const char* name;
  Tensor (*function)(const Tensor&);
  double (*reference)(double);
  /// A magnitude that results must not pass, even by rounding.
  float bound = Limits::infinity();
};

const std::array<Unary, 21> unary_functions = {{
    {"exp", exp, std::exp},       {"exp2", exp2, std::exp2},    {"expm1", expm1, std::expm1},
    {"log", log, std::log},       {"log2", log2, std::log2},    {"log10", log10, std::log10},
    {"log1p", log1p, std::log1p}, {"sin", sin, std::sin, 1},    {"cos", cos, std::cos, 1},
    {"tan", tan, std::tan},       {"asin", asin, std::asin},    {"acos", acos, std::acos},
    {"atan", atan, std::atan},    {"sinh", sinh, std::sinh},    {"cosh", cosh, std::cosh},
    {"tanh", tanh, std::tanh, 1}, {"asinh", asinh, std::asinh}, {"acosh", acosh, std::acosh},
    {"atanh", atanh, std::atanh}, {"erf", erf, std::erf, 1},    {"erfc", erfc, std::erfc, 2},
}};

void check_unary(const Unary& unary) {
  const auto compiled = compile(unary.function, {.dynamic = true, .threads = 1});
  WorstError worst;
  const auto measure = [&](const Floats& xs, bool are_adjacent) {
    const Tensor results = compiled(tensor(xs));
    const auto* values = results.data<const float>();
    // Between two close floats that round alike, so do the rest, and the reference is slow.
    const auto is_first = [&](double value) { return is_rounded(values[0], value); };
    if (are_adjacent && is_first(unary.reference(xs.front())) &&
        is_first(unary.reference(xs.back())) && std::all_of(values, values + xs.size(), is_first)) {
      return;
    }
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const double expected = unary.reference(xs[i]);
      worst.add(values[i], std::abs(values[i]) > unary.bound ? wrong : expected, xs[i]);
    }
  };
  measure(edge_values(), false);
  for_samples(stride(), [&](const Floats& xs) { measure(xs, stride() == 1); });
  worst.check(unary.name);
}

TEST_CASE("compiled functions of one f32 are within 3.5 ULP") {
  for (const Unary& unary : unary_functions) {
    SUBCASE(unary.name) {
      check_unary(unary);
    }
  }
}

/// Any bits, magnitudes around 1, the ranges where functions overflow, and the ends of formulas.
std::vector<double> f64_samples() {
  using Format = std::numeric_limits<double>;
  std::vector<double> xs{0, 0.5, 1, 709.78, 709.79, 710.47, 710.48, 745, 746, 1024, 1074, 0x1p30};
  xs.insert(xs.end(), {Format::denorm_min(), Format::min(), Format::max(), Format::infinity(),
                       Format::quiet_NaN()});
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(0, 1);
  for (std::uint64_t count = 0; count < std::min<std::uint64_t>((1U << 27) / stride(), 400'000);
       ++count) {
    const double near_one = std::ldexp(uniform(random), -static_cast<int>(random() % 53));
    xs.insert(xs.end(),
              {std::bit_cast<double>(random()), std::exp2((uniform(random) * 72) - 40),
               uniform(random) * 2, uniform(random) * 7, uniform(random) * 28,
               uniform(random) * 1100, 1 - near_one, 1 + near_one,
               static_cast<double>(random() >> (35 + (count % 28))) * std::numbers::pi / 2});
  }
  for (const double x : std::vector(xs)) {
    xs.push_back(-x);
  }
  return xs;
}

template <class Real>
void check_samples(const std::string& name, const std::vector<Real>& xs, const auto& function,
                   const auto& reference) {
  const Tensor results = compile(function, {.threads = 1})(tensor(xs));
  const auto* values = results.template data<const Real>();
  std::pair<double, Real> worst;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const long double expected = reference(xs[i]);
    const bool is_rounded = values[i] == static_cast<Real>(expected) &&
                            std::signbit(values[i]) == std::signbit(expected);
    if (const double error = ulps_between(values[i], expected);
        !is_rounded && error > worst.first) {
      worst = {error, xs[i]};
    }
  }
  const std::string found = fmt::format("{:6} {:.2f} ULP at {}", name, worst.first, worst.second);
  if (stride() == 1) {
    fmt::print("{}\n", found);
  }
  CHECK_MESSAGE(worst.first <= allowed_ulps, found);
}

TEST_CASE("compiled functions of f64 are as close, where they are sampled") {
  struct Wide {
    const char* name;
    Tensor (*function)(const Tensor&);
    long double (*reference)(long double);
  };
  const std::array<Wide, 21> functions = {{
      {"exp", exp, std::exp},       {"exp2", exp2, std::exp2},    {"expm1", expm1, std::expm1},
      {"log", log, std::log},       {"log2", log2, std::log2},    {"log10", log10, std::log10},
      {"log1p", log1p, std::log1p}, {"sin", sin, std::sin},       {"cos", cos, std::cos},
      {"tan", tan, std::tan},       {"asin", asin, std::asin},    {"acos", acos, std::acos},
      {"atan", atan, std::atan},    {"sinh", sinh, std::sinh},    {"cosh", cosh, std::cosh},
      {"tanh", tanh, std::tanh},    {"asinh", asinh, std::asinh}, {"acosh", acosh, std::acosh},
      {"atanh", atanh, std::atanh}, {"erf", erf, std::erf},       {"erfc", erfc, std::erfc},
  }};
  const std::vector<double> xs = f64_samples();
  for (const Wide& wide : functions) {
    check_samples(wide.name, xs, wide.function, wide.reference);
  }
  check_samples(
      "atan2", xs, [](const Tensor& x) { return atan2(x, 1 - x); },
      [](double x) { return std::atan2(static_cast<long double>(x), 1 - x); });
  for (const double y : {0.37, -2.5, 7.0, 2001.5, -3e15, std::numeric_limits<double>::infinity()}) {
    check_samples(
        fmt::format("x^{}", y), xs, [y](const Tensor& x) { return pow(x, y); },
        [y](long double x) { return std::pow(x, y); });
  }
  check_samples(
      "x^-x", xs, [](const Tensor& x) { return pow(x, -x); },
      [](long double x) { return std::pow(x, -x); });
}

TEST_CASE("whole powers, which are multiplied out, keep the bound") {
  Floats xs = edge_values();
  for (int step = 0; step < 20'000; ++step) {
    xs.push_back(std::exp2((static_cast<float>(step) / 250) - 40) * (step % 3 == 0 ? -1.F : 1.F));
  }
  for (const int exponent : {4, 5, -3, 12, -32}) {
    const auto power = [exponent](const Tensor& x) { return pow(x, exponent); };
    const auto reference = [exponent](long double x) { return std::pow(x, exponent); };
    check_samples(fmt::format("x^{}", exponent), xs, power, reference);
    check_samples(fmt::format("x^{}", exponent), f64_samples(), power, reference);
  }
}

/// `partner(x, u)` gives a telling second operand, from a uniform `u` in [-1, 1).
template <class Function, class Partner>
void check_binary(const char* name, Function function, double (*reference)(double, double),
                  Partner partner) {
  const auto compiled = compile(function, {.dynamic = true, .threads = 1});
  WorstError worst;
  const auto measure = [&](const Floats& xs, const Floats& ys) {
    const Tensor results = compiled(tensor(xs), tensor(ys));
    const auto* values = results.data<const float>();
    for (std::size_t i = 0; i < xs.size(); ++i) {
      worst.add(values[i], reference(xs[i], ys[i]), xs[i], ys[i]);
    }
  };

  const Floats edges = edge_values();
  for (const float y : edges) {
    measure(edges, Floats(edges.size(), y));
  }
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  // No sweep could be whole here.
  for_samples(std::max<std::uint64_t>(stride(), 31), [&](const Floats& xs) {
    Floats ys;
    for (const float x : xs) {
      const auto bits = static_cast<std::uint32_t>(random());
      ys.push_back(bits % 4 == 0 ? std::bit_cast<float>(bits) : partner(x, uniform(random)));
    }
    measure(xs, ys);
  });
  worst.check(name);
}

TEST_CASE("compiled functions of two f32 are within 3.5 ULP") {
  SUBCASE("pow") {
    check_binary(
        "pow", [](const Tensor& x, const Tensor& y) { return pow(x, y); }, std::pow,
        [](float x, float u) {
          const float in_range = 150 * u / std::log2(std::abs(x));
          return x < 0 ? std::round(in_range) : in_range;
        });
  }
  SUBCASE("atan2") {
    check_binary(
        "atan2", [](const Tensor& y, const Tensor& x) { return atan2(y, x); }, std::atan2,
        [](float y, float u) { return 4 * u * y; });
  }
}

TEST_CASE("compiled powers and logarithms of round numbers are exact") {
  const Floats whole = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const Floats twos = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
  const Floats tens = {1, 1e1F, 1e2F, 1e3F, 1e4F, 1e5F, 1e6F, 1e7F, 1e8F, 1e9F, 1e10F};
  const auto run = [](Tensor (*function)(const Tensor&), const Floats& values) {
    return compile(function)(tensor(values)).to_vector<float>();
  };
  CHECK(run(exp2, whole) == twos);
  CHECK(run(log2, twos) == whole);
  CHECK(run(log10, tens) == whole);
  CHECK(run([](const Tensor& y) { return pow(10.0, y); }, whole) == tens);
}

}  // namespace
}  // namespace frit
