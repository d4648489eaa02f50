// Convolutions in cuDNN, in MIOpen and in blocks.

#include "driver/gpus.h"
#include "driver/library_checks.h"
#include "driver/mock/machine.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using Layer = std::function<Tensor(const Tensor&, const Tensor&)>;

/// The result, and both gradients of half its sum of squares.
Body with_gradients(const Layer& layer) {
  return [layer](const Tensors& x) {
    const auto [result, pullback] = vjp(layer, x[0], x[1]);
    const auto [of_input, of_weight] = pullback(result);
    return Tensors{result, of_input, of_weight};
  };
}

const char* execution_on(Device gpu) {
  return gpu.kind() == Device::Kind::cuda ? "cudnnBackendExecute" : "Immediate";
}

Tensor grouped(const Tensor& x, const Tensor& weight) {
  return conv2d(x, weight, {},
                {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
}

TEST_CASE("a convolution and each of its gradients is one library call") {
  for (const Device gpu : library_gpus()) {
    const OnGpu function(gpu, with_gradients(grouped),
                         {.dynamic_axes = {{0, {0, 2}}}, .trace_once = true});
    for (const std::int64_t size : {7, 8}) {
      check_calls(gpu, execution_on(gpu), 3, [&] {
        function.check({noise({size - 5, 6, size, 5}), noise({4, 3, 3, 2})}, 1e-5);
      });
    }
    function.check_compiled_once();
    CHECK_EQ(function.steps("kernel"), 0);
  }
}

TEST_CASE("convolutions take one to three axes, and may be transposed") {
  const Body layers = [](const Tensors& x) {
    return Tensors{conv1d(x[0], x[1], {}, {.stride = 2, .padding = 1}),
                   conv_transpose1d(x[0], x[1], {}, {.stride = 3}, 2), conv3d(x[2], x[3])};
  };
  for (const Device gpu : library_gpus()) {
    const OnGpu function(gpu, layers);
    const DType dtype = gpu.kind() == Device::Kind::cuda ? DType::f64 : DType::f16;
    check_calls(gpu, execution_on(gpu), 3, [&] {
      function.check({noise({2, 3, 9}, dtype), noise({3, 3, 4}, dtype),
                      noise({1, 2, 3, 4, 5}, dtype), noise({3, 2, 2, 3, 1}, dtype)},
                     dtype == DType::f64 ? 1e-13 : 1e-3);
    });
  }
}

TEST_CASE("halves go to cuDNN with their channels last, and a bias is added before rounding") {
  const Device gpu = test_gpu();
  const OnGpu function(gpu, [](const Tensors& x) {
    return Tensors{conv2d(conv2d(x[0], x[1], {}, {.padding = 1}), x[1], x[2])};
  });
  function.check(
      {noise({2, 8, 5, 6}, DType::bf16), noise({8, 8, 3, 3}, DType::bf16), noise({8}, DType::bf16)},
      1.0 / 128);
  const std::string graph = function.dump("decomposed");
  CHECK(graph.find("bf16[2, 5, 6, 8] = prim.vendor_convolution") != std::string::npos);
  CHECK(graph.find("f32[2, 3, 4, 8] = prim.vendor_convolution") != std::string::npos);
}

TEST_CASE("convolutions that no library takes run in blocks" * doctest::skip(has_real_gpu())) {
  // MIOpen has no f64.
  const OnGpu function(mock_gpus().back(), with_gradients(grouped));
  function.check({noise({2, 6, 11, 7}, DType::f64), noise({4, 3, 3, 2}, DType::f64)}, 1e-13);
  CHECK_EQ(function.steps("for "), 3);
}

TEST_CASE("a convolution that cuDNN declines runs in blocks" * doctest::skip(has_real_gpu())) {
  constexpr int not_supported = 3000;
  const Device gpu = test_gpu();
  const OnGpu function(gpu, [](const Tensors& x) { return Tensors{grouped(x[0], x[1])}; });
  MockMachine::of(gpu.kind()).plant_failure("cudnnBackendExecute", not_supported);
  function.check({noise({2, 6, 12, 12}, DType::f16), noise({4, 3, 3, 2}, DType::f16)}, 1e-3);
  // Any other failure is an error.
  MockMachine::of(gpu.kind()).plant_failure("cudnnBackendExecute", 5000);
  check_error(Error::Kind::device, "cudnnBackendExecute failed", [&] {
    function.check({noise({2, 6, 12, 12}, DType::f16), noise({4, 3, 3, 2}, DType::f16)}, 1e-3);
    return 0;
  });
}

}  // namespace
}  // namespace frit::testing
