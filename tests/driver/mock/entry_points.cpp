// The parts of libcuda and libamdhip64 that frit uses, over a MockMachine. They
// refuse what the vendors' manuals say that the real ones refuse. Nothing here is shared with
// frit's own declarations of them.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <utility>

#include "entry_points.h"

using namespace frit::testing::mock;

namespace {

namespace gpu = frit::runtime::gpu;
using frit::testing::MockMachine;
using Graph = std::vector<MockMachine::Work>;

constexpr int out_of_memory = 2;
constexpr int invalid_device = 101;
constexpr int not_ready = 600;
constexpr int unsupported_in_capture = 900;

template <class Handle, class... Arguments>
Handle* make_handle(MockMachine& machine, Arguments... arguments) {
  ++machine.live_handles;
  return new Handle{std::move(arguments)...};
}

template <class Handle>
void destroy_handle(MockMachine& machine, void* handle) {
  require(handle != nullptr);
  --machine.live_handles;
  delete static_cast<Handle*>(handle);
}

// Devices

void init(MockMachine& /*machine*/, unsigned flags) {
  require(flags == 0);
}
void driver_version(MockMachine& machine, int* version) {
  *version = &machine == &MockMachine::of(Kind::cuda) ? 13000 : 70125424;
}
void device_count(MockMachine& /*machine*/, int* count) {
  *count = 1;
}
void get_device(MockMachine& /*machine*/, int* device, int ordinal) {
  require(ordinal == 0, invalid_device);
  *device = 0;
}
void device_name(MockMachine& /*machine*/, char* name, int length, int /*device*/) {
  std::snprintf(name, length, "mock GPU");
}
void attribute(MockMachine& machine, int* value, int which, int /*device*/) {
  const std::map<int, int> cuda = {{10, 32}, {16, 2}, {75, 9}, {76, 0}};
  const std::map<int, int> hip = {{87, 64}, {63, 2}};
  const auto& values = &machine == &MockMachine::of(Kind::cuda) ? cuda : hip;
  require(values.contains(which));
  *value = values.at(which);
}
/// It is so little that small tests make attention and convolutions run in blocks.
void total_memory(MockMachine& /*machine*/, std::size_t* bytes, int /*device*/) {
  *bytes = std::size_t{1} << 20;
}
void hip_properties(MockMachine& /*machine*/, void* record, int /*device*/) {
  std::memset(record, 0xff, 1472);
  std::snprintf(static_cast<char*>(record) + 1160, 256, "gfx90a:sramecc+:xnack-");
}
void primary_context(MockMachine& machine, void** context, int /*device*/) {
  *context = &machine;
}
void current_context(MockMachine& /*machine*/, void** context) {
  *context = contexts().empty() ? nullptr : contexts().back();
}
void push_context(MockMachine& machine, void* context) {
  require(context == &machine, invalid_context);
  contexts().push_back(context);
}
void pop_context(MockMachine& machine, void** context) {
  current_context(machine, context);
  contexts().pop_back();
}
void current_device(MockMachine& /*machine*/, int* device) {
  *device = 0;
}
void set_device(MockMachine& /*machine*/, int device) {
  require(device == 0, invalid_device);
}
void synchronize(MockMachine& machine) {
  machine.run_all();
}

// Memory

void allocate(MockMachine& machine, void** memory, std::size_t bytes) {
  require(bytes != 0);
  require(bytes <= machine.free_bytes, out_of_memory);
  machine.free_bytes -= bytes;
  *memory = machine.device->allocate(bytes);
  machine.allocations[*memory] = bytes;
}
void release(MockMachine& machine, void* memory) {
  require(machine.allocations.contains(memory));
  machine.free_bytes += machine.allocations.extract(memory).mapped();
  machine.device->release(static_cast<std::byte*>(memory));
}
void allocate_pinned(MockMachine& machine, void** memory, std::size_t bytes, unsigned flags) {
  constexpr unsigned mapped = 2;
  require((flags & mapped) != 0);
  *memory = machine.device->allocate_pinned(bytes);
}
void release_pinned(MockMachine& machine, void* memory) {
  machine.device->release_pinned(static_cast<std::byte*>(memory));
}
void copy(MockMachine& machine, std::byte* to, const std::byte* from, std::size_t bytes,
          void* stream) {
  machine.enqueue(stream, [=, &machine] { machine.device->copy(to, from, bytes, nullptr); });
}
void hip_copy(MockMachine& machine, std::byte* to, const std::byte* from, std::size_t bytes,
              int direction, void* stream) {
  require(direction == 4);
  copy(machine, to, from, bytes, stream);
}
void fill(MockMachine& machine, std::byte* memory, unsigned char value, std::size_t bytes,
          void* stream) {
  require(value == 0);
  machine.enqueue(stream, [=, &machine] { machine.device->zero(memory, bytes, nullptr); });
}

// Kernels, whose images are the emulator's: source.

struct Function {
  gpu::Kernel kernel;
  std::size_t parameters;
};
struct Module {
  std::string source;
  gpu::Module module;
  std::list<Function> functions = {};
};

void load(MockMachine& machine, void** module, const char* image) {
  *module = make_handle<Module>(machine, image, machine.device->load(image));
}
void unload(MockMachine& machine, void* module) {
  require(machine.is_idle());
  machine.device->unload(static_cast<Module*>(module)->module);
  destroy_handle<Module>(machine, module);
}
void find_function(MockMachine& machine, void** function, Module* module, const char* name) {
  const gpu::Kernel kernel = machine.device->find_kernel(module->module, name);
  const char* const start = std::strstr(module->source.c_str(), (std::string(name) + '(').c_str());
  const std::size_t commas = std::count(start, std::strchr(start, ')'), ',');
  *function = &module->functions.emplace_back(Function{kernel, commas + 1});
}
void launch(MockMachine& machine, Function* function, gpu::Grid grid, void* stream,
            void** arguments, void** extra) {
  require(extra == nullptr && std::ranges::min(grid.blocks) > 0);
  std::vector<std::uint64_t> words(function->parameters);
  for (std::size_t index = 0; index < words.size(); ++index) {
    std::memcpy(&words[index], arguments[index], sizeof(words[index]));
  }
  machine.enqueue(stream, [=, &machine, kernel = function->kernel]() mutable {
    std::vector<void*> pointers(words.size());
    std::ranges::transform(words, pointers.begin(), [](std::uint64_t& word) { return &word; });
    machine.device->launch(kernel, grid, pointers, nullptr);
  });
}

// Streams, events and graphs

void create_stream(MockMachine& machine, void** stream, unsigned flags) {
  require(flags == 1);
  *stream = machine.create_stream();
}
void destroy_stream(MockMachine& /*machine*/, void* stream) {
  require(stream != nullptr);
}
void synchronize_stream(MockMachine& machine, void* stream) {
  require(!machine.stream(stream).is_capturing, unsupported_in_capture);
  MockMachine::run_until(MockMachine::end_of(machine.stream(stream)));
}
void create_event(MockMachine& machine, void** event, unsigned /*flags*/) {
  *event = make_handle<MockMachine::Event>(machine);
}
void record_event(MockMachine& machine, MockMachine::Event* event, void* stream) {
  require(!machine.stream(stream).is_capturing, unsupported_in_capture);
  *event = MockMachine::end_of(machine.stream(stream));
}
void query_event(MockMachine& /*machine*/, MockMachine::Event* event) {
  require(event->stream->done >= event->position, not_ready);
}
void synchronize_event(MockMachine& /*machine*/, MockMachine::Event* event) {
  MockMachine::run_until(*event);
}
void wait_for_event(MockMachine& machine, void* stream, MockMachine::Event* event, unsigned flags) {
  require(flags == 0);
  machine.enqueue(stream, [mark = *event] { MockMachine::run_until(mark); });
}
void begin_capture(MockMachine& machine, void* stream, int /*mode*/) {
  require(stream != nullptr && !std::exchange(machine.stream(stream).is_capturing, true),
          unsupported_in_capture);
}
void end_capture(MockMachine& machine, void* stream, void** graph) {
  require(std::exchange(machine.stream(stream).is_capturing, false));
  *graph = make_handle<Graph>(machine);
  static_cast<Graph*>(*graph)->swap(machine.stream(stream).captured);
}
void capture_status(MockMachine& machine, void* stream, int* status) {
  *status = machine.stream(stream).is_capturing ? 1 : 0;
}
void instantiate(MockMachine& machine, void** ready, Graph* graph, unsigned long long flags) {
  require(flags == 0);
  *ready = make_handle<Graph>(machine);
  *static_cast<Graph*>(*ready) = *graph;
}
void launch_graph(MockMachine& machine, Graph* graph, void* stream) {
  require(!machine.stream(stream).is_capturing, unsupported_in_capture);
  for (const MockMachine::Work& work : *graph) {
    machine.enqueue(stream, work);
  }
}

int error_text(int code, const char** text) {
  *text = code == invalid_value ? "mock invalid value" : "mock failure";
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off
BOTH(anywhere, cuInit, hipInit, init, (unsigned flags), flags)
BOTH(anywhere, cuDriverGetVersion, hipRuntimeGetVersion, driver_version, (int* to), to)
BOTH(anywhere, cuDeviceGetCount, hipGetDeviceCount, device_count, (int* count), count)
BOTH(anywhere, cuDeviceGet, hipDeviceGet, get_device, (int* device, int ordinal), device, ordinal)
BOTH(anywhere, cuDeviceGetName, hipDeviceGetName, device_name,
     (char* name, int length, int device), name, length, device)
BOTH(anywhere, cuDeviceGetAttribute, hipDeviceGetAttribute, attribute,
     (int* value, int which, int device), value, which, device)
BOTH(anywhere, cuDeviceTotalMem_v2, hipDeviceTotalMem, total_memory,
     (std::size_t* bytes, int device), bytes, device)
ENTRY(hip, anywhere, hipGetDevicePropertiesR0600, hip_properties, (void* to, int of), to, of)
ENTRY(hip, anywhere, hipGetDevice, current_device, (int* device), device)
ENTRY(hip, anywhere, hipSetDevice, set_device, (int device), device)
ENTRY(cuda, anywhere, cuDevicePrimaryCtxRetain, primary_context, (void** to, int of), to, of)
ENTRY(cuda, anywhere, cuCtxGetCurrent, current_context, (void** context), context)
ENTRY(cuda, anywhere, cuCtxPushCurrent_v2, push_context, (void* context), context)
ENTRY(cuda, in_context, cuCtxPopCurrent_v2, pop_context, (void** context), context)
BOTH(in_context, cuCtxSynchronize, hipDeviceSynchronize, synchronize, ())

BOTH(in_context, cuMemAlloc_v2, hipMalloc, allocate, (void** to, std::size_t bytes), to, bytes)
BOTH(in_context, cuMemFree_v2, hipFree, release, (void* memory), memory)
BOTH(in_context, cuMemHostAlloc, hipHostMalloc, allocate_pinned,
     (void** to, std::size_t bytes, unsigned flags), to, bytes, flags)
BOTH(in_context, cuMemFreeHost, hipHostFree, release_pinned, (void* memory), memory)
ENTRY(cuda, in_context, cuMemcpyAsync, copy,
      (std::byte* to, const std::byte* from, std::size_t bytes, void* on), to, from, bytes, on)
ENTRY(hip, in_context, hipMemcpyAsync, hip_copy,
      (std::byte* to, const std::byte* from, std::size_t bytes, int way, void* on),
      to, from, bytes, way, on)
BOTH(in_context, cuMemsetD8Async, hipMemsetD8Async, fill,
     (std::byte* to, unsigned char value, std::size_t bytes, void* on), to, value, bytes, on)

BOTH(in_context, cuModuleLoadData, hipModuleLoadData, load, (void** to, const char* of), to, of)
BOTH(in_context, cuModuleUnload, hipModuleUnload, unload, (void* module), module)
BOTH(in_context, cuModuleGetFunction, hipModuleGetFunction, find_function,
     (void** to, Module* module, const char* name), to, module, name)
BOTH(in_context, cuLaunchKernel, hipModuleLaunchKernel, launch,
     (Function* function, unsigned bx, unsigned by, unsigned bz, unsigned tx, unsigned ty,
      unsigned tz, unsigned shared, void* on, void** arguments, void** extra),
     function, gpu::Grid{{bx, by, bz}, {tx, ty, tz}, shared}, on, arguments, extra)

BOTH(in_context, cuStreamCreate, hipStreamCreateWithFlags, create_stream,
     (void** to, unsigned flags), to, flags)
BOTH(in_context, cuStreamDestroy_v2, hipStreamDestroy, destroy_stream, (void* stream), stream)
BOTH(in_context, cuStreamSynchronize, hipStreamSynchronize, synchronize_stream, (void* on), on)
BOTH(in_context, cuStreamWaitEvent, hipStreamWaitEvent, wait_for_event,
     (void* on, MockMachine::Event* event, unsigned flags), on, event, flags)
BOTH(in_context, cuEventCreate, hipEventCreateWithFlags, create_event,
     (void** to, unsigned flags), to, flags)
BOTH(in_context, cuEventRecord, hipEventRecord, record_event,
     (MockMachine::Event* event, void* on), event, on)
BOTH(in_context, cuEventQuery, hipEventQuery, query_event, (MockMachine::Event* event), event)
BOTH(in_context, cuEventSynchronize, hipEventSynchronize, synchronize_event,
     (MockMachine::Event* event), event)
BOTH(in_context, cuEventDestroy_v2, hipEventDestroy, destroy_handle<MockMachine::Event>,
     (void* event), event)

BOTH(in_context, cuStreamBeginCapture_v2, hipStreamBeginCapture, begin_capture,
     (void* on, int mode), on, mode)
BOTH(in_context, cuStreamEndCapture, hipStreamEndCapture, end_capture,
     (void* on, void** to), on, to)
BOTH(in_context, cuStreamIsCapturing, hipStreamIsCapturing, capture_status,
     (void* on, int* status), on, status)
BOTH(in_context, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, instantiate,
     (void** to, Graph* graph, unsigned long long flags), to, graph, flags)
BOTH(in_context, cuGraphLaunch, hipGraphLaunch, launch_graph, (Graph* graph, void* on), graph, on)
BOTH(in_context, cuGraphDestroy, hipGraphDestroy, destroy_handle<Graph>, (void* graph), graph)
BOTH(in_context, cuGraphExecDestroy, hipGraphExecDestroy, destroy_handle<Graph>,
     (void* graph), graph)

extern "C" {
int cuGetErrorName(int code, const char** text) { return error_text(code, text); }
int cuGetErrorString(int code, const char** text) { return error_text(code, text); }
int hipDrvGetErrorName(int code, const char** text) { return error_text(code, text); }
int hipDrvGetErrorString(int code, const char** text) { return error_text(code, text); }
int hipGetLastError() { return std::exchange(MockMachine::of(Kind::hip).last_failure, 0); }
}
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
