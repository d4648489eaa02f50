#include "matmuls.h"

#include <fmt/core.h>
#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "codegen/cpu/microkernels/microkernels.h"
#include "runtime/core/threads.h"

namespace frit::bench {
namespace {

using Clock = std::chrono::steady_clock;

/// Of the calls in so many seconds, the quickest first.
std::vector<double> times_of(const std::function<void()>& call, double patience) {
  std::vector<double> times;
  double total = 0;
  while (total < patience) {
    const auto start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    total += times.back();
  }
  std::ranges::sort(times);
  return times;
}

/// The dtypes of the input and the weight, and that in which the program multiplies them.
struct Precision {
  std::string_view name;
  DType left;
  DType right;
  DType computed;
};

constexpr std::array precisions{Precision{"f32", DType::f32, DType::f32, DType::f32},
                                Precision{"bf16", DType::bf16, DType::bf16, DType::bf16},
                                Precision{"int8", DType::u8, DType::i8, DType::i32}};

/// In operations a second: the best that every thread does with a full register tile on operands in
/// L1, where only the multiplying instructions take time.
double measure_peak(const Precision& precision, int threads) {
  constexpr int rows = runtime::Tiling::outer_rows;
  constexpr std::int64_t depth = 128;
  const runtime::MatmulKernels& kernels =
      codegen::cpu::host_microkernels().matmul(precision.left, precision.right);
  const runtime::Tiling& tiling = kernels.tiling;
  const auto tile = kernels[{.rows = rows, .width = tiling.panel_columns / tiling.lanes}];
  const std::vector<runtime::KRun> runs(500, {.length = depth});
  const Tensor operands = zeros({depth, tiling.panel_columns});
  const auto* memory = reinterpret_cast<const std::byte*>(operands.data<const float>());
  const auto spin = [&](std::int64_t /*begin*/, std::int64_t /*end*/, int /*worker*/) {
    std::vector<std::byte> sums(tiling.panel_bytes());
    runtime::MicrokernelArguments arguments{.left_k_step = sizeof(float),
                                            .right = memory,
                                            .right_step = tiling.panel_bytes(),
                                            .runs = runs.data(),
                                            .run_count = std::ssize(runs),
                                            .panels = 1,
                                            .upcoming = reinterpret_cast<std::uintptr_t>(memory)};
    arguments.left.fill(memory);
    arguments.result.fill(sums.data());
    tile(&arguments);
  };
  const auto spin_all = [&] { runtime::parallel_for(threads, 1'000'000, threads, spin); };
  const auto steps = static_cast<double>(depth * tiling.step_elements * std::ssize(runs) * threads);
  return 2 * steps * rows * tiling.panel_columns / times_of(spin_all, 1).front();
}

struct Layer {
  std::string name;
  double flops = 0;
  std::function<std::function<void()>(const Precision&, int threads)> prepare;
};

/// Takes turns among enough copies of the weight that, as in a network, it comes from memory.
Layer layer_of(std::string name, double flops, const Sizes& input_sizes, const Sizes& weight_sizes,
               bool freeze, const std::function<Tensor(const Tensor&, const Tensor&)>& apply) {
  const auto prepare = [=](const Precision& precision, int threads) {
    constexpr std::int64_t total_elements = 16 << 20;
    const std::int64_t each = Tensor::meta(weight_sizes).numel();
    const auto make_weight = compile([&] { return ones(weight_sizes).to(precision.right); });
    std::vector<Compiled<Tensor(Tensor)>> copies;
    while (std::ssize(copies) < std::min<std::int64_t>(total_elements / each, 24)) {
      const auto body = [apply, precision, weight = make_weight()](const Tensor& x) {
        return apply(x.to(precision.computed), weight.to(precision.computed));
      };
      copies.emplace_back(body, Options{.threads = threads, .freeze = freeze});
    }
    Tensor x = ones(input_sizes).to(precision.left);
    for (const auto& copy : copies) {
      copy(x);
    }
    return [copies, x, turn = std::size_t{0}]() mutable { copies[turn++ % copies.size()](x); };
  };
  return {std::move(name), flops, prepare};
}

Layer matmul(std::int64_t rows, std::int64_t depth, std::int64_t columns, bool freeze = true) {
  return layer_of(fmt::format("{} {}x{}x{}", freeze ? "linear" : "matmul", rows, depth, columns),
                  2.0 * static_cast<double>(rows * depth * columns), {rows, depth},
                  {depth, columns}, freeze,
                  [](const Tensor& x, const Tensor& w) { return relu(matmul(x, w)); });
}

/// Its FLOPs count the taps in the padding too, as is usual, though they are skipped.
Layer filter(std::int64_t size, std::int64_t channels, std::int64_t features, std::int64_t taps,
             std::int64_t stride = 1) {
  const std::int64_t outputs = size / stride;
  const ConvOptions options{.stride = stride, .padding = taps / 2};
  return layer_of(
      fmt::format("conv {0}x{0}/{1} {2}->{3} on {4}x{4}", taps, stride, channels, features, size),
      2.0 * static_cast<double>(outputs * outputs * taps * taps * channels * features),
      {1, size, size, channels}, {features, channels, taps, taps}, true,
      [options](const Tensor& x, const Tensor& w) {
        return relu(conv2d(permute(x, {0, 3, 1, 2}), w, {}, options));
      });
}

/// As for the gradient of a weight, both operands run across K.
Layer transposed_matmul(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  return layer_of(fmt::format("transposed {}x{}x{}", rows, depth, columns),
                  2.0 * static_cast<double>(rows * depth * columns), {depth, rows},
                  {depth, columns}, false,
                  [](const Tensor& x, const Tensor& w) { return matmul(transpose(x, 0, 1), w); });
}

std::vector<Layer> all_layers() {
  return {transposed_matmul(1024, 1024, 256),
          matmul(1024, 1024, 256, false),
          matmul(1024, 1024, 1024, false),
          matmul(256, 768, 3072, false),
          matmul(256, 768, 3072),
          matmul(256, 3072, 768),
          matmul(256, 384, 384),
          matmul(256, 384, 1536),
          matmul(128, 768, 2304),
          matmul(32, 576, 576),
          matmul(32, 576, 1536),
          matmul(8, 768, 3072),
          matmul(1, 768, 3072),
          filter(224, 3, 64, 7, 2),
          filter(56, 64, 64, 3),
          filter(56, 64, 128, 3, 2),
          filter(28, 128, 128, 3),
          filter(14, 256, 256, 3),
          filter(7, 512, 512, 3),
          filter(56, 24, 144, 1)};
}

}  // namespace

void time_matmuls(int threads) {
  constexpr double seconds_each = 0.2;
  threads = threads > 0 ? threads : static_cast<int>(std::thread::hardware_concurrency());
  for (const Precision& precision : precisions) {
    const double peak = measure_peak(precision, threads);
    fmt::print("{} peak: {:.0f} GOP/s on {} threads\n", precision.name, peak / 1e9, threads);
    for (const Layer& layer : all_layers()) {
      const std::vector<double> times = times_of(layer.prepare(precision, threads), seconds_each);
      const double seconds = times[times.size() / 2];
      fmt::print("{:30}{:9.3f} ms{:7.0f} GOP/s{:6.0f}%\n", layer.name, seconds * 1e3,
                 layer.flops / seconds / 1e9, 100 * layer.flops / seconds / peak);
    }
  }
}

}  // namespace frit::bench
