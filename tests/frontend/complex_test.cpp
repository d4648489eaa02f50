#include <frit/frit.h>

#include <complex>
#include <limits>
#include <numbers>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Complex = std::complex<double>;
using Values = std::vector<Complex>;
using Unary = Tensor (*)(const Tensor&);
using std::numbers::pi;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr Complex i{0, 1};
constexpr std::array complex_dtypes = {DType::c64, DType::c128};

Tensor make_complex(const Values& values, DType dtype = DType::c64) {
  return tensor(values, {values.size()}, dtype);
}

Tensor spiral(const Sizes& sizes, DType dtype = DType::c64) {
  const DType part = dtype == DType::c64 ? DType::f32 : DType::f64;
  return polar(counting(sizes, part, 0.5, 0.01), counting(sizes, part, 0.3, 1.7));
}

/// Every pair of these parts, each with both signs.
Tensor grid(const std::vector<double>& parts, DType dtype) {
  Values values;
  for (const double re : parts) {
    for (const double im : parts) {
      values.insert(values.end(), {{re, im}, {-re, im}, {re, -im}, {-re, -im}});
    }
  }
  return make_complex(values, dtype);
}

/// Errors count against the magnitude. Where one part is NaN, the sign of the other is free.
bool is_close(Complex actual, Complex expected, DType dtype) {
  const auto finite = [](double part) { return std::isfinite(part) ? std::abs(part) : 0; };
  const double size = std::max(finite(expected.real()), finite(expected.imag()));
  const double bound = dtype == DType::c64 ? 0x1p-20 * size + 1e-44 : 0x1p-49 * size + 1e-322;
  const bool is_signless = std::isnan(expected.real()) || std::isnan(expected.imag());
  const auto agree = [&](double left, double right) {
    return (std::isnan(left) && std::isnan(right)) || left == right ||
           std::abs(left - right) <= bound || (is_signless && left == -right);
  };
  return agree(actual.real(), expected.real()) && agree(actual.imag(), expected.imag());
}

void check_close(const Tensor& actual, const Tensor& expected, const Tensor& input) {
  const Values got = actual.to_vector<Complex>();
  const Values wanted = expected.to_vector<Complex>();
  const Values given = input.to_vector<Complex>();
  REQUIRE_EQ(got.size(), wanted.size());
  for (std::size_t index = 0; index < got.size(); ++index) {
    if (!is_close(got[index], wanted[index], input.dtype())) {
      FAIL_CHECK(printed(given[index % given.size()]), " gives ", printed(got[index]), ", not ",
                 printed(wanted[index]), " (element ", index, ")");
      return;
    }
  }
}

/// Checks the function, eager and compiled, against known values.
void check_both(const auto& function, const Tensor& input, const Values& expected) {
  const Tensor eager = function(input);
  const Tensor wanted = tensor(expected, eager.sizes(), eager.dtype());
  check_close(eager, wanted, input);
  check_close(compile(function)(input), wanted, input);
}

TEST_CASE("complex: abs neither overflows nor underflows, and inf beats NaN") {
  const auto magnitude = [](const Tensor& z) { return abs(z); };
  check_both(magnitude, make_complex({{3e30, 4e30}, {3e-30, 4e-30}, {inf, nan}, {nan, -inf}, 0}),
             {5e30, 5e-30, inf, inf, 0});
  check_both(magnitude, make_complex({{3e300, 4e300}, {3e-300, 4e-300}, {inf, nan}}, DType::c128),
             {5e300, 5e-300, inf});
  CHECK_EQ(abs(spiral({2})).dtype(), DType::f32);
  CHECK_FALSE(std::signbit(compile(magnitude)(make({}, {-0.0})).item()));
  check_values(compile(magnitude)(make({2}, {-128, -5}, DType::i8)), {2}, {-128, 5});
  check_error(Error::Kind::dtype, "does not take bool",
              [] { return abs(make({}, {1}, DType::boolean)); });
}

TEST_CASE("complex: known values") {
  const Tensor z = make_complex({{3, 4}, {0, -2}, 0});
  check_both([](const Tensor& x) { return x * x + i; }, z, {{-7, 25}, {-4, 1}, i});
  check_both([](const Tensor& x) { return conj(x); }, z, {{3, -4}, {0, 2}, 0});
  check_both([](const Tensor& x) { return sgn(x); }, z, {{0.6, 0.8}, -i, 0});
  check_both([](const Tensor& x) { return angle(x); }, z, {std::atan2(4, 3), -pi / 2, 0});
  check_both([](const Tensor& x) { return angle(-imag(x)); }, z, {pi, 0, pi});
  check_both([](const Tensor& x) { return sqrt(x); }, z, {{2, 1}, {1, -1}, 0});
  check_both([](const Tensor& x) { return polar(abs(x), angle(x)); }, z, {{3, 4}, {0, -2}, 0});
  check_both([](const Tensor& x) { return complex(imag(x), real(x)); }, z, {{4, 3}, -2, 0});
  check_both([](const Tensor& x) { return cumprod(x, 0); }, z, {{3, 4}, {8, -6}, 0});
  check_both([](const Tensor& x) { return to(x, DType::boolean); }, z, {1, 1, 0});
  check_both([](const Tensor& x) { return x == Complex(0, -2); }, z, {0, 1, 0});
  check_both([](const Tensor& x) { return isinf(x); }, make_complex({{nan, inf}, {1, nan}}),
             {1, 0});
}

TEST_CASE("complex: a number promotes by its category") {
  CHECK_EQ((ones({2}) * i).dtype(), DType::c64);
  CHECK_EQ((ones({2}, DType::f64) * i).dtype(), DType::c128);
  CHECK_EQ((ones({2}, DType::i32) + i).dtype(), DType::c64);
  check_error(Error::Kind::dtype, "both f64",
              [] { return complex(ones({}), ones({}, DType::f64)); });
  check_error(Error::Kind::dtype, "expected a complex dtype", [] { return imag(ones({2})); });
}

TEST_CASE("complex: functions agree with the C library, at the edges of their domains too") {
  const std::pair<std::string, Unary> functions[] = {
      {"abs", abs},     {"sgn", sgn},     {"angle", angle}, {"sqrt", sqrt},
      {"exp", exp},     {"exp2", exp2},   {"expm1", expm1}, {"log", log},
      {"log2", log2},   {"log10", log10}, {"log1p", log1p}, {"sin", sin},
      {"cos", cos},     {"tan", tan},     {"sinh", sinh},   {"cosh", cosh},
      {"tanh", tanh},   {"asin", asin},   {"acos", acos},   {"atan", atan},
      {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh}, {"reciprocal", reciprocal},
  };
  for (const DType dtype : complex_dtypes) {
    std::vector<double> parts = {0, 1e-30, 1e-4, 0.3, 0.999, 1, 1.5707, 4, 35, 89, 1e30, inf, nan};
    const std::vector<double> extremes =
        dtype == DType::c64 ? std::vector{1e-37, 3e38} : std::vector{1e-300, 710.0, 1.5e308};
    parts.insert(parts.end(), extremes.begin(), extremes.end());
    const Tensor z = grid(parts, dtype);
    for (const auto& [name, function] : functions) {
      INFO(name, " of ", printed(dtype));
      check_close(compile([&](const Tensor& x) { return function(x); })(z), function(z), z);
    }
  }
}

TEST_CASE("complex: sigmoid and silu are accurate near their poles") {
  for (const DType dtype : complex_dtypes) {
    const Tensor z =
        make_complex({{0, 3.14}, {1e-3, -9.42}, {-0.9, 3}, {1, 22}, {-30, 1}, 0}, dtype);
    for (const Unary function : {Unary(sigmoid), Unary(silu)}) {
      check_close(compile([&](const Tensor& x) { return function(x); })(z), function(z), z);
    }
  }
  // On the imaginary axis, the real part is exactly a half.
  check_both([](const Tensor& x) { return sigmoid(x); }, make_complex({{0, 3.14}}, DType::c128),
             {{0.5, std::tan(1.57) / 2}});
}

TEST_CASE("complex: results are packed in part of a vector") {
  for (std::int64_t length = 1; length <= 20; ++length) {
    CAPTURE(length);
    const auto pack = [](const Tensor& x) { return complex(x * 2, x * 3); };
    check_report(compare(compile(pack), rand({length})));
  }
}

TEST_CASE("complex: division does not overflow") {
  const auto divide = [](const Tensor& x, const Tensor& y) { return unsqueeze(y, 1) / x; };
  for (const DType dtype : complex_dtypes) {
    const double huge = dtype == DType::c64 ? 3e38 : 1.5e308;
    const Tensor z = make_complex({{huge, huge}, {1e-30, -1e-30}, {1e30, 1e20}}, dtype);
    check_both([](const Tensor& x) { return div(x, x); }, z, {1, 1, 1});
    const Tensor points = grid({0, 1e-15, 0.7, 3, 1e20}, dtype);
    check_close(compile(divide)(points, points), divide(points, points), points);
  }
}

TEST_CASE("complex: every family compiles") {
  for (const DType dtype : complex_dtypes) {
    check_compiled(
        [](const Tensor& x, const Tensor& y) {
          return std::vector{pow(x, y),
                             pow(x, 2),
                             pow(x, i),
                             sigmoid(x),
                             lerp(x, y, 0.3),
                             sum(x, 0),
                             mean(x),
                             prod(x, 1),
                             cumsum(x, 1),
                             var(x, 1),
                             vector_norm(x),
                             matmul(x, t(y)),
                             cat({x, flip(y, 0)}, 1),
                             pad(x, {1, 2}, "constant", i),
                             tril(x),
                             index_select(x, 1, arange(3)),
                             where(real(x) > 0, x, i),
                             to(x, DType::c128)};
        },
        spiral({5, 19}, dtype), t(spiral({19, 5}, dtype)));
    check_compiled([](const Tensor& x) { return std::tuple(x * x, prod(x)); }, spiral({0}, dtype));
    check_compiled([](const Tensor& x) { return exp(x); }, spiral({}, dtype));
  }
}

TEST_CASE("complex: a chain of ops is one kernel") {
  const auto magnitude = compile([](Tensor a, Tensor b) { return abs(a * conj(b) + a); });
  const auto rotation = compile([](Tensor a, Tensor b) { return exp(a) / b + a; });
  const Tensor z = spiral({1000});
  check_report(compare(magnitude, z, flip(z, 0)));
  check_report(compare(rotation, z / 4, flip(z, 0)));
  CHECK_EQ(magnitude.stats().kernels, 1);
  CHECK_EQ(rotation.stats().kernels, 1);
}

TEST_CASE("complex: the parts are views, and may be written") {
  const Tensor z = make_complex({{1, 2}, {3, 4}});
  mul_(imag(z), 10);
  check_values(view_as_real(z), {2, 2}, {1, 20, 3, 40});
  CHECK_EQ(view_as_complex(view_as_real(z)).data(), z.data());

  check_compiled(
      [](const Tensor& x) {
        const Tensor copy = x * 2;
        add_(imag(slice(x, 1, 1)), 1);
        neg_(view_as_real(copy));
        zero_(select(real(copy), 0, 1));
        return std::vector{imag(x), view_as_real(select(x, 0, 2)), copy, imag(copy), x * x};
      },
      t(spiral({4, 3})));
  check_compiled(
      [](const Tensor& pairs) {
        const Tensor x = view_as_complex(slice(pairs, 0, 1));
        mul_(x, i);
        return std::vector{x, view_as_complex(pairs + 1)};
      },
      counting({3, 5, 2}));
  check_compiled([](const Tensor& x) { return mul_(x, x); }, spiral({37}));
}

TEST_CASE("complex: only pairs that lie side by side are viewed as complex") {
  check_error(Error::Kind::shape, "size 2", [] { return view_as_complex(ones({2, 3})); });
  check_error(Error::Kind::shape, "stride", [] { return view_as_complex(t(ones({2, 4}))); });
  check_error(Error::Kind::shape, "even",
              [] { return view_as_complex(narrow(ones({2, 3}), 1, 0, 2)); });
  check_error(Error::Kind::dtype, "f32 or f64",
              [] { return view_as_complex(ones({2}, DType::i32)); });
}

TEST_CASE("scattered sums of c64 round after each step, eager and compiled") {
  // 2^24 + 1 is not an f32, so adding 1 twice changes nothing.
  const auto add_twice = [](const Tensor& z) {
    return real(index_add(z, 0, zeros({2}, DType::i64), ones({2}, DType::c64)));
  };
  const Tensor z = full({1}, 1 << 24, DType::c64);
  check_values(add_twice(z), {1}, {1 << 24});
  check_values(compile(add_twice)(z), {1}, {1 << 24});
}

TEST_CASE("a scattered mean keeps an infinity in its own part") {
  const auto average = [](const Tensor& z) {
    return view_as_real(scatter_reduce(z, 0, zeros({1}, DType::i64), z, "mean"));
  };
  const Tensor z = complex(make({1}, {INFINITY}), make({1}, {3}));
  check_values(compile(average)(z), {1, 2}, {INFINITY, 3});
}

}  // namespace
}  // namespace frit::testing
