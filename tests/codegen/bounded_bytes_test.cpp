#include "runtime/cpu/matmul/bounded_bytes.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <set>
#include <vector>

#include "codegen/cpu/microkernels/microkernels.h"
#include "runtime/core/rounding.h"

namespace frit::codegen::cpu {
namespace {

using runtime::ceil_div;
using runtime::matmuls::BoundedBytes;
using std::int64_t;
using Kind = runtime::MicrokernelShape::Kind;
using Draw = std::function<int(std::mt19937&)>;

/// How a call went: its kernels, and whether it took a floor off.
using Way = std::pair<Kind, bool>;

/// Mostly from `low` to `high`, and otherwise as far from that as a byte can be.
Draw mostly(int low, int high, unsigned one_in) {
  return [=](std::mt19937& random) {
    return random() % one_in == 0 ? 255 * static_cast<int>(random() % 2)
                                  : std::uniform_int_distribution(low, high)(random);
  };
}

struct Sizes {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t row_step;
};

/// The first two columns hold the weights that saturate soonest.
int weight_in(int64_t column, std::mt19937& random) {
  constexpr std::array extremes{-128, 127};
  return column < 2 ? extremes.at(column) : static_cast<std::int8_t>(random());
}

Way check_matmul(const runtime::MatmulKernels& kernels, Sizes sizes, const Draw& draw,
                 std::mt19937& random) {
  const auto [m, n, k, row_step] = sizes;
  INFO(fmt::format("{} x {} x {}, rows {} apart", m, k, n, row_step));
  std::vector<std::uint8_t> left((m - 1) * row_step + k);
  std::ranges::generate(left, [&] { return draw(random); });
  const int64_t width = kernels.tiling.panel_columns;
  std::vector<std::int8_t> panels(ceil_div(n, width) * width * k);
  // The guard after the result must stay as it is.
  std::vector<std::int32_t> expected(m * n + width);
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t at = 0; at < k; ++at) {
      const int weight = weight_in(column, random);
      panels[column / width * width * k + (at / 4 * width + column % width) * 4 + at % 4] =
          static_cast<std::int8_t>(weight);
      for (int64_t row = 0; row < m; ++row) {
        expected[row * n + column] += weight * left[row * row_step + at];
      }
    }
  }

  const std::array<int64_t, 2> strides{row_step, 1};
  runtime::MatmulCall call{.kernels = &kernels,
                           .m = m,
                           .n = n,
                           .k = k,
                           .left = {std::as_bytes(std::span(left)).data(), strides},
                           .right = {std::as_bytes(std::span(panels)).data()},
                           .is_packed = true};
  for (const int threads : {1, 3}) {
    std::vector<std::int32_t> result(expected.size());
    call.result = reinterpret_cast<std::byte*>(result.data());
    runtime::multiply({&call, 1}, threads);
    CHECK(result == expected);
  }
  const auto split = BoundedBytes::split({&call, 1}, 1);
  return split ? Way{split->kind(), split->floor() > 0} : Way{Kind::outer, false};
}

TEST_CASE("bounded bytes give exact sums, whichever way their values lead") {
  const std::vector<Draw> draws{mostly(0, 60, 100),    mostly(0, 127, 100),  mostly(63, 64, 1000),
                                mostly(127, 128, 999), mostly(100, 150, 99), mostly(60, 190, 100),
                                mostly(255, 255, 200), mostly(0, 0, 1000),   mostly(0, 255, 2)};
  for (const char* text : {"x86_64,avx2,vector_bits=256", "x86-64-v4"}) {
    INFO(text);
    const runtime::MicrokernelTables tables = jit_microkernels(ir::parse_target(text));
    std::mt19937 random(0);
    std::set<Way> ways;
    for (const Sizes sizes : {Sizes{29, 133, 200, 200}, Sizes{12, 261, 108, 116},
                              Sizes{7, 69, 3112, 3120}, Sizes{6, 69, 1096, 0}}) {
      for (const Draw& draw : draws) {
        ways.insert(check_matmul(tables.matmul(DType::u8, DType::i8), sizes, draw, random));
      }
    }
    CHECK(ways == std::set<Way>{{Kind::outer, false},
                                {Kind::bounded_pairs, false},
                                {Kind::bounded_pairs, true},
                                {Kind::bounded_fours, false},
                                {Kind::bounded_fours, true}});
  }
}

}  // namespace
}  // namespace frit::codegen::cpu
