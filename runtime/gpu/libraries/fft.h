#pragma once

#include <array>

#include "runtime/gpu/libraries/entry.h"
#include "runtime/gpu/libraries/work.h"

namespace frit::runtime::gpu {

/// cuFFT, whose `Plan` is an int, or hipFFT, whose `Plan` is a pointer.
template <class Plan>
class FftApi final : public VendorLibrary {
 public:
  // The vendors agree on these. Each pair is for f32 and then f64.
  static constexpr int forward = -1;
  static constexpr int inverse = 1;
  static constexpr std::array complex_type{0x29, 0x69};
  static constexpr std::array from_real_type{0x2a, 0x6a};
  static constexpr std::array to_real_type{0x2c, 0x6c};

  explicit FftApi(const Platform& platform)
      : VendorLibrary(platform.kind,
                      platform.load("cuFFT", "libcufft.so", 12, "hipFFT", {"libhipfft.so.0"})) {}

  using Size = long long;
  Entry<Plan*> create = named("Create");
  Entry<Plan> destroy = named("Destroy");
  Entry<Plan, int> set_auto_allocation = named("SetAutoAllocation");
  Entry<Plan, int, Size*, Size*, Size, Size, Size*, Size, Size, int, Size, std::size_t*> make_plan =
      named("MakePlanMany64");
  Entry<Plan, Stream> set_stream = named("SetStream");
  Entry<Plan, void*> set_workspace = named("SetWorkArea");
  std::array<Entry<Plan, void*, void*, int>, 2> complex{named("ExecC2C"), named("ExecZ2Z")};
  std::array<Entry<Plan, void*, void*>, 2> from_real{named("ExecR2C"), named("ExecD2Z")};
  std::array<Entry<Plan, void*, void*>, 2> to_real{named("ExecC2R"), named("ExecZ2D")};

 private:
  Symbol named(const char* name) const {
    return need(fmt::format("{}fft{}", is_cuda() ? "cu" : "hip", name));
  }
};

}  // namespace frit::runtime::gpu
