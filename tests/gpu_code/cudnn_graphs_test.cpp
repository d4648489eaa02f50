// Gives frit's graphs to the real cuDNN, which needs no GPU to find engines for a described one.

#include <doctest/doctest.h>

#include <cstdlib>

#include "ir/ops/primitives/vendors.h"
#include "runtime/gpu/libraries/cudnn_attention.h"

namespace frit::runtime::gpu::cudnn {
namespace {

// These are for describing a device, which frit itself never does.
constexpr int device_descriptor = 38;
constexpr int device_json = 2702;
constexpr int type_char = 24;
constexpr int plan_device = 407;

bool has_cudnn() {
  try {
    // The engines that compile kernels want a driver's library, but the toolkit's stub will do.
    const SharedLibrary driver("the CUDA driver", {"libcuda.so.1", "stubs/libcuda.so"});
    return Api().version() >= 91002;
  } catch (const Error&) {
    return false;
  }
}

Descriptor describe_gpu(const Api& api, int version) {
  const std::string text = fmt::format(
      R"({{"deviceVer": {}, "multiProcessorCount": 132, "warpSize": 32, "deviceName": "described",
      "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": {},
      "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32,
      "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64], "regsPerBlock": 65536,
      "totalGlobalMem": 85000000000, "smClockRateKHz": 1980000, "l2CacheSize": 52428800,
      "maxThreadsPerSM": 2048, "memClockRateKHz": 2619000, "pciDeviceId": 0, "isTccDriver": 0,
      "cudaDeviceId": 0, "driverVer": 13000, "maxGridSize": [2147483647, 65535, 65535],
      "supportCoopLaunch": 1, "memoryBusWidth": 5120}})",
      version, version == 800 ? 166912 : 232448);
  return Descriptor(api, device_descriptor)
      .set(device_json, type_char, std::ssize(text) + 1, text.c_str())
      .finalize();
}

/// With FRIT_GPU_SWEEP, cuDNN also compiles the kernels, which takes seconds each.
void check_has_engine(const Api& api, const Graph& graph, Demands demands) {
  for (const int version : {800, 900}) {
    CAPTURE(version);
    const Descriptor device = describe_gpu(api, version);
    const std::vector<Descriptor> found = graph.configurations(nullptr, demands, &device);
    CHECK_FALSE(found.empty());
    const auto is_planned = [&](const Descriptor& configuration) {
      Descriptor plan(api, BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(plan_device, device).set(ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      return api.finalize.status_of(plan.handle()) == 0;
    };
    if (std::getenv("FRIT_GPU_SWEEP") != nullptr) {
      CHECK(std::ranges::any_of(found, is_planned));
    }
  }
}

Work work_of(const ir::Call<Array>& call) {
  Work work{call};
  const auto type_of = [](const Array& x) {
    return ir::TensorType::contiguous(x.dtype, {x.sizes.begin(), x.sizes.end()});
  };
  for (const ir::TensorType& type : ir::infer(call.map(type_of)).types) {
    Array& result = work.results.emplace_back(type.dtype);
    std::ranges::transform(type.sizes, std::back_inserter(result.sizes), &ir::SymInt::constant);
  }
  return work;
}

TEST_CASE("cuDNN has engines for frit's attention" * doctest::skip(!has_cudnn())) {
  const Api api;
  for (const bool is_causal : {false, true}) {
    for (const bool is_backward : {false, true}) {
      INFO("causal: ", is_causal, ", backward: ", is_backward);
      const DType dtype = is_causal ? DType::bf16 : DType::f16;
      const Array query{dtype, {2, 1000, 32, 128}};
      const Array key{dtype, {2, 1000, is_causal ? 8 : 32, 128}};
      ir::prim::VendorAttention<Array> given{query, key, key, is_causal, 0.125};
      if (is_backward) {
        given.gradient = given.result = query;
        given.logsumexp = Array{DType::f32, {2, 32, 1000}};
      }
      Graph graph(api);
      add_attention(graph, work_of(ir::call_of(given)));
      check_has_engine(api, graph, {});
    }
  }
}

TEST_CASE("cuDNN has engines for frit's convolutions" * doctest::skip(!has_cudnn())) {
  const Api api;
  for (const auto& [dtype, result] : {std::pair(DType::f32, DType::f32),
                                      {DType::f64, DType::f64},
                                      {DType::bf16, DType::bf16},
                                      {DType::bf16, DType::f32}}) {
    const bool is_channels_last = dtype == DType::bf16;
    const auto tensor = [&, dtype = dtype](std::int64_t count, std::int64_t channels,
                                           std::int64_t side) {
      return Array{dtype, is_channels_last ? Extents{count, side, side, channels}
                                           : Extents{count, channels, side, side}};
    };
    for (std::size_t wanted = 0; wanted < 3; ++wanted) {
      INFO(name_of(dtype), " to ", name_of(result), ", tensor ", wanted);
      std::array<std::optional<Array>, 3> given{tensor(8, 64, 56), tensor(128, 64, 3),
                                                tensor(8, 128, 28)};
      const Extents sizes = std::exchange(given[wanted], std::nullopt).value().sizes;
      const ir::prim::VendorConvolution<Array> convolution{
          given[0], given[1], given[2],         {sizes.begin(), sizes.end()},
          result,   1,        {2, 2},           {1, 1},
          {1, 1},   {1, 1},   is_channels_last, false};
      Graph graph(api);
      graph.convolution(Convolution::of(work_of(ir::call_of(convolution))).value());
      check_has_engine(api, graph, {.allows_tensor_cores = dtype != DType::f32});
    }
  }
}

}  // namespace
}  // namespace frit::runtime::gpu::cudnn
