#include "runtime/cpu/matmul/matmul.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "codegen/cpu/microkernels/microkernels.h"

namespace frit::codegen::cpu {
namespace {

using std::int64_t;
using Triple = std::array<int64_t, 3>;

enum class Layout : std::uint8_t { by_rows, by_columns, spaced, reversed, shared, repeated_row };
constexpr int layout_count = 6;

Triple strides_of(Layout layout, int64_t rows, int64_t columns) {
  switch (layout) {
    case Layout::by_rows:
      return {rows * columns, columns, 1};
    case Layout::by_columns:
      return {rows * columns + 3, 1, rows};
    case Layout::spaced:
      return {1, 4 * columns + 4, 4};
    case Layout::reversed:
      return {-rows * columns, -columns, 1};
    case Layout::shared:
      return {0, 1, rows + 1};
    case Layout::repeated_row:
      return {columns, 0, -1};
  }
  return {};
}

/// Random elements, and their values. A std::uint16_t holds a bf16.
template <class T>
T random_element(std::mt19937& random) {
  if constexpr (std::is_same_v<T, std::uint16_t>) {
    return std::bit_cast<std::uint32_t>(random_element<float>(random)) >> 16U;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(random());
  } else {
    return std::uniform_real_distribution<T>(-1, 1)(random);
  }
}

double value_of(auto element) {
  return element;
}
double value_of(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16U);
}

/// A batch of random matrices at an odd address, with NaN between and around the elements.
template <class T>
class Matrices {
 public:
  Matrices(Triple sizes, Layout layout, std::mt19937& random)
      : strides_(strides_of(layout, sizes[1], sizes[2])) {
    int64_t extent = 1 + 2 * origin_;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t reach = std::max<int64_t>(sizes[axis] - 1, 0) * strides_[axis];
      extent += std::abs(reach);
      origin_ += std::max<int64_t>(-reach, 0);
    }
    bytes_.assign(extent * sizeof(T) + 1, std::byte{0xff});
    for (int64_t index = 0; index < sizes[0] * sizes[1] * sizes[2]; ++index) {
      const T value = random_element<T>(random);
      const int64_t line = index / sizes[2];
      std::memcpy(&bytes_[place(line / sizes[1], line % sizes[1], index % sizes[2])], &value,
                  sizeof(T));
    }
  }

  [[nodiscard]] double at(int64_t matrix, int64_t row, int64_t column) const {
    T value;
    std::memcpy(&value, &bytes_[place(matrix, row, column)], sizeof(T));
    return value_of(value);
  }

  [[nodiscard]] runtime::Operand operand() const { return {&bytes_[place(0, 0, 0)], strides_}; }

 private:
  [[nodiscard]] std::size_t place(int64_t matrix, int64_t row, int64_t column) const {
    const int64_t offset = matrix * strides_[0] + row * strides_[1] + column * strides_[2];
    return 1 + (origin_ + offset) * sizeof(T);
  }

  Triple strides_;
  int64_t origin_ = 16;
  std::vector<std::byte> bytes_;
};

struct Case {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Layout left = Layout::by_rows;
  Layout right = Layout::by_rows;
};

template <class T, class Left = T, class Right = T>
void check_matmul(const runtime::MatmulKernels& kernels, Case c, std::mt19937& random) {
  INFO(fmt::format("{} of {} x {} x {}, layouts {} and {}", c.batch, c.rows, c.depth, c.columns,
                   static_cast<int>(c.left), static_cast<int>(c.right)));
  const Matrices<Left> left({c.batch, c.rows, c.depth}, c.left, random);
  const Matrices<Right> right({c.batch, c.depth, c.columns}, c.right, random);
  const int64_t count = c.batch * c.rows * c.columns;
  constexpr int64_t margin = 64;
  constexpr T untouched = 12345;
  const auto matmul_on = [&](int threads) {
    std::vector<T> result(count + margin, untouched);
    const runtime::MatmulCall call{&kernels,        std::span(&c.batch, 1),
                                   c.rows,          c.columns,
                                   c.depth,         left.operand(),
                                   right.operand(), reinterpret_cast<std::byte*>(result.data())};
    runtime::multiply({&call, 1}, threads);
    return result;
  };

  const std::vector<T> result = matmul_on(1);
  int64_t wrong = 0;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t line = index / c.columns;
    double sum = 0;
    double magnitude = 0;
    for (int64_t k = 0; k < c.depth; ++k) {
      const double term =
          left.at(line / c.rows, line % c.rows, k) * right.at(line / c.rows, k, index % c.columns);
      sum += term;
      magnitude += std::abs(term);
    }
    const double bound = 2 * std::sqrt(c.depth) * std::numeric_limits<T>::epsilon() * magnitude;
    wrong += std::abs(result[index] - sum) <= bound ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(std::count(result.begin() + count, result.end(), untouched) == margin);
  CHECK(matmul_on(3) == result);
}

template <class T, class Left = T, class Right = T>
void check_random_matmuls(const runtime::MatmulKernels& kernels, int count) {
  std::mt19937 random(count);
  const auto size = [&] {
    constexpr std::array limits = {3, 8, 30, 90};
    return static_cast<int64_t>(random() % limits[random() % limits.size()]) + 1;
  };
  const auto layout = [&] {
    return static_cast<Layout>(random() % (random() % 2 == 0 ? 2 : layout_count));
  };
  for (int round = 0; round < count; ++round) {
    check_matmul<T, Left, Right>(
        kernels, {1 + round % 3, size(), size(), size(), layout(), layout()}, random);
  }
}

const runtime::MatmulKernels& matmul_kernels(DType left, DType right) {
  return host_microkernels().matmul(left, right);
}

TEST_CASE("matmuls of random sizes and layouts match a plain loop") {
  check_random_matmuls<float>(matmul_kernels(DType::f32, DType::f32), 400);
  check_random_matmuls<double>(matmul_kernels(DType::f64, DType::f64), 100);
}

TEST_CASE("matmuls are right with the tiles of other processors") {
  for (const char* text :
       {"x86_64,vector_bits=128", "aarch64,vector_bits=128", "x86_64,vector_bits=512"}) {
    const runtime::MicrokernelTables tables = jit_microkernels(ir::parse_target(text));
    check_random_matmuls<float>(tables.matmul(DType::f32, DType::f32), 30);
    check_random_matmuls<double>(tables.matmul(DType::f64, DType::f64), 20);
  }
}

TEST_CASE("matmuls that span several blocks match a plain loop") {
  std::mt19937 random(1);
  for (const Layout left : {Layout::by_rows, Layout::by_columns}) {
    for (const Layout right : {Layout::by_rows, Layout::by_columns}) {
      for (const Triple sizes : {Triple{31, 70, 530}, Triple{1, 300, 700}, Triple{300, 1, 700},
                                 Triple{7, 9, 4500}, Triple{500, 3, 100}}) {
        check_matmul<float>(matmul_kernels(DType::f32, DType::f32),
                            {1, sizes[0], sizes[1], sizes[2], left, right}, random);
      }
    }
  }
}

TEST_CASE("dot products of bf16 and of bytes match a plain loop, with or without instructions") {
  using enum DType;
  for (const char* text : {"host", "host,vector_bits=256", "x86_64,avx2,vector_bits=256",
                           "x86_64,avx512,vector_bits=512", "aarch64,vector_bits=128"}) {
    INFO(text);
    const ir::Target target = ir::parse_target(text, host_target());
    const int count = target == host_target() ? 300 : 25;
    const runtime::MicrokernelTables tables = jit_microkernels(target);
    const runtime::MatmulKernels& halves = tables.matmul(bf16, bf16);
    const runtime::MatmulKernels& bytes = tables.matmul(u8, i8);
    check_random_matmuls<float, std::uint16_t, std::uint16_t>(halves, count);
    check_random_matmuls<std::int32_t, std::uint8_t, std::int8_t>(bytes, count);
  }
}

TEST_CASE("dot products that span several blocks match a plain loop") {
  std::mt19937 random(1);
  for (const Layout left : {Layout::by_rows, Layout::by_columns}) {
    for (const Layout right : {Layout::by_rows, Layout::by_columns}) {
      for (const Triple sizes : {Triple{55, 20, 2131}, Triple{1, 300, 701}, Triple{5, 9, 17000}}) {
        const Case c{1, sizes[0], sizes[1], sizes[2], left, right};
        check_matmul<float, std::uint16_t, std::uint16_t>(matmul_kernels(DType::bf16, DType::bf16),
                                                          c, random);
        check_matmul<std::int32_t, std::uint8_t, std::int8_t>(matmul_kernels(DType::u8, DType::i8),
                                                              c, random);
      }
    }
  }
}

TEST_CASE("empty matmuls write nothing, and depth 0 gives zeros") {
  std::mt19937 random(1);
  for (const Case c : {Case{0, 2, 3, 4}, Case{2, 0, 3, 4}, Case{2, 3, 0, 4}, Case{2, 3, 4, 0}}) {
    check_matmul<float>(matmul_kernels(DType::f32, DType::f32), c, random);
  }
}

TEST_CASE("a matmul millions deep keeps its accuracy") {
  constexpr int64_t depth = 4'000'000;
  const std::vector<float> ones(32, 1);
  const std::vector<float> tenths(32, 0.1F);
  const std::array<int64_t, 2> left_strides = {1, 0};
  const std::array<int64_t, 2> right_strides = {0, 1};
  std::vector<float> result(32);
  const runtime::MatmulCall call{.kernels = &matmul_kernels(DType::f32, DType::f32),
                                 .m = 1,
                                 .n = 32,
                                 .k = depth,
                                 .left = {std::as_bytes(std::span(ones)).data(), left_strides},
                                 .right = {std::as_bytes(std::span(tenths)).data(), right_strides},
                                 .result = reinterpret_cast<std::byte*>(result.data())};
  runtime::multiply({&call, 1}, 1);
  CHECK(result.back() == doctest::Approx(depth * 0.1).epsilon(std::sqrt(depth) * 0x1p-23));
}

}  // namespace
}  // namespace frit::codegen::cpu
