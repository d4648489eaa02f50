#include "driver/gpus.h"

#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cstdlib>
#include <string>

#include "driver/mock/machine.h"
#include "runtime/gpu/vendor.h"
#include "support/emulated_gpu.h"

namespace frit::testing {
namespace {

Device open_mock(Device::Kind kind) {
  MockMachine::of(kind).device = make_emulated_driver(kind);
  std::unique_ptr<runtime::gpu::Driver> driver = runtime::gpu::open_vendor_driver(kind);
  auto& properties = const_cast<runtime::gpu::Properties&>(driver->properties());
  const bool is_cuda = kind == Device::Kind::cuda;
  CHECK_EQ(properties.name, "mock GPU");
  CHECK_EQ(properties.architecture, std::string(is_cuda ? "sm_90" : "gfx90a"));
  CHECK_EQ(properties.warp_lanes, is_cuda ? 32 : 64);
  CHECK_EQ(properties.driver_version, is_cuda ? 13000 : 70125424);
  // So that the modules are source, which the emulator can run.
  properties.compiler = MockMachine::of(kind).device->properties().compiler;
  runtime::gpu::install_driver(kind, std::move(driver));
  return kind;
}

}  // namespace

bool has_real_gpu() {
  return std::getenv("FRIT_TEST_GPU") != nullptr;
}

const std::vector<Device>& mock_gpus() {
  static const std::vector<Device> devices = [] {
    for (const char* name :
         {"cuda.so.1", "cublas.so.13", "cudnn.so.9", "cufft.so.12", "cusolver.so.12",
          "amdhip64.so.7", "hipblas.so.3", "MIOpen.so.1", "hipfft.so.0", "hipsolver.so.1"}) {
      const std::string path = FRIT_MOCK_VENDORS "/lib" + std::string(name);
      REQUIRE(dlopen(path.c_str(), RTLD_NOW) != nullptr);
    }
    return std::vector{open_mock(Device::Kind::cuda), open_mock(Device::Kind::hip)};
  }();
  return devices;
}

Device test_gpu() {
  const char* const real = std::getenv("FRIT_TEST_GPU");
  return real != nullptr ? Device(real) : mock_gpus().front();
}

}  // namespace frit::testing
