#include <doctest/doctest.h>
#include <frit/frit.h>

#include <algorithm>
#include <numeric>

#include "support/tensors.h"

namespace frit::testing {
namespace {

using Body = std::function<Tensor(const Tensor&)>;

TEST_CASE("a size that overflows is an error, in a warm call as in eager") {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  const Tensor wide = expand(ones({1}), {huge});
  const std::vector<Body> bodies{
      [](const Tensor& x) { return unsqueeze(x, 1) * x; },
      [](const Tensor& x) { return sum(unsqueeze(x, 1) * x); },
      [](const Tensor& x) { return sum(cumsum(unsqueeze(x, 1) + x, 0)); },
      [](const Tensor& x) { return matmul(unsqueeze(x, 1), unsqueeze(x, 0)); },
      [](const Tensor& x) { return expand(x, {x.size(0), x.size(0)}); },
      [](const Tensor& x) { return zeros({x.size(0) * x.size(0)}); },
      [](const Tensor& x) { return sum(zeros({x.size(0) * (huge / 4)})); },
  };
  for (std::size_t index = 0; index < bodies.size(); ++index) {
    CAPTURE(index);
    const auto function = compile(bodies[index], {.dynamic = true});
    function.prepare(expand(ones({1}), {5}));
    check_error(Error::Kind::resource, "", [&] { return bodies[index](wide); });
    check_error(Error::Kind::resource, "", [&] { return function(wide); });
  }
}

TEST_CASE("sizes stay small through a chain of slices with symbolic bounds") {
  const auto trim = [](Tensor x, const Size& start, const Size& end) {
    for (int step = 0; step < 12; ++step) {
      x = step % 2 == 0 ? slice(x, 0, start, end) : slice(x, 0, start) + 1;
    }
    return x;
  };
  const auto function = compile(trim, {.dynamic = true});
  for (const auto& [length, start, end] :
       {std::array{60, 1, -1}, {70, 2, -3}, {60, -50, 99}, {9, 1, -1}, {60, 0, 40}}) {
    const Tensor x = counting({length});
    check_same(function(x, start, end), trim(x, start, end));
  }
}

TEST_CASE("sizes stay small through a chain of slices and concatenations") {
  const auto shift = [](Tensor x, const Tensor& fill) {
    for (int step = 1; step < 40; ++step) {
      x = cat({slice(x, 0, step), slice(fill, 0, 0, step)});
    }
    return x;
  };
  const auto function = compile(shift, {.dynamic = true});
  const auto check = [&](int length, int fill_length) {
    const Tensor x = counting({length});
    const Tensor fill = -counting({fill_length});
    check_same(function(x, fill), shift(x, fill));
  };
  check(800, 50);
  check(900, 45);
  CHECK(function.stats().compiles == 1);
  check(5, 50);
  check(800, 3);
  check(0, 0);
}

TEST_CASE("at scale: tensors past 2^31 elements" * doctest::skip()) {
  constexpr std::int64_t columns = 251;
  constexpr std::int64_t rows = (std::int64_t{1} << 32) / columns + 1000;
  constexpr std::int64_t count = rows * columns;
  constexpr std::int64_t peak = count - 12'345;
  // Past 2^32 too. An index that wrapped at a power of two would meet another value.
  const Tensor x = empty({count}, DType::u8);
  auto* const elements = x.data<std::uint8_t>();
  for (std::int64_t row = 0; row < rows; ++row) {
    std::iota(elements + row * columns, elements + (row + 1) * columns, 0);
  }
  elements[peak] = 255;
  const std::vector<std::int64_t> places{0,    INT32_MAX, std::int64_t{INT32_MAX} + 1, UINT32_MAX,
                                         peak, count - 1, std::int64_t{UINT32_MAX} + 1};
  const std::int64_t excess = 255 - peak % columns;
  const auto as_matrix = [](const Tensor& flat) { return view(flat, {-1, columns}); };

  for (const bool dynamic : {false, true}) {
    CAPTURE(dynamic);
    const auto run = [&](const Body& body) { return compile(body, {.dynamic = dynamic})(x); };
    {
      const Tensor doubled = run([](const Tensor& all) { return all * 2 + 1; });
      const auto is_doubled = [](std::uint8_t given, std::uint8_t result) {
        return result == static_cast<std::uint8_t>(2 * given + 1);
      };
      CHECK(std::equal(elements, elements + count, doubled.data<std::uint8_t>(), is_doubled));
    }
    CHECK(run([](const Tensor& all) { return sum(all); }).item<std::int64_t>() ==
          rows * (columns * (columns - 1) / 2) + excess);
    CHECK(run([](const Tensor& all) { return argmax(all); }).item<std::int64_t>() == peak);

    const auto by_column =
        run([&](const Tensor& all) { return sum(t(as_matrix(all)), 1); }).to_vector<std::int64_t>();
    for (std::int64_t column = 0; column < columns; ++column) {
      CHECK(by_column[column] == rows * column + (column == peak % columns ? excess : 0));
    }
    const auto sampled = run([](const Tensor& all) {
                           return flip(slice(all, 0, 7, {}, 65'537), 0);
                         }).to_vector<std::uint8_t>();
    const auto gathered = run([&, index = tensor(places)](const Tensor& all) {
                            return gather(all, 0, index);
                          }).to_vector<std::uint8_t>();
    REQUIRE(std::ssize(sampled) == (count - 8) / 65'537 + 1);
    for (std::int64_t step = 0; step < std::ssize(sampled); ++step) {
      REQUIRE(sampled.rbegin()[step] == elements[7 + step * 65'537]);
    }
    for (std::size_t index = 0; index < places.size(); ++index) {
      CHECK(gathered[index] == elements[places[index]]);
    }
  }
  // Eager's views and gathers, whose cost does not grow with the tensor.
  CHECK(select(select(as_matrix(x), 0, peak / columns), 0, peak % columns).item() == 255);
  CHECK(gather(x, 0, tensor({peak})).item() == 255);
}

}  // namespace
}  // namespace frit::testing
