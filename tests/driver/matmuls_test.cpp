// Matmuls of halves and bytes, and quantised and frozen weights.

#include "driver/gpus.h"
#include "driver/library_checks.h"
#include "driver/mock/machine.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

Tensor bytes(const Sizes& sizes) {
  return clamp(noise(sizes) * 60, -128, 127).to(DType::i8);
}

TEST_CASE("halves reach BLAS as they are, and it rounds their sums") {
  const Body products = [](const Tensors& x) {
    return Tensors{linear(x[0], x[1]), matmul(x[0], transpose(x[0], 1, 2))};
  };
  for (const Device gpu : library_gpus()) {
    for (const DType half : {DType::bf16, DType::f16}) {
      const OnGpu function(gpu, products);
      check_calls(gpu, "Gemm", 2, [&] {
        function.check({noise({3, 5, 24}, half), noise({7, 24}, half)}, 1.0 / 128);
      });
      CHECK_EQ(function.steps("kernel"), 0);
    }
  }
}

TEST_CASE("sums that the user wants in f32 are not rounded") {
  const OnGpu function(test_gpu(), [](const Tensors& x) {
    return Tensors{matmul(x[0].to(DType::f32), x[1].to(DType::f32))};
  });
  function.check({noise({5, 24}, DType::bf16), noise({24, 7}, DType::bf16)}, 1e-6);
  CHECK_EQ(function.steps("kernel"), 0);
  const OnGpu both(test_gpu(), [](const Tensors& x) {
    const Tensor sums = matmul(x[0].to(DType::f32), x[1].to(DType::f32));
    return Tensors{sums, sums.to(DType::bf16)};
  });
  both.check({noise({5, 24}, DType::bf16), noise({24, 7}, DType::bf16)}, 1e-6);
}

TEST_CASE("a matmul that BLAS declines is widened" * doctest::skip(has_real_gpu())) {
  constexpr int not_supported = 15;
  const Device gpu = test_gpu();
  const OnGpu function(gpu, [](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; });
  MockMachine::of(gpu.kind()).plant_failure("GemmEx", not_supported);
  check_calls(gpu, "Sgemm", 1, [&] {
    function.check({noise({5, 24}, DType::bf16), noise({24, 7}, DType::bf16)}, 1.0 / 128);
  });
}

TEST_CASE("bytes are multiplied as bytes, wherever they lie") {
  const Body layer = [](const Tensors& x) {
    return Tensors{quantized_linear(x[0], x[1], x[2], 3, {}, {.input_scale = 0.5})};
  };
  for (const Device gpu : library_gpus()) {
    const OnGpu function(gpu, layer);
    check_calls(gpu, "GemmEx", 1,
                [&] { function.check({bytes({6, 16}), bytes({8, 16}), noise({8})}, 1e-6); });
  }
  // cuBLAS cannot read rows that start within a word.
  const OnGpu shifted(
      test_gpu(), [&](const Tensors& x) { return layer({narrow(x[0], 1, 1, 16), x[1], x[2]}); });
  shifted.check({bytes({6, 17}), bytes({8, 16}), noise({8})}, 1e-6);
}

TEST_CASE("quantised weights are not widened for one row, nor to f32 for halves") {
  const Device gpu = test_gpu();
  const OnGpu nibbles(gpu, [](const Tensors& x) {
    return Tensors{quantized_linear(x[0], x[1], x[2], {}, {}, {.bits = 4})};
  });
  nibbles.check({noise({1, 64}), bytes({8, 32}), noise({8, 2})}, 1e-5);
  CHECK_EQ(nibbles.steps("matmul"), 0);
  CHECK_EQ(nibbles.steps("slot"), 0);

  const OnGpu by_channel(
      gpu, [](const Tensors& x) { return Tensors{quantized_linear(x[0], x[1], x[2], -5)}; });
  check_calls(gpu, "GemmEx", 1, [&] {
    by_channel.check({noise({9, 64}, DType::bf16), bytes({8, 64}), noise({8})}, 1.0 / 128);
  });
}

TEST_CASE("what comes from frozen weights is computed once, until frit writes them") {
  const Device gpu = test_gpu();
  const Tensor a = counting({4, 3}).to(gpu);
  const Tensor b = counting({3, 2}).to(gpu);
  const auto body = [&](const Tensor& x) { return matmul(x, matmul(a, b)); };
  const auto function = compile(body, {.freeze = true});
  const Tensor x = counting({5, 4}).to(gpu);
  const Tensor expected = matmul(x.to("cpu"), matmul(a.to("cpu"), b.to("cpu")));
  check_calls(gpu, "gemm", 2, [&] { check_same(function(x), expected); });
  check_calls(gpu, "gemm", 1, [&] { check_same(function(x), expected); });
  copy_(b, b.to("cpu") * 2);
  check_calls(gpu, "gemm", 2, [&] { check_same(function(x), expected * 2); });
  check_report(compare(function, x));
}

TEST_CASE("frozen weights on the CPU give each device a value of its own") {
  const Tensor a = counting({4, 3});
  const Tensor b = counting({3, 2});
  const auto body = [&](const Tensor& x) { return x + matmul(a, b).to(x.device()); };
  const auto function = compile(body, {.freeze = true});
  const Tensor x = counting({4, 2});
  for (const Device device : {library_gpus().front(), Device(), library_gpus().back()}) {
    check_same(function(x.to(device)), body(x));
  }
}

TEST_CASE("a loop multiplies halves without widening its weights") {
  const Device gpu = test_gpu();
  const OnGpu function(gpu, [](const Tensors& x) {
    const auto step = [&](const Tensor& /*index*/, const Tensor& state) {
      return matmul(state, x[1]);
    };
    return Tensors{fori_loop(0, 3, step, x[0])};
  });
  check_calls(gpu, "GemmEx", 3, [&] {
    function.check({noise({5, 192}, DType::bf16), noise({192, 192}, DType::bf16)}, 1.0 / 32);
  });
}

}  // namespace
}  // namespace frit::testing
