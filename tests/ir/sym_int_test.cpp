#include "ir/sizes/sym_int.h"

#include <doctest/doctest.h>
#include <frit/error.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "ir/sizes/guards.h"

namespace frit::ir {
namespace {

/// Three sizes, a signed integer, and two axes: i0 < s0 + 1 and i1 < 6.
using Point = std::array<std::int64_t, 6>;

/// An expression beside the same arithmetic on plain integers.
struct Sample {
  SymInt form;
  std::function<std::int64_t(const Point&)> plain;
};

std::int64_t plain_floor_div(std::int64_t dividend, std::int64_t divisor) {
  const std::int64_t remainder = ((dividend % divisor) + divisor) % divisor;
  return (dividend - remainder) / divisor;
}

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<unsigned>(high - low + 1));
  }

  Point point() {
    Point values{between(0, 9), between(0, 3), between(0, 70), between(-9, 9), 0, between(0, 5)};
    values[4] = between(0, values[0]);
    return values;
  }

  Sample sample(int depth) {
    if (depth == 0) {
      return leaf();
    }
    const Sample a = sample(depth - 1);
    const std::int64_t choice = between(0, 7);
    const Sample b = choice >= 5 ? divisor() : sample(static_cast<int>(between(0, depth - 1)));
    const auto lift = [&](SymInt form, auto operation) {
      return Sample{std::move(form),
                    [=](const Point& at) { return operation(a.plain(at), b.plain(at)); }};
    };
    switch (choice) {
      case 0:
        return lift(a.form + b.form, std::plus{});
      case 1:
        return lift(a.form - b.form, std::minus{});
      case 2:
        return lift(a.form * b.form, std::multiplies{});
      case 3:
        return lift(min(a.form, b.form), [](auto x, auto y) { return std::min(x, y); });
      case 4:
        return lift(max(a.form, b.form), [](auto x, auto y) { return std::max(x, y); });
      case 5:
        return lift(mod(a.form, b.form),
                    [](auto x, auto y) { return x - (plain_floor_div(x, y) * y); });
      default:
        return lift(floor_div(a.form, b.form), plain_floor_div);
    }
  }

 private:
  static Sample constant(std::int64_t value) {
    return {value, [value](const Point&) { return value; }};
  }

  Sample leaf() {
    const std::array variables{SymInt::symbol(0),
                               SymInt::symbol(1),
                               SymInt::symbol(2),
                               SymInt::symbol(3, true),
                               SymInt::axis(0, SymInt::symbol(0) + 1),
                               SymInt::axis(1, 6)};
    const auto which = static_cast<std::size_t>(between(0, 8));
    if (which >= variables.size()) {
      return constant(between(-4, 12));
    }
    return {variables.at(which), [which](const Point& at) { return at.at(which); }};
  }

  /// Never zero.
  Sample divisor() {
    const std::int64_t scale = between(0, 4) == 0 ? between(-3, -1) : between(1, 12);
    switch (between(0, 3)) {
      case 0:
        return {(SymInt::symbol(0) + 1) * scale,
                [scale](const Point& at) { return (at[0] + 1) * scale; }};
      case 1:
        return {SymInt::symbol(3, true) * 2 + 1, [](const Point& at) { return (at[3] * 2) + 1; }};
      default:
        return constant(scale);
    }
  }

  std::mt19937 random_;
};

std::int64_t value_at(const SymInt& form, const Point& point) {
  const SymInt without_axes = substitute(form, [&](const Atom& variable) {
    return variable.kind == Atom::Kind::axis ? std::optional<SymInt>(point.at(4 + variable.id))
                                             : std::nullopt;
  });
  return evaluate(without_axes, point);
}

TEST_CASE("simplified sizes, their bounds and their proofs agree with plain arithmetic") {
  int proofs = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    Generator generator(seed);
    const Sample sample = generator.sample(1 + static_cast<int>(seed % 4));
    const bool is_proved = provably_nonnegative(sample.form);
    proofs += is_proved && sample.form.bounds().low < 0 ? 1 : 0;
    for (int trial = 0; trial < 12; ++trial) {
      const Point point = generator.point();
      const std::int64_t expected = sample.plain(point);
      const bool agrees = value_at(sample.form, point) == expected &&
                          sample.form.bounds().low <= expected &&
                          expected <= sample.form.bounds().high && (!is_proved || expected >= 0);
      if (!agrees) {
        FAIL("seed ", seed, ": ", to_string(sample.form), " should be ", expected);
      }
    }
  }
  // Proofs that intervals alone could not give.
  CHECK_GT(proofs, 100);
}

TEST_CASE("splitting and joining an index cancel") {
  const SymInt rows = SymInt::symbol(0);
  const SymInt columns = SymInt::symbol(1);
  const SymInt row = SymInt::axis(0, rows);
  const SymInt column = SymInt::axis(1, columns);
  const SymInt flat = SymInt::axis(2, rows * columns);
  CHECK(floor_div(row * columns + column, columns) == row);
  CHECK(mod(row * columns + column, columns) == column);
  CHECK(floor_div(flat, columns) * columns + mod(flat, columns) == flat);
  CHECK(provably_less(floor_div(flat, columns), rows));
  CHECK(floor_div(floor_div(flat, 4), 8) == floor_div(flat, 32));
  CHECK(floor_div(row * 8 + SymInt::axis(3, 8), 32) == floor_div(row, 4));
  CHECK(floor_div(row * (columns + 2) + column, columns + 2) == row);
}

TEST_CASE("a size that overflows is an error") {
  CHECK_THROWS_AS(SymInt(INT64_MAX) + 1, Error);
  CHECK_THROWS_AS(evaluate(SymInt::symbol(0) * 4, std::array{INT64_MAX / 2}), Error);
}

TEST_CASE("equal examples equate sizes only through a guard") {
  SymbolScope scope;
  const SymInt first = scope.make_symbol(5);
  const SymInt second = scope.make_symbol(5);
  CHECK_FALSE(known_equal(first, second));
  CHECK(guard_less(first, first + 1));
  CHECK(scope.guards().empty());

  CHECK(guard_equal(first, second));
  CHECK(known_equal(first * 3, second * 3));
  REQUIRE_EQ(scope.guards().size(), 1);
  CHECK_EQ(to_string(scope.guards()[0]), "s0 == s1");
  CHECK_FALSE(scope.guards()[0].holds(std::array<std::int64_t, 2>{5, 6}));
}

}  // namespace
}  // namespace frit::ir
