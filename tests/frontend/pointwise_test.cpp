// The expected values are PyTorch's.

#include <frit/frit.h>

#include <complex>
#include <limits>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Kind = Error::Kind;
using Integers = std::vector<std::int64_t>;
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Tensor row(const std::vector<double>& values, DType dtype = DType::f32) {
  return make({values.size()}, values, dtype);
}

void check_row(const Tensor& actual, const std::vector<double>& expected, double tolerance = 0) {
  check_values(actual, {expected.size()}, expected, tolerance);
}

bool is_negative_zero(const Tensor& x) {
  return x.item() == 0 && std::signbit(x.item());
}

TEST_SUITE_BEGIN("pointwise");

TEST_CASE("numbers and tensors of rank 0 promote only by their category") {
  CHECK((row({1}, DType::u8) + row({1}, DType::i8)).dtype() == DType::i16);
  CHECK((row({1}, DType::f16) + row({1}, DType::bf16)).dtype() == DType::f32);
  CHECK((row({1}, DType::i64) + row({1}, DType::f16)).dtype() == DType::f16);
  CHECK((row({1}, DType::f16) + make({}, {1}, DType::f64)).dtype() == DType::f16);
  CHECK((row({1}, DType::i64) + make({}, {1}, DType::f64)).dtype() == DType::f64);
  CHECK((row({1}, DType::f32) + make({}, {1}, DType::c128)).dtype() == DType::c64);
  CHECK((make({}, {1}, DType::i8) + 1).dtype() == DType::i8);
  CHECK((row({1}, DType::i64) + 0.5).dtype() == DType::f32);
  CHECK((row({1}, DType::boolean) + 1).dtype() == DType::i64);
  CHECK((row({1}, DType::i32) / 2).dtype() == DType::f32);
  CHECK(where(tensor({true}), 1, 2.0).dtype() == DType::f32);
  CHECK(add(1, 2.0).dtype() == DType::f32);
}

TEST_CASE("special functions") {
  const Tensor x = row({0.5, 3}, DType::f64);
  check_row(lgamma(x), {0.5723649429247001, 0.6931471805599453}, 1e-12);
  check_row(digamma(x), {-1.9635100260214235, 0.9227843350984671}, 1e-12);
  check_row(polygamma(1, x), {4.934802200544679, 0.3949340668482264}, 1e-12);
  check_row(erfinv(erf(x)), {0.5, 3}, 1e-10);
  check_row(ndtri(erfc(-x / std::sqrt(2)) / 2), {0.5, 3}, 1e-10);
  check_row(erfcx(x) / exp(x * x) + erf(x), {1, 1}, 1e-12);
  check_row(i0(x), {1.0634833707413236, 4.880792585865024}, 1e-12);
  check_row(i1(x), {0.2578943053908963, 3.953370217402609}, 1e-12);
  check_row(log(i0(x) / i0e(x)), {0.5, 3}, 1e-12);
  check_row(log(i1(x) / i1e(x)), {0.5, 3}, 1e-12);
  check_error(Kind::unsupported, "polygamma: n must be from 0 to 8",
              [&] { return polygamma(9, x); });
}

TEST_CASE("the parts of floats") {
  const auto [mantissas, exponents] = frexp(row({6, -0x1p-140}));
  check_row(mantissas, {0.75, -0.5});
  check_row(exponents, {3, -139});
  check_row(ldexp(mantissas, exponents), {6, -0x1p-140});
  check_row(nextafter(row({1, 0}), row({2, -1})), {1 + 0x1p-23, -0x1p-149});
  check_row(hypot(row({3, 0x3p100}), row({4, 0x4p100})), {5, 0x5p100});
}

TEST_CASE("operands broadcast from the right") {
  check_values(make({2, 1}, {10, 20}) + row({1, 2, 3}), {2, 3}, {11, 12, 13, 21, 22, 23});
  check_values(zeros({0, 3}) * row({1, 2, 3}), {0, 3}, {});
  check_error(Kind::shape, "add: shapes [2] and [3]", [] { return zeros({2}) + zeros({3}); });
}

TEST_CASE("a result's strides follow the first operand that has an order") {
  const Tensor memory = zeros({12});
  const Tensor columns = Tensor::wrap(memory.data<float>(), {4, 3}, {.strides = {1, 4}});
  CHECK(printed((columns + zeros({4, 3})).strides()) == "[1, 4]");
  CHECK(printed((zeros({4, 3}) + columns).strides()) == "[3, 1]");
  CHECK(printed((zeros({4, 1}) + columns).strides()) == "[1, 4]");
  CHECK(printed(clone(columns).strides()) == "[1, 4]");
  CHECK(printed(masked_fill(columns, columns > 0, 1).strides()) == "[3, 1]");
}

TEST_CASE("reversed rows longer than one run are read in order") {
  const Tensor memory = counting({3000});
  const Tensor reversed =
      Tensor::wrap(memory.data<float>() + 2999, {2, 1500}, {.strides = {-1500, -1}});
  check_same(reversed + 1, counting({2, 1500}, DType::f32, 3000, -1));
}

TEST_CASE("operators take a number on either side") {
  const Tensor x = row({1, 2, 4});
  check_row(10 - x, {9, 8, 6});
  check_row(2 / x, {2, 1, 0.5});
  check_row(Scalar(3) * -x, {-3, -6, -12});
  check_row(x.size(0) % x, {0, 1, 3});
  check_row((2 <= x) & ~(x == 4), {0, 1, 0});
  check_row(pow(2, x), {2, 4, 16});
}

TEST_CASE("alpha, addcmul and lerp round once") {
  const Tensor x = row({1 + 0x1p-12});
  const Tensor minus_square = row({-(1 + 0x1p-11)});
  check_row(minus_square + x * x, {0});
  check_row(add(minus_square, x, 1 + 0x1p-12), {0x1p-24});
  check_row(addcmul(minus_square, x, x), {0x1p-24});
  check_row(sub(row({5}), row({1}), 2), {3});
  check_row(addcdiv(row({1}), row({3}), row({2}), 4), {7});
  check_row(lerp(row({1e8, 0}), row({1, 8}), row({1, 0.25})), {1, 2});
}

TEST_CASE("beside a half, a factor keeps f32 precision and a term does not") {
  check_row(row({1000}, DType::f16) * 0.1234567, {123.4375});
  check_row(1e5 * row({0.25}, DType::f16), {24992});
  check_row(row({-60000}, DType::f16) + 1e5, {inf});
  check_row(row({0.1}, DType::f16) == 0.1, {1});
}

TEST_CASE("integers wrap at their own width") {
  check_row(row({127}, DType::i8) + 1, {-128});
  check_row(abs(row({-128, -3}, DType::i8)), {-128, 3});
  check_row(-row({1}, DType::u8), {255});
  check_row(row({1, -8, 1, -8}, DType::i8) << row({7, 1, 8, -1}, DType::i8), {-128, -16, 0, 0});
  check_row(row({-8, -8, 8}, DType::i64) >> row({1, 64, -1}, DType::i64), {-4, -1, 0});
  const Tensor lowest = tensor({INT64_MIN});
  CHECK(floor_divide(lowest, -1).to_vector<std::int64_t>() == Integers{INT64_MIN});
  check_row(lowest % -1, {0});
}

TEST_CASE("quotients and remainders round as asked") {
  for (const DType dtype : {DType::i32, DType::f32}) {
    const Tensor x = row({7, -7, 7, -7}, dtype);
    const Tensor y = row({2, 2, -2, -2}, dtype);
    check_row(div(x, y, "trunc"), {3, -3, -3, 3});
    check_row(div(x, y, "floor"), {3, -4, -4, 3});
    check_row(fmod(x, y), {1, -1, 1, -1});
    check_row(remainder(x, y), {1, 1, -1, -1});
  }
  check_row(floor_divide(row({5, -5, inf, 1}), row({0, inf, 2, 0.1})), {inf, -1, nan, 9});
  CHECK(is_negative_zero(floor_divide(row({0}), -2)));
}

TEST_CASE("integer division by zero raises") {
  const Tensor x = row({1, 0}, DType::i32);
  check_error(Kind::arithmetic, "floor_divide: integer division by zero",
              [&] { return floor_divide(x, x); });
  check_error(Kind::arithmetic, "remainder: integer division", [&] { return x % 0; });
  check_error(Kind::arithmetic, "div: integer division", [&] { return div(x, 0, "trunc"); });
  check_row(x / 0, {inf, nan});
}

TEST_CASE("pow treats a number exponent as PyTorch does") {
  check_row(pow(row({4, -inf}), 0.5), {2, nan});
  check_row(pow(row({4, -inf}), row({0.5})), {2, inf});
  check_row(pow(row({nan, 0}), 0), {1, 1});
  check_row(pow(row({2}), -2), {0.25});
  check_row(pow(row({3, -2}, DType::i8), 5), {-13, -32});
  check_row(pow(tensor({2, 1, -1, 0}), tensor({-1, -3, -3, -1})), {0, 1, -1, 0});
  check_error(Kind::arithmetic, "negative number", [] { return pow(tensor({2}), -1); });
}

TEST_CASE("rounding and signs") {
  const Tensor x = row({-1.5, 0.5, 2.5, nan});
  check_row(round(x), {-2, 0, 2, nan});
  check_row(floor(x), {-2, 0, 2, nan});
  check_row(ceil(x), {-1, 1, 3, nan});
  check_row(trunc(x), {-1, 0, 2, nan});
  check_row(sign(x), {-1, 1, 1, 0});
  check_row(round(row({1.25, 149}), 1), {1.2F, 149});
  check_row(round(row({149}), -2), {100});
  CHECK(is_negative_zero(relu(row({-0.0}))));
  CHECK(!is_negative_zero(abs(row({-0.0}))));
}

TEST_CASE("NaN passes through minimum, maximum and clamp") {
  const Tensor x = row({nan, 1, 5});
  check_row(minimum(x, row({0, nan, 2})), {nan, nan, 2});
  check_row(maximum(x, 2), {nan, 2, 5});
  check_row(clamp(x, 4, 2), {nan, 2, 2});
  check_row(clamp(x, std::nullopt, 2), {nan, 1, 2});
  check_row(clamp(x, nan), {nan, nan, nan});
  check_row(isfinite(row({nan, -inf, 1})), {0, 0, 1});
  check_row(isinf(row({nan, -inf, 1})), {0, 1, 0});
}

TEST_CASE("activations") {
  const Tensor x = row({-2, 0.5, 30});
  constexpr double close = 2e-7;
  check_row(sigmoid(x), {0.11920292, 0.62245935, 1}, close);
  check_row(silu(x), {-0.23840584, 0.31122968, 30}, close);
  check_row(gelu(x), {-0.04550028, 0.34573123, 30}, close);
  check_row(gelu(x, "tanh"), {-0.04540229, 0.34571400, 30}, close);
  check_row(softplus(x), {0.12692800, 0.97407699, 30}, close);
  check_row(elu(x), {-0.86466473, 0.5, 30}, close);
  check_row(leaky_relu(x, 0.25), {-0.5, 0.5, 30});
  check_row(hardtanh(x), {-1, 0.5, 1});
}

TEST_CASE("complex numbers") {
  using Complex = std::complex<float>;
  const Tensor z = tensor({Complex(1, 2)});
  CHECK((z * z).item<Complex>() == Complex(-3, 4));
  const Tensor lengths = abs(tensor({Complex(3e30F, 4e30F), Complex(inf, nan)}));
  check_same(lengths, row({5e30, inf}), 2e-7);
}

TEST_CASE("to rounds once, and gives the input itself when nothing changes") {
  const Tensor x = row({-2.7, 300.9, 0});
  CHECK(to(x, DType::f32).data() == x.data());
  CHECK(clone(x).data() != x.data());
  check_row(to(x, DType::i32), {-2, 300, 0});
  check_row(to(x, DType::u8), {254, 44, 0});
  check_row(to(x, DType::boolean), {1, 1, 0});
  check_row(to(row({1 + 0x1p-8, 1 + 0x3p-8}), DType::bf16), {1, 1 + 0x1p-6});
  // Through f64, this would round to a tie and then down.
  const std::int64_t past_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  check_row(to(tensor({past_tie}), DType::f32), {0x1p60 + 0x1p37});
}

TEST_CASE("in-place forms write through every handle") {
  const Tensor x = row({1, 2, 3});
  const float* memory = x.data<float>();
  x += 1;
  x *= x;
  addcmul_(x, row({1}), row({2}), -2);
  masked_fill_(x, x > 10, -1);
  check_row(x, {0, 5, -1});
  CHECK(x.data() == memory);
  check_error(Kind::dtype, "div_:", [] { return tensor({1}) /= 2; });
  check_error(Kind::shape, "add_:", [] { return zeros({1}) += zeros({2}); });
}

TEST_CASE("an op says what it does not take") {
  const Tensor flags = tensor({true});
  const Tensor whole = tensor({1});
  check_error(Kind::dtype, "abs: does not take bool (input bool[1])", [&] { return abs(flags); });
  check_error(Kind::dtype, "sub: does not take bool", [&] { return whole - true; });
  check_error(Kind::dtype, "gelu: does not take i32", [&] { return gelu(whole); });
  check_error(Kind::dtype, "lt: does not take c64", [] { return zeros({1}, DType::c64) < 1; });
  check_error(Kind::dtype, "an alpha of f64", [&] { return add(whole, whole, 0.5); });
  check_error(Kind::dtype, "condition must be bool", [&] { return where(whole, 1, 2); });
  check_error(Kind::argument, "got 'up'", [&] { return div(whole, whole, "up"); });
  check_error(Kind::argument, "at least one", [&] { return clamp(whole, std::nullopt); });
  check_error(Kind::shape, "rank 0", [&] { return masked_fill(whole, flags, whole); });
  check_error(Kind::arithmetic, "clamp: the number does not fit u8",
              [] { return clamp(zeros({1}, DType::u8), 256, 300); });
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("pointwise compiled");

using Tensors = std::vector<Tensor>;

/// Every pair of a few awkward values, with a tail that fills no vector.
std::pair<Tensor, Tensor> all_pairs(const std::vector<double>& values, DType dtype) {
  return {make({values.size(), 1}, values, dtype), row(values, dtype)};
}

const std::vector<double> awkward_floats = {0, -0.0, 1,   -1,   0.1, 0.5, -2.5,
                                            7, 1e4,  inf, -inf, nan, 3};

TEST_CASE("exact ops on floats") {
  const auto ops = [](const Tensor& x, const Tensor& y) {
    return Tensors{x + y,
                   sub(x, y, 0.3),
                   x * 0.1234567,
                   x / y,
                   floor_divide(x, y),
                   div(x, y, "trunc"),
                   x % y,
                   fmod(x, y),
                   lerp(x, y, 0.7),
                   addcmul(x, y, y, 0.3),
                   addcdiv(x, y, x, 0.3),
                   minimum(x, y),
                   clamp(x, y, 5),
                   copysign(x, y),
                   where(x >= y, x, 0.1),
                   sign(y),
                   rsqrt(y),
                   round(y),
                   round(y, 1),
                   relu(y),
                   hardtanh(y),
                   pow(y, 3),
                   pow(y, -2),
                   isinf(y),
                   isfinite(y),
                   logical_xor(x, y),
                   to(y, DType::i16)};
  };
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    CAPTURE(dtype);
    const auto [x, y] = all_pairs(awkward_floats, dtype);
    check_compiled(ops, x, y);
  }
}

TEST_CASE("ops on integers") {
  const auto ops = [](const Tensor& x, const Tensor& y) {
    return Tensors{sub(x, y, 3),
                   x * y,
                   floor_divide(x, y),
                   div(x, y, "trunc"),
                   x % y,
                   fmod(x, y),
                   x / y,
                   x << y,
                   x >> y,
                   ~x ^ y,
                   maximum(x, y),
                   x < y,
                   abs(y),
                   sign(y),
                   pow(y, 5)};
  };
  for (const DType dtype : {DType::u8, DType::i8, DType::i32, DType::i64}) {
    CAPTURE(dtype);
    const auto [x, y] = all_pairs({1, -1, 2, -3, 7, 8, 31, 64, 127, -128, 5}, dtype);
    check_compiled(ops, x, y);
  }
  const auto [x, y] = all_pairs({0, 1, -1, 2, -3, 7, 127}, DType::i8);
  check_compiled([](const Tensor& a, const Tensor& b) { return pow(a, b); }, x, y);
}

TEST_CASE("transcendentals and activations") {
  const auto ops = [](const Tensor& x) {
    return Tensors{exp(x),   exp2(x), expm1(x),        log(x),      log2(x),     log10(x),
                   log1p(x), sin(x),  cos(x),          tan(x),      asin(x),     acos(x),
                   atan(x),  sinh(x), cosh(x),         tanh(x),     asinh(x),    acosh(x),
                   atanh(x), erf(x),  erfc(x),         atan2(x, 2), pow(x, 1.7), sigmoid(x),
                   silu(x),  gelu(x), gelu(x, "tanh"), softplus(x), elu(x),      leaky_relu(x)};
  };
  check_compiled(ops, row(awkward_floats));
  check_compiled(ops, linspace(-12, 12, 1001));
  check_compiled(ops, row(awkward_floats, DType::f64));
}

TEST_CASE("an exponent that is an input takes the shortcuts of a constant one") {
  const auto power =
      compile([](const Tensor& x, const Scalar& exponent) { return pow(x, exponent); });
  for (const double exponent : {1.7, 0.5, -0.5, 2.0, 0.0}) {
    check_report(compare(power, row(awkward_floats), exponent));
  }
  CHECK(power.stats().compiles == 1);
}

TEST_CASE("compiled code raises eager's errors") {
  const Tensor x = tensor({1, 0});
  const auto rest = compile([](const Tensor& a) { return remainder(a, a); });
  check_error(Kind::arithmetic, "remainder: integer division by zero", [&] { return rest(x); });
  const auto inverse = compile([](const Tensor& a) { return pow(a, -1); });
  check_error(Kind::arithmetic, "negative number", [&] { return inverse(x); });
  const auto bounded = compile([](const Tensor& a) { return clamp(to(a, DType::u8), -5, -1); });
  check_error(Kind::arithmetic, "does not fit u8", [&] { return bounded(x); });
}

TEST_CASE("a bound of clamp past the end of an integer dtype limits nothing") {
  const auto limited = [](const Tensor& x, const Size& low, const Size& high) {
    return clamp(x, low, high);
  };
  const auto check = [&](const auto& function) {
    const Tensor bytes = make({3}, {0, 5, 250}, DType::u8);
    check_values(function(bytes, -1, 3), {3}, {0, 3, 3});
    check_values(function(bytes, 2, 256), {3}, {2, 5, 250});
    check_values(function(make({2}, {-128, 127}, DType::i8), INT64_MIN + 1, INT64_MAX), {2},
                 {-128, 127});
    check_error(Kind::arithmetic, "does not fit u8", [&] { return function(bytes, -3, -1); });
    check_error(Kind::arithmetic, "does not fit u8", [&] { return function(bytes, 256, 999); });
  };
  check(limited);
  check(compile(limited));
  check(compile(limited, {.dynamic = true}));
}

TEST_SUITE_END();

}  // namespace
}  // namespace frit::testing

// Where both namespaces are visible, numbers still go to <cmath>.
using namespace frit;
static_assert(std::same_as<decltype(lgamma(2.0)), double>);
static_assert(std::same_as<decltype(hypot(3, 4)), double>);
static_assert(std::same_as<decltype(nextafter(1.0, 0)), double>);
static_assert(std::same_as<decltype(ldexp(1.0, 0)), double>);
