// Kernels with planted faults, which the emulated GPU must catch.

#include <fmt/core.h>

#include <array>

#include "codegen/gpu/compiler.h"
#include "codegen/gpu/device_library.h"
#include "support/emulated_gpu.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

struct Planted {
  /// With `data`, 256 floats, and `cells`, 128 in shared memory. There are two blocks of 128.
  std::string_view body;
  std::string_view complaint;
};

constexpr auto planted = std::to_array<Planted>({
    {"cells[t] = data[i]; __syncthreads(); data[i] = cells[127 - t];", ""},
    {"data[0] = 1;", ""},
    {"combine(Sum(), data, 1.0f);", ""},
    {"data[i] = shuffle(data[i], t % warp_lanes ^ 1);", ""},
    {"data[i + 1] = 0;", "4-byte write out of bounds"},
    {"const f32 before = data[i - 1];", "4-byte read out of bounds"},
    {"const Pack<f32, 4> pack = *(Pack<f32, 4>*)&data[4 * t];", "16-byte read out of bounds"},
    {"const Pack<f32, 4> pack = *(Pack<f32, 4>*)&data[1];", "16-byte read misaligned"},
    {"*(Pack<f32, 4>*)&data[2] = Pack<f32, 4>{};", "16-byte write misaligned"},
    {"combine(Sum(), data + 256, 1.0f);", "atomic out of bounds"},
    {"cells[t + 1] = 0;", "write out of bounds"},
    {"data[i] = cells[t];", "that the block has not written"},
    {"cells[t] = 0; __syncthreads(); data[i] = cells[127 - t]; cells[t] = 1;", "race"},
    {"cells[t] = 0; __syncthreads(); cells[t] = 1; data[i] = cells[t ^ 1];", "race"},
    {"data[t] = blockIdx.x;", "race"},
    {"data[i] = 0; __syncthreads(); const f32 other = data[255 - i];", "race"},
    {"data[0] = data[0] + 1;", "race"},
    {"if (t < 64) __syncthreads();", "diverge"},
    {"if (t < 64) __syncthreads(); else __syncthreads();", "diverge"},
    {"if (t % 2) shuffle(t, 0);", "diverge"},
    {"shuffle(t, warp_lanes);", "lane that does not exist"},
});

std::string planted_source(const std::string& architecture) {
  std::string source = "namespace frit {" +
                       codegen::gpu::device_library(codegen::gpu::architecture_named(architecture));
  for (std::size_t number = 0; number < planted.size(); ++number) {
    source += fmt::format(R"(
__shared__ f32 kernel{0}_shared[128];
extern "C" __global__ void kernel{0}(f32* data) {{
  f32* cells = kernel{0}_shared;
  const i32 t = threadIdx.x, i = blockIdx.x * 128 + t;
  {1}
}})",
                          number, planted[number].body);
  }
  return source + "}\n";
}

TEST_CASE("the emulated GPU catches planted faults, and passes sound kernels") {
  for (const Device::Kind kind : {Device::Kind::cuda, Device::Kind::hip}) {
    const auto driver = make_emulated_driver(kind);
    const auto module = driver->load(planted_source(driver->properties().architecture));
    std::byte* data = driver->allocate(256 * sizeof(float));
    std::array<void*, 1> arguments{static_cast<void*>(&data)};
    for (std::size_t number = 0; number < planted.size(); ++number) {
      INFO(name_of(kind), ": ", planted[number].body);
      const auto launch = [&] {
        driver->zero(data, 256 * sizeof(float), nullptr);
        driver->launch(driver->find_kernel(module, codegen::gpu::kernel_name(number)),
                       {.blocks = {2, 1, 1}, .threads = {128, 1, 1}}, arguments, nullptr);
      };
      if (planted[number].complaint.empty()) {
        CHECK_NOTHROW(launch());
      } else {
        check_error(Error::Kind::device, planted[number].complaint, launch);
      }
    }
  }
}

}  // namespace
}  // namespace frit::testing
