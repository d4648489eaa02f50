#pragma once

// The functions that frit calls in CUDA's driver and HIP's runtime. HIP copies CUDA so closely that
// one table serves both.

#include <cstddef>
#include <string>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/libraries/entry.h"

namespace frit::runtime::gpu {

/// Calls go to the legacy default stream where the stream is null, as PyTorch's do. A CUdeviceptr
/// is passed as a pointer, which is the same on every 64-bit ABI.
class DriverApi final : public VendorLibrary {
 public:
  using Context = struct ContextHandle*;
  /// A graph before it is made ready to launch.
  using Draft = struct DraftHandle*;

  // The vendors agree on these.
  static constexpr int out_of_memory = 2;
  static constexpr int no_device = 100;
  static constexpr int not_ready = 600;
  static constexpr unsigned stream_non_blocking = 1;
  static constexpr unsigned event_without_timing = 2;
  static constexpr unsigned pinned_portable_and_mapped = 1 | 2;
  static constexpr int capture_relaxed = 2;

  static constexpr int cuda_compute_major = 75;
  static constexpr int cuda_compute_minor = 76;
  static constexpr unsigned hip_pinned_coherent = 0x40000000;
  static constexpr int hip_copy_by_address = 4;
  /// The size of hipDeviceProp_tR0600, and where `gcnArchName` is in it.
  static constexpr std::size_t hip_properties_bytes = 1472;
  static constexpr std::size_t hip_architecture_offset = 1160;

  explicit DriverApi(Device::Kind kind)
      : VendorLibrary(kind, kind == Device::Kind::cuda
                                ? SharedLibrary("the NVIDIA driver", {"libcuda.so.1"})
                                : SharedLibrary("the HIP runtime",
                                                {"libamdhip64.so.7", "libamdhip64.so.6"})) {}

  [[nodiscard]] std::string describe(int status) const override;
  /// HIP keeps each failure, where PyTorch would take it for one of its own.
  void forget_failure() const;

  int warp_size_attribute = is_cuda() ? 10 : 87;
  int multiprocessors_attribute = is_cuda() ? 16 : 63;

  Entry<int, const char**> error_name = need("cuGetErrorName", "hipDrvGetErrorName");
  Entry<int, const char**> error_text = need("cuGetErrorString", "hipDrvGetErrorString");
  Entry<> hip_last_error = need(nullptr, "hipGetLastError");

  Entry<unsigned> init = need("cuInit", "hipInit");
  Entry<int*> driver_version = find("cuDriverGetVersion", "hipRuntimeGetVersion");
  Entry<int*> device_count = need("cuDeviceGetCount", "hipGetDeviceCount");
  Entry<int*, int> device = need("cuDeviceGet", "hipDeviceGet");
  Entry<char*, int, int> device_name = need("cuDeviceGetName", "hipDeviceGetName");
  Entry<int*, int, int> attribute = need("cuDeviceGetAttribute", "hipDeviceGetAttribute");
  Entry<std::size_t*, int> total_memory = need("cuDeviceTotalMem_v2", "hipDeviceTotalMem");
  Entry<void*, int> hip_properties = need(nullptr, "hipGetDevicePropertiesR0600");

  Entry<Context*, int> retain_primary_context = need("cuDevicePrimaryCtxRetain", nullptr);
  Entry<Context*> current_context = need("cuCtxGetCurrent", nullptr);
  Entry<Context> push_context = need("cuCtxPushCurrent_v2", nullptr);
  Entry<Context*> pop_context = need("cuCtxPopCurrent_v2", nullptr);
  Entry<int*> hip_current_device = need(nullptr, "hipGetDevice");
  Entry<int> hip_set_device = need(nullptr, "hipSetDevice");
  Entry<> synchronize = need("cuCtxSynchronize", "hipDeviceSynchronize");

  Entry<void**, std::size_t> allocate = need("cuMemAlloc_v2", "hipMalloc");
  Entry<void*> release = need("cuMemFree_v2", "hipFree");
  Entry<void**, std::size_t, unsigned> allocate_pinned = need("cuMemHostAlloc", "hipHostMalloc");
  Entry<void*> release_pinned = need("cuMemFreeHost", "hipHostFree");
  Entry<void*, const void*, std::size_t, Stream> cuda_copy = need("cuMemcpyAsync", nullptr);
  Entry<void*, const void*, std::size_t, int, Stream> hip_copy = need(nullptr, "hipMemcpyAsync");
  Entry<void*, unsigned char, std::size_t, Stream> fill =
      need("cuMemsetD8Async", "hipMemsetD8Async");

  Entry<Module*, const void*> load = need("cuModuleLoadData", "hipModuleLoadData");
  Entry<Module> unload = need("cuModuleUnload", "hipModuleUnload");
  Entry<Kernel*, Module, const char*> find_kernel =
      need("cuModuleGetFunction", "hipModuleGetFunction");
  Entry<Kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
        void**, void**>
      launch = need("cuLaunchKernel", "hipModuleLaunchKernel");

  Entry<Stream*, unsigned> create_stream = need("cuStreamCreate", "hipStreamCreateWithFlags");
  Entry<Stream> destroy_stream = need("cuStreamDestroy_v2", "hipStreamDestroy");
  Entry<Stream> synchronize_stream = need("cuStreamSynchronize", "hipStreamSynchronize");
  Entry<Stream, Event, unsigned> wait = need("cuStreamWaitEvent", "hipStreamWaitEvent");
  Entry<Event*, unsigned> create_event = need("cuEventCreate", "hipEventCreateWithFlags");
  Entry<Event, Stream> record_event = need("cuEventRecord", "hipEventRecord");
  Entry<Event> query_event = need("cuEventQuery", "hipEventQuery");
  Entry<Event> synchronize_event = need("cuEventSynchronize", "hipEventSynchronize");
  Entry<Event> destroy_event = need("cuEventDestroy_v2", "hipEventDestroy");

  Entry<Stream, int> begin_capture = need("cuStreamBeginCapture_v2", "hipStreamBeginCapture");
  Entry<Stream, Draft*> end_capture = need("cuStreamEndCapture", "hipStreamEndCapture");
  Entry<Stream, int*> capture_status = need("cuStreamIsCapturing", "hipStreamIsCapturing");
  Entry<Graph*, Draft, unsigned long long> instantiate =
      need("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags");
  Entry<Draft> destroy_draft = need("cuGraphDestroy", "hipGraphDestroy");
  Entry<Graph, Stream> launch_graph = need("cuGraphLaunch", "hipGraphLaunch");
  Entry<Graph> destroy_graph = need("cuGraphExecDestroy", "hipGraphExecDestroy");
};

}  // namespace frit::runtime::gpu
