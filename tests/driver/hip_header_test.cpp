#if __has_include(<hip/hip_runtime_api.h>)

#define __HIP_PLATFORM_AMD__
// Leaves out the overloads, whose types could not be taken.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>

#include <cstddef>

#include "driver/prototypes.h"

namespace frit::runtime::gpu {
namespace {

static_assert(DriverApi::out_of_memory == hipErrorOutOfMemory);
static_assert(DriverApi::no_device == hipErrorNoDevice);
static_assert(DriverApi::not_ready == hipErrorNotReady);
static_assert(DriverApi::stream_non_blocking == hipStreamNonBlocking);
static_assert(DriverApi::event_without_timing == hipEventDisableTiming);
static_assert(DriverApi::pinned_portable_and_mapped ==
              (hipHostMallocPortable | hipHostMallocMapped));
static_assert(DriverApi::hip_pinned_coherent == hipHostMallocCoherent);
static_assert(DriverApi::capture_relaxed == hipStreamCaptureModeRelaxed);
static_assert(DriverApi::hip_copy_by_address == hipMemcpyDefault);
static_assert(DriverApi::hip_properties_bytes == sizeof(hipDeviceProp_t));
static_assert(DriverApi::hip_architecture_offset == offsetof(hipDeviceProp_t, gcnArchName));

TEST_CASE("the declarations of HIP's functions match its header" *
          doctest::skip(testing::has_real_gpu())) {
  testing::mock_gpus();
  const DriverApi api(Device::Kind::hip);
  CHECK(api.warp_size_attribute == hipDeviceAttributeWarpSize);
  CHECK(api.multiprocessors_attribute == hipDeviceAttributeMultiprocessorCount);
  CHECK_ENTRY(api.error_name, hipDrvGetErrorName);
  CHECK_ENTRY(api.error_text, hipDrvGetErrorString);
  CHECK_ENTRY(api.hip_last_error, hipGetLastError);
  CHECK_ENTRY(api.init, hipInit);
  CHECK_ENTRY(api.driver_version, hipRuntimeGetVersion);
  CHECK_ENTRY(api.device_count, hipGetDeviceCount);
  CHECK_ENTRY(api.device, hipDeviceGet);
  CHECK_ENTRY(api.device_name, hipDeviceGetName);
  CHECK_ENTRY(api.total_memory, hipDeviceTotalMem);
  CHECK_ENTRY(api.attribute, hipDeviceGetAttribute);
  CHECK_ENTRY(api.hip_properties, hipGetDeviceProperties);
  CHECK_ENTRY(api.hip_current_device, hipGetDevice);
  CHECK_ENTRY(api.hip_set_device, hipSetDevice);
  CHECK_ENTRY(api.synchronize, hipDeviceSynchronize);
  CHECK_ENTRY(api.allocate, hipMalloc);
  CHECK_ENTRY(api.release, hipFree);
  CHECK_ENTRY(api.allocate_pinned, hipHostMalloc);
  CHECK_ENTRY(api.release_pinned, hipHostFree);
  CHECK_ENTRY(api.hip_copy, hipMemcpyAsync);
  CHECK_ENTRY(api.fill, hipMemsetD8Async);
  CHECK_ENTRY(api.load, hipModuleLoadData);
  CHECK_ENTRY(api.unload, hipModuleUnload);
  CHECK_ENTRY(api.find_kernel, hipModuleGetFunction);
  CHECK_ENTRY(api.launch, hipModuleLaunchKernel);
  CHECK_ENTRY(api.create_stream, hipStreamCreateWithFlags);
  CHECK_ENTRY(api.destroy_stream, hipStreamDestroy);
  CHECK_ENTRY(api.synchronize_stream, hipStreamSynchronize);
  CHECK_ENTRY(api.wait, hipStreamWaitEvent);
  CHECK_ENTRY(api.create_event, hipEventCreateWithFlags);
  CHECK_ENTRY(api.record_event, hipEventRecord);
  CHECK_ENTRY(api.query_event, hipEventQuery);
  CHECK_ENTRY(api.synchronize_event, hipEventSynchronize);
  CHECK_ENTRY(api.destroy_event, hipEventDestroy);
  CHECK_ENTRY(api.begin_capture, hipStreamBeginCapture);
  CHECK_ENTRY(api.end_capture, hipStreamEndCapture);
  CHECK_ENTRY(api.capture_status, hipStreamIsCapturing);
  CHECK_ENTRY(api.instantiate, hipGraphInstantiateWithFlags);
  CHECK_ENTRY(api.destroy_draft, hipGraphDestroy);
  CHECK_ENTRY(api.launch_graph, hipGraphLaunch);
  CHECK_ENTRY(api.destroy_graph, hipGraphExecDestroy);
}

}  // namespace
}  // namespace frit::runtime::gpu

#endif
