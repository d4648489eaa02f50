#if __has_include(<cuda.h>)

#include <cuda.h>

#include "driver/prototypes.h"

namespace frit::runtime::gpu {
namespace {

static_assert(DriverApi::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(DriverApi::no_device == CUDA_ERROR_NO_DEVICE);
static_assert(DriverApi::not_ready == CUDA_ERROR_NOT_READY);
static_assert(DriverApi::stream_non_blocking == CU_STREAM_NON_BLOCKING);
static_assert(DriverApi::event_without_timing == CU_EVENT_DISABLE_TIMING);
static_assert(DriverApi::pinned_portable_and_mapped ==
              (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(DriverApi::capture_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(DriverApi::cuda_compute_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(DriverApi::cuda_compute_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

TEST_CASE("the declarations of CUDA's functions match its headers") {
  testing::test_gpu();
  const DriverApi api(Device::Kind::cuda);
  CHECK(api.warp_size_attribute == CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  CHECK(api.multiprocessors_attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  CHECK_ENTRY(api.error_name, cuGetErrorName);
  CHECK_ENTRY(api.error_text, cuGetErrorString);
  CHECK_ENTRY(api.init, cuInit);
  CHECK_ENTRY(api.driver_version, cuDriverGetVersion);
  CHECK_ENTRY(api.device_count, cuDeviceGetCount);
  CHECK_ENTRY(api.device, cuDeviceGet);
  CHECK_ENTRY(api.device_name, cuDeviceGetName);
  CHECK_ENTRY(api.total_memory, cuDeviceTotalMem);
  CHECK_ENTRY(api.attribute, cuDeviceGetAttribute);
  CHECK_ENTRY(api.retain_primary_context, cuDevicePrimaryCtxRetain);
  CHECK_ENTRY(api.current_context, cuCtxGetCurrent);
  CHECK_ENTRY(api.push_context, cuCtxPushCurrent);
  CHECK_ENTRY(api.pop_context, cuCtxPopCurrent);
  CHECK_ENTRY(api.synchronize, cuCtxSynchronize);
  CHECK_ENTRY(api.allocate, cuMemAlloc);
  CHECK_ENTRY(api.release, cuMemFree);
  CHECK_ENTRY(api.allocate_pinned, cuMemHostAlloc);
  CHECK_ENTRY(api.release_pinned, cuMemFreeHost);
  CHECK_ENTRY(api.cuda_copy, cuMemcpyAsync);
  CHECK_ENTRY(api.fill, cuMemsetD8Async);
  CHECK_ENTRY(api.load, cuModuleLoadData);
  CHECK_ENTRY(api.unload, cuModuleUnload);
  CHECK_ENTRY(api.find_kernel, cuModuleGetFunction);
  CHECK_ENTRY(api.launch, cuLaunchKernel);
  CHECK_ENTRY(api.create_stream, cuStreamCreate);
  CHECK_ENTRY(api.destroy_stream, cuStreamDestroy);
  CHECK_ENTRY(api.synchronize_stream, cuStreamSynchronize);
  CHECK_ENTRY(api.wait, cuStreamWaitEvent);
  CHECK_ENTRY(api.create_event, cuEventCreate);
  CHECK_ENTRY(api.record_event, cuEventRecord);
  CHECK_ENTRY(api.query_event, cuEventQuery);
  CHECK_ENTRY(api.synchronize_event, cuEventSynchronize);
  CHECK_ENTRY(api.destroy_event, cuEventDestroy);
  CHECK_ENTRY(api.begin_capture, cuStreamBeginCapture);
  CHECK_ENTRY(api.end_capture, cuStreamEndCapture);
  CHECK_ENTRY(api.capture_status, cuStreamIsCapturing);
  CHECK_ENTRY(api.instantiate, cuGraphInstantiateWithFlags);
  CHECK_ENTRY(api.destroy_draft, cuGraphDestroy);
  CHECK_ENTRY(api.launch_graph, cuGraphLaunch);
  CHECK_ENTRY(api.destroy_graph, cuGraphExecDestroy);
}

}  // namespace
}  // namespace frit::runtime::gpu

#endif
