// The CPU's schedules for awkward layouts, at sizes that leave tails.

#include <frit/frit.h>

#include <cstring>
#include <limits>
#include <numeric>

#include "support/tensors.h"

namespace frit {
namespace {

using testing::check_compiled;
using testing::check_report;
using Tensors = std::vector<Tensor>;

constexpr double infinity = std::numeric_limits<double>::infinity();

Tensor noise(const Sizes& sizes, DType dtype = DType::f32) {
  return to(rand(sizes) * 100, dtype);
}

/// Checks the function with static sizes, and returns its loops.
std::string checked_loops(const auto& function, const auto&... arguments) {
  const auto compiled = compile(function);
  check_report(compare(compiled, arguments...));
  return compiled.dump("loops");
}

bool mentions(const std::string& text, std::string_view word) {
  return text.find(word) != std::string::npos;
}

TEST_CASE("transposes of every width go through tiles") {
  const auto turn = [](const Tensor& x) { return contiguous(t(x)); };
  for (const DType dtype : {DType::boolean, DType::u8, DType::bf16, DType::f32, DType::f64}) {
    CAPTURE(dtype);
    CHECK(mentions(checked_loops(turn, noise({131, 70}, dtype)), "scratch"));
  }
  const auto compiled = compile(turn, {.dynamic = true});
  for (const Sizes& sizes :
       {Sizes{131, 70}, Sizes{3, 200}, Sizes{200, 2}, Sizes{8, 4}, Sizes{0, 9}}) {
    check_report(compare(compiled, noise(sizes)));
  }
}

TEST_CASE("transposes beside pads, reductions and writes are right") {
  check_compiled(
      [](const Tensor& x) { return contiguous(permute(pad(x, {1, 2, 1, 0}), {0, 2, 3, 1})); },
      noise({2, 19, 5, 37}));
  check_compiled(
      [](const Tensor& x) { return contiguous(transpose(x - amax(x, {1, 2}, true), 1, 2)); },
      noise({5, 133, 67}));
  check_compiled([](const Tensor& x, const Tensor& y) { add_(x, t(y)); }, noise({67, 133}),
                 noise({133, 67}));
}

TEST_CASE("short rows run side by side") {
  for (const std::int64_t length : {5, 10, 13}) {
    const auto both = [](const Tensor& x) { return Tensors{softmax(x, 1), cumprod(x, 1)}; };
    CHECK(mentions(checked_loops(both, randn({75, length})), "scratch"));
  }
  check_compiled([](const Tensor& x) { return div_(x, sum(x, 1, true)); }, noise({75, 11}));
  check_compiled(
      [](const Tensor& x) {
        const Tensor weights = exp(x);
        return Tensors{weights, weights / sum(weights, 1, true)};
      },
      randn({75, 6}));
}

TEST_CASE("rows that read the same tile transpose it once") {
  const auto distances = [](const Tensor& a, const Tensor& b) {
    return sum(abs(unsqueeze(a, 1) - b), -1);
  };
  const std::string loops = checked_loops(distances, randn({70, 24}), randn({131, 24}));
  CHECK_LT(loops.find("scratch["), loops.find(", 32):"));
  CHECK(mentions(loops, ", 32):"));

  const auto padded = [&](const Tensor& a, const Tensor& b) {
    const Tensor weights = softmax(unsqueeze(a, 1) * b, -1);
    return Tensors{pad(distances(a, b), {1, 2, 40, 3}), weights, argmin(weights, -1)};
  };
  const auto compiled = compile(padded, {.dynamic_axes = {{0, {0}}, {1, {0}}}});
  for (const auto& [rows, columns] : {std::pair{70, 131}, {33, 3}, {1, 64}, {0, 9}, {9, 0}}) {
    check_report(compare(compiled, randn({rows, 12}), randn({columns, 12})));
  }
}

TEST_CASE("bf16 arithmetic keeps every NaN, and rounds every other value as eager does") {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Tensor all = empty({std::ssize(patterns)}, DType::bf16);
  std::memcpy(all.data(), patterns.data(), 2 * patterns.size());
  const auto arithmetic = [](const Tensor& x, const Tensor& y) {
    return Tensors{x + y, x - y, x * y, x / y, sqrt(x), maximum(x, y), x * 1.37};
  };
  check_report(compare(Tolerance{0, 0}, compile(arithmetic), all, roll(all, {12345}, {0})));
}

TEST_CASE("a few bytes are reversed in part of a vector") {
  const auto doubled = [](const Tensor& x) { return flip(x, 0) * 2 + x; };
  for (const std::int64_t length : {2, 4, 8, 68}) {
    checked_loops(doubled, noise({length}, DType::u8));
  }
}

TEST_CASE("a short innermost axis is written out") {
  for (const auto& [count, dtype] :
       {std::pair{2, DType::f64}, {3, DType::u8}, {3, DType::f32}, {4, DType::f16}}) {
    CAPTURE(count);
    const auto mix = [](const Tensor& x, const Tensor& scale) {
      Tensors parts = unbind(x * scale, 1);
      parts.push_back(parts.front() + parts.back());
      return stack(Tensors(parts.begin() + 1, parts.end()), 1);
    };
    CHECK_FALSE(
        mentions(checked_loops(mix, noise({77, count}, dtype), noise({count}, dtype)), " if "));
  }
}

TEST_CASE("reductions and scans beside a short axis keep their totals apart") {
  const Tensor points = randn({203, 3});
  checked_loops([](const Tensor& x) { return Tensors{sum(x, 0), argmax(x, 0), cumsum(x, 0)}; },
                points);
  checked_loops([](const Tensor& x) { return softmax(x, 0); }, points);
  checked_loops([](const Tensor& x) { return softmax(tanh(x), 1); }, points);
  checked_loops(
      [](const Tensor& x) {
        const Tensor apart = unsqueeze(x, 0) - unsqueeze(x, 1);
        return sum(apart * rsqrt(sum(apart * apart, -1, true) + 1), 1);
      },
      points);
}

TEST_CASE("strided loads stop at the tensor's last element") {
  for (const std::int64_t step : {2, 3, 4}) {
    check_compiled(
        [step](const Tensor& x) {
          return slice(x, 1, 0, -1, step) * slice(x, 1, 1, std::nullopt, step);
        },
        noise({3, (39 * step) + 2}));
  }
}

TEST_CASE("a symbolic short axis of a large tensor gets a branch, and needs no other compile") {
  const auto compiled =
      compile([](const Tensor& x) { return x / sum(x, 1, true); }, {.dynamic = true});
  for (const Sizes& sizes :
       {Sizes{12000, 3}, Sizes{50, 3}, Sizes{12000, 4}, Sizes{7, 100}, Sizes{0, 3}, Sizes{9, 0}}) {
    check_report(compare(compiled, noise(sizes)));
    CHECK_EQ(compiled.stats().compiles, 1);
  }
  CHECK(mentions(compiled.dump("loops"), "if s1 == 3:"));
  CHECK_EQ(compiled.stats().kernels, 1);
}

TEST_CASE("both branches for a short axis write inputs, call libraries, raise and are profiled") {
  const auto compiled = compile(
      [](const Tensor& x, const Tensor& mix, const Tensor& picks) {
        const Tensor centred = x - mean(x, 0);
        add_(select(x, 1, 0), 1);
        return Tensors{relu(matmul(centred, mix)), index_select(centred, 1, picks)};
      },
      {.dynamic = true});
  const Tensor picks = tensor(std::vector<std::int64_t>{1, 0});
  for (const std::int64_t width : {3, 5, 3, 70}) {
    CAPTURE(width);
    const Tensor x = noise({12000, width});
    const Tensor mix = randn({width, 20});
    check_report(compare(compiled, x, mix, picks));
    testing::check_error(Error::Kind::index, "index", [&] { compiled(x, mix, picks + width); });
    const Profile times = profile(compiled, x, mix, picks);
    CHECK(std::ranges::all_of(times.steps, [](const auto& step) { return step.seconds > 0; }));
  }
  CHECK(mentions(compiled.dump("loops"), "else:"));
  CHECK_EQ(compiled.stats().compiles, 1);
}

TEST_CASE("the interior of a clamped or reflected axis loads by strides") {
  for (const std::string mode : {"replicate", "reflect", "circular"}) {
    CAPTURE(mode);
    const auto blur = [mode](const Tensor& x) {
      const Tensor p = pad(x, {2, 1, 1, 1}, mode);
      return slice(slice(p, 1, 2), 2, 3) + slice(slice(p, 1, 0, -2), 2, 0, -3);
    };
    const std::string loops = checked_loops(blur, noise({2, 30, 75}));
    CHECK_MESSAGE(mentions(loops, mode == "circular" ? " < 72 in " : " < 71 in "), loops);
    const auto compiled = compile(blur, {.dynamic = true});
    for (const Sizes& sizes : {Sizes{2, 30, 75}, Sizes{1, 2, 3}, Sizes{0, 5, 9}}) {
      check_report(compare(compiled, noise(sizes)));
    }
  }
}

TEST_CASE("a window that slides over padding is right in every lane") {
  check_compiled(
      [](const Tensor& x, const Tensor& taps) {
        return sum(unfold(pad(x, {10, 4}), -1, 11, 1) * taps, -1);
      },
      randn({2, 333}), randn({11}));
}

TEST_CASE("running extremes in lanes keep NaN and the later zero") {
  const Tensor special = testing::make({1, 12}, {-1, -0.0, 0, -0.0, -2, 0, -0.0, 1, 1, NAN, 5, 0});
  for (const Tensor& x : {special, -special, randn({2, 77}), noise({2, 77}, DType::i16)}) {
    checked_loops(
        [](const Tensor& values) {
          const auto [highest, high_places] = cummax(values, 1);
          const auto [lowest, low_places] = cummin(values, 1);
          return Tensors{1 / highest, high_places, 1 / lowest, low_places};
        },
        x);
  }
}

TEST_CASE("one compile serves short rows side by side, and long ones in turn") {
  const auto compiled = compile([](const Tensor& x) { return softmax(x, 1); }, {.dynamic = true});
  for (const Sizes& sizes : {Sizes{2003, 21}, Sizes{37, 64}, Sizes{37, 65}, Sizes{3, 9001},
                             Sizes{70, 1}, Sizes{5, 3}, Sizes{9, 0}, Sizes{0, 9}}) {
    check_report(compare(compiled, randn(sizes)));
  }
  CHECK(mentions(compiled.dump("loops"), "kernel1"));
  CHECK_EQ(compiled.stats().compiles, 1);
  CHECK_EQ(compiled.stats().kernels, 1);
}

TEST_CASE("the last vector overlaps the one before, unless that would apply a write twice") {
  for (const DType dtype : {DType::u8, DType::f16, DType::f32}) {
    const auto fresh =
        compile([](const Tensor& x, const Tensor& y) { return x + y; }, {.dynamic = true});
    const auto in_place =
        compile([](const Tensor& x, const Tensor& y) { add_(x, y); }, {.dynamic = true});
    for (const std::int64_t length : {131, 65, 33, 32, 31, 9, 8, 7, 2}) {
      check_report(compare(fresh, noise({3, length}, dtype), noise({length}, dtype)));
      check_report(compare(in_place, noise({3, length}, dtype), noise({length}, dtype)));
    }
    CHECK(mentions(fresh.dump("loops"), "overlapping"));
    CHECK_FALSE(mentions(in_place.dump("loops"), "overlapping"));
  }
}

TEST_CASE("results that outgrow the caches are streamed, however their rows are aligned") {
  for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::f64}) {
    const auto compiled =
        compile([](const Tensor& x, const Tensor& y) { return x * y; }, {.dynamic = true});
    compiled.prepare(Tensor::meta({1 << 16, 1 << 16}, dtype), Tensor::meta({1 << 16}, dtype));
    CHECK(mentions(compiled.dump("loops"), "streamed"));
    for (const std::int64_t length : {4096, 2100, 257, 5}) {
      check_report(compare(compiled, noise({17, length}, dtype), noise({length}, dtype)));
    }
    CHECK_EQ(compiled.stats().compiles, 1);
  }
}

TEST_CASE("rows that were normalised apart share the kernel that compares them") {
  const auto compiled = compile(
      [](const Tensor& x, const Tensor& y) { return sum(softmax(x, 1) * log_softmax(y, 1)); });
  check_report(compare(compiled, randn({90, 70}), randn({90, 70})));
  CHECK_EQ(compiled.stats().kernels, 2);
}

TEST_CASE("variance in one pass survives outliers, offsets and infinities") {
  const auto moments = compile([](const Tensor& x) { return var_mean(x, 1); });
  const Tensor x = randn({5, 3001});
  add_(select(x, 0, 0), 1e7);
  fill_(select(select(x, 0, 1), 0, 0), 3e18);
  fill_(select(select(x, 0, 2), 0, 0), infinity);
  fill_(select(x, 0, 3), 0.1);
  for (const Tensor& row : split(x, 1)) {
    check_report(compare(moments, row));
  }
}

TEST_CASE("integers that are divided as floats come out whole") {
  for (const DType dtype : {DType::u8, DType::i16, DType::i32}) {
    const Tensor extremes = tensor(std::vector<std::int64_t>{
        INT32_MIN, INT32_MAX, INT32_MAX - 2, INT16_MIN + 1, INT16_MAX, -1, 1, 3, -7, 255, 46341});
    const Tensor divisors = to(extremes | 1, dtype);
    checked_loops(
        [](const Tensor& x, const Tensor& y) { return Tensors{floor_divide(x, y), fmod(x, y)}; },
        unsqueeze(to(extremes, dtype), 1), divisors);
  }
}

}  // namespace
}  // namespace frit
