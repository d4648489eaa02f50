// The vendors' drivers, the allocator and the launch list, on mocks that run work as late as they
// may.

#include <frit/frit.h>

#include <thread>
#include <utility>

#include "driver/gpus.h"
#include "driver/mock/machine.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/vendor.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

using runtime::gpu::Context;
using Kind = Error::Kind;

MockMachine& machine_of(Device device) {
  return MockMachine::of(device.kind());
}

/// How often `action` calls the entry points whose names hold `part`.
int calls_of(Device device, const std::string& part, const auto& action) {
  const int before = machine_of(device).calls(part);
  action();
  return machine_of(device).calls(part) - before;
}

/// One for all the tests, since the emulator takes a while to compile it.
const auto& scaled() {
  static const auto function =
      compile([](const Tensor& x, const Scalar& by) { return x * by; }, {.dynamic = true});
  return function;
}

/// A kernel, a matmul, a kernel and a matmul.
Tensor chain(const Tensor& x, const Scalar& by) {
  return matmul(matmul(x * by, x) + 1, x);
}

TEST_SUITE("mock" * doctest::skip(has_real_gpu())) {
  TEST_CASE("a device past the driver's count is refused") {
    for (const Device gpu : mock_gpus()) {
      CHECK_EQ(device_count(gpu.kind()), 1);
      check_error(Kind::device, "the driver finds 1",
                  [&] { return ones({2}).to({gpu.kind(), 1}); });
      machine_of(gpu).plant_failure("Init", 100);
      check_error(Kind::device, "the driver finds 0",
                  [&] { return ones({2}).to({gpu.kind(), 1}); });
      machine_of(gpu).plant_failure("Init", 1);
      check_error(Kind::device, "Init failed: mock invalid value",
                  [&] { return ones({2}).to({gpu.kind(), 1}); });
    }
  }

  TEST_CASE("a failed call raises in its name, and leaves the device usable") {
    for (const Device gpu : mock_gpus()) {
      const auto work = [&] {
        empty_cache(gpu);
        const Tensor x = scaled()(counting({2, 2}).to(gpu), 2.0);
        return matmul(x, x).to("cpu");
      };
      // Only a new driver is sure to have no handle for BLAS yet.
      machine_of(gpu).plant_failure("blasCreate", 1);
      check_error(Kind::device, "blasCreate", [&] {
        return runtime::gpu::open_vendor_driver(gpu.kind())->multiply({}, nullptr);
      });
      const bool is_cuda = gpu.kind() == Device::Kind::cuda;
      for (const char* part : {"ModuleLoadData", "LaunchKernel", "MemcpyAsync", "EventCreate",
                               "EventRecord", "EventQuery", "StreamSynchronize", "SetStream",
                               "Sgemm", "Free", is_cuda ? "MemAlloc" : "hipMalloc"}) {
        machine_of(gpu).plant_failure(part, 1);
        check_error(Kind::device, part, work);
      }
      check_values(work(), {2, 2}, {8, 12, 24, 44});
    }
    CHECK_EQ(machine_of("hip").last_failure, 0);
    CHECK_EQ(machine_of("cuda").calls("PushCurrent"), machine_of("cuda").calls("PopCurrent"));
  }

  TEST_CASE("calls never wait, and each keeps its own scalar") {
    for (const Device gpu : mock_gpus()) {
      const Tensor x = ones({3}).to(gpu);
      std::vector<Tensor> results = {scaled()(x, 0.0)};
      const auto queue_many = [&] {
        while (results.size() < 150) {
          results.push_back(scaled()(x, static_cast<double>(results.size())));
        }
      };
      CHECK_EQ(calls_of(gpu, "Synchronize", queue_many), 0);
      for (std::size_t index = 0; index < results.size(); ++index) {
        CHECK_EQ(results[index].to_vector().back(), index);
      }
    }
  }

  TEST_CASE("empty work launches nothing") {
    const Device gpu = mock_gpus().front();
    const Tensor none = ones({0, 3}).to(gpu);
    CHECK_EQ(calls_of(gpu, "Launch", [&] { check_values(scaled()(none, 2.0), {0, 3}, {}); }), 0);
    const Tensor square = ones({3, 3}).to(gpu);
    CHECK_EQ(calls_of(gpu, "gemm", [&] { check_values(matmul(none, square), {0, 3}, {}); }), 0);
  }

  TEST_CASE("freed memory is reused, and goes back to the driver when that runs out") {
    const Device gpu = mock_gpus().front();
    runtime::gpu::Allocator& allocator = Context::of(gpu).allocator();
    empty_cache(gpu);
    const void* const first = allocator.allocate(100'000, nullptr).get();
    CHECK_EQ(allocator.allocate(99'000, nullptr).get(), first);

    const std::size_t outer = std::exchange(machine_of(gpu).free_bytes, 150'000);
    const auto held = allocator.allocate(200'000, nullptr);
    CHECK(held != nullptr);
    CHECK_EQ(allocator.cached_bytes(), 0);
    check_error(Kind::resource, "cuda:0 is out of memory", [&] { return ones({50'000}).to(gpu); });
    machine_of(gpu).free_bytes = outer / 2;
  }

  TEST_CASE("memory is not reused while another stream may still read it") {
    for (const Device gpu : mock_gpus()) {
      const runtime::gpu::Stream side = Context::of(gpu).driver().create_stream();
      Tensor x = full({5}, 3.0).to(gpu);
      const void* const address = x.data();
      synchronize(gpu);
      Tensor y;
      {
        const StreamScope scope(gpu, side);
        y = scaled()(x, 2.0);
        x = {};
        CHECK_NE(ones({5}).to(gpu).data(), address);
      }
      const Tensor successor = full({5}, 100.0).to(gpu);
      CHECK_EQ(successor.data(), address);
      CHECK_EQ(successor.to_vector().front(), 100);
      synchronize(gpu);
      check_values(y, {5}, {6, 6, 6, 6, 6});
    }
  }

  TEST_CASE("memory that was exported is not reused before the device is idle") {
    const Device gpu = mock_gpus().front();
    const void* const address = Tensor::from_dlpack(ones({5}).to(gpu).to_dlpack()).data();
    CHECK_NE(ones({5}).to(gpu).data(), address);
  }

  TEST_CASE("a call that keeps coming is replayed as a graph, and no other call is") {
    const Device gpu = mock_gpus().front();
    const auto function = compile(chain, {.dynamic = true});
    const Tensor x = counting({3, 3});
    const Tensor on_gpu = x.to(gpu);
    const auto loop = [&] {
      for (int step = 0; step < 10; ++step) {
        check_same(function(on_gpu, step * 1.0), chain(x, step));
      }
    };
    CHECK_LE(calls_of(gpu, "Instantiate", loop), 2);
    CHECK_EQ(calls_of(gpu, "GraphLaunch", loop), 10);
    CHECK_EQ(calls_of(gpu, "LaunchKernel", loop), 0);

    const Tensor corner = Tensor::wrap(on_gpu.data(), DType::f32, {2, 2}, {.device = gpu});
    check_same(function(corner, 1.0), chain(counting({2, 2}), 1));
    const Tensor other = counting({3, 3}, DType::f32, 5);
    check_same(function(other.to(gpu), 1.0), chain(other, 1));
    const Tensor held = function(on_gpu, 1.0);
    check_same(function(on_gpu, 2.0), chain(x, 2));
    check_same(held, chain(x, 1));

    SUBCASE("and ever new addresses are not recorded for ever") {
      std::vector<Tensor> inputs;
      const auto wander = [&] {
        while (inputs.size() < 40) {
          inputs.push_back(x.to(gpu));
          for (int repeat = 0; repeat < 3; ++repeat) {
            function(inputs.back(), 1.0);
          }
        }
      };
      CHECK_LT(calls_of(gpu, "Instantiate", wander), 10);
    }
  }

  TEST_CASE("a failed capture falls back to launches, and a dropped function frees what it held") {
    const Device gpu = mock_gpus().front();
    const Tensor x = counting({3, 3});
    const auto handles_when_idle = [&] {
      synchronize(gpu);
      check_same(x.to(gpu), x);
      return machine_of(gpu).live_handles;
    };
    const int before = handles_when_idle();
    for (const int failure : {0, 1}) {
      machine_of(gpu).plant_failure("Instantiate", failure);
      const auto function = compile(chain);
      const Tensor on_gpu = x.to(gpu);
      const auto loop = [&] {
        for (int step = 0; step < 6; ++step) {
          check_same(function(on_gpu, 2.0), chain(x, 2));
        }
        function(on_gpu, 2.0);
      };
      CHECK_EQ(calls_of(gpu, "GraphLaunch", loop) > 0, failure == 0);
    }
    CHECK_EQ(handles_when_idle(), before);
  }

  TEST_CASE("a failed check is raised by the next call, with no wait unless there is one") {
    const Device gpu = mock_gpus().front();
    const Tensor x = ones({3}).to(gpu);
    scaled()(x, 1.0);
    index_select(x, 0, tensor({7}).to(gpu));
    // As another library in the process would.
    machine_of(gpu).run_all();
    check_error(Kind::index, "index_select", [&] { return scaled()(x, 1.0); });
    CHECK_EQ(calls_of(gpu, "Synchronize", [&] { scaled()(x, 1.0); }), 0);
  }

  TEST_CASE("a stream that the user captures is refused, unless memory is borrowed") {
    const Device gpu = mock_gpus().front();
    runtime::gpu::Driver& driver = Context::of(gpu).driver();
    const Tensor x = ones({3}).to(gpu);
    scaled()(x, 1.0);
    const runtime::gpu::Stream stream = driver.create_stream();
    const StreamScope scope(gpu, stream);
    driver.begin_capture(stream);
    check_error(Kind::unsupported, "being captured", [&] { return scaled()(x, 1.0); });
    check_error(Kind::unsupported, "the same numbers", [&] { return rand_like(x); });
    driver.destroy_graph(driver.end_capture(stream));
  }

  TEST_CASE("threads share a function, each on a stream of its own") {
    const Device gpu = mock_gpus().front();
    const auto function = compile(chain);
    const Tensor x = counting({3, 3});
    const Tensor on_gpu = x.to(gpu);
    synchronize(gpu);
    std::vector<int> wrong(3);
    std::vector<std::jthread> threads;
    threads.reserve(wrong.size());
    for (int number = 0; number < std::ssize(wrong); ++number) {
      threads.emplace_back([&, number] {
        const StreamScope scope(gpu, Context::of(gpu).driver().create_stream());
        for (int step = 0; step < 20; ++step) {
          const double by = (number * 20) + step;
          wrong[number] += function(on_gpu, by).to_vector() != chain(x, by).to_vector() ? 1 : 0;
          if (step % 7 == 0) {
            synchronize(gpu);
          }
        }
      });
    }
    threads.clear();
    CHECK(wrong == std::vector<int>(3));
  }
}

}  // namespace
}  // namespace frit::testing
