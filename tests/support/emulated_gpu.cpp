#include "support/emulated_gpu.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <list>
#include <mutex>

#include "codegen/gpu/compiler.h"
#include "ir/base/fail.h"
#include "runtime/io/file.h"
#include "support/emulated_libraries.h"
#include "support/emulated_threads.h"

namespace frit::testing {
namespace {

namespace gpu = runtime::gpu;
using Access = EmulatedMemory::Access;

/// What a vendor's compiler would provide. The source is compiled as if for ThreadSanitizer, which
/// makes it report each access, but the reports come here.
constexpr std::string_view shim = R"(
#define UNCHECKED __attribute__((no_sanitize("thread")))
#define EXPORTED extern "C" __attribute__((visibility("default"))) UNCHECKED
namespace emulated {
using u32 = unsigned;
using u64 = unsigned long long;
using Size = unsigned long;
enum { read, write, atomic };
struct Host {
  void* block;
  int (*thread)(void*);
  void (*access)(void*, void*, Size, Size, int);
  void (*barrier)(void*, const void*);
  u32 (*shuffle)(void*, u32, int, const void*);
  void (*pause)(void*);
  u32 block_index, blocks;
};
struct Array { void* data; Size bytes; };
struct Index { u32 x; };
static const Host* host;
UNCHECKED static Index thread_index() { return {u32(host->thread(host->block))}; }
UNCHECKED static Index block_index() { return {host->block_index}; }
UNCHECKED static Index grid_size() { return {host->blocks}; }
UNCHECKED static void report(void* address, Size bytes, Size alignment, int access) {
  host->access(host->block, address, bytes, alignment, access);
}
UNCHECKED static float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }
template <Size... numbers> struct Caller {
  template <class... Parameters>
  UNCHECKED static void call(void (*kernel)(Parameters...), void** arguments) {
    static_assert(((sizeof(Parameters) == 8) && ...));
    kernel(*(Parameters*)arguments[numbers]...);
  }
};
template <class... Parameters>
UNCHECKED Size call(void (*kernel)(Parameters...), void** arguments) {
  if (arguments) Caller<__integer_pack(sizeof...(Parameters))...>::call(kernel, arguments);
  return sizeof...(Parameters);
}
}
EXPORTED void set_host(const emulated::Host* host) { emulated::host = host; }

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ alignas(4096) static
#define threadIdx emulated::thread_index()
#define blockIdx emulated::block_index()
#define gridDim emulated::grid_size()

UNCHECKED static void __syncthreads() {
  emulated::host->barrier(emulated::host->block, __builtin_return_address(0));
}
#if EMULATED_CUDA
UNCHECKED static unsigned __shfl_sync(unsigned mask, unsigned word, int lane) {
  if (mask != 0xffffffffu) lane = -1;
#else
UNCHECKED static unsigned __shfl(unsigned word, int lane, int width) {
  if (width != 64) lane = -1;
#endif
  return emulated::host->shuffle(emulated::host->block, word, lane, __builtin_return_address(0));
}

#define ATOMIC(name, T, result)                                \
  UNCHECKED static T name(T* address, T value) {               \
    emulated::report(address, sizeof(T), sizeof(T), emulated::atomic); \
    const T old = *address;                                    \
    *address = result;                                         \
    return old;                                                \
  }
ATOMIC(atomicMin, int, value < old ? value : old)
ATOMIC(atomicMax, int, value > old ? value : old)
ATOMIC(atomicAdd, unsigned, old + value)
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicAdd, double, old + value)
ATOMIC(atomicAdd, float, emulated::flushed(emulated::flushed(old) + emulated::flushed(value)))
// The pause lets others change the word first.
template <class T> UNCHECKED T atomicCAS(T* address, T expected, T value) {
  emulated::host->pause(emulated::host->block);
  emulated::report(address, sizeof(T), sizeof(T), emulated::atomic);
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

#define REPORT(name, bytes, access) \
  UNCHECKED void __tsan_##name##bytes(void* at) { emulated::report(at, bytes, bytes, emulated::access); }
#define REPORTS(bytes) \
  REPORT(read, bytes, read) REPORT(write, bytes, write) REPORT(volatile_read, bytes, atomic)
#define UNARY(name) float name##f(float) noexcept; double name(double) noexcept;
#define BINARY(name) float name##f(float, float) noexcept; double name(double, double) noexcept;
extern "C" {
#pragma GCC visibility push(hidden)
REPORTS(1) REPORTS(2) REPORTS(4) REPORTS(8) REPORTS(16)
UNCHECKED void __tsan_init() {}
UNCHECKED void __tsan_read_range(void* at, long bytes) { emulated::report(at, bytes, 1, emulated::read); }
UNCHECKED void __tsan_write_range(void* at, long bytes) { emulated::report(at, bytes, 1, emulated::write); }
#pragma GCC visibility pop
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(exp) UNARY(exp2)
UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan)
UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh)
UNARY(atanh) UNARY(erf) UNARY(erfc) BINARY(fmod) BINARY(copysign) BINARY(atan2) BINARY(pow)
BINARY(hypot)
double frexp(double, int*) noexcept;
double ldexp(double, int) noexcept;
float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
}
)";

/// The shim's struct of this name.
struct Host {
  EmulatedBlock* block = nullptr;
  int (*thread)(EmulatedBlock*) = [](EmulatedBlock* self) { return self->thread(); };
  void (*access)(EmulatedBlock*, std::byte*, std::size_t, std::size_t, int) =
      [](EmulatedBlock* self, std::byte* address, std::size_t bytes, std::size_t alignment,
         int kind) { self->access(address, bytes, alignment, static_cast<Access>(kind)); };
  void (*barrier)(EmulatedBlock*, const void*) = [](EmulatedBlock* self, const void* site) {
    self->barrier(site);
  };
  std::uint32_t (*shuffle)(EmulatedBlock*, std::uint32_t, int, const void*) =
      [](EmulatedBlock* self, std::uint32_t word, int lane, const void* site) {
        return self->shuffle(word, lane, site);
      };
  void (*pause)(EmulatedBlock*) = [](EmulatedBlock* self) { self->pause(); };
  std::uint32_t block_index = 0;
  std::uint32_t blocks = 0;
};

struct SharedArray {
  std::byte* data;
  std::size_t bytes;
};

struct EmulatedKernel {
  std::string name;
  /// Runs one thread, unless there are no arguments. Gives the number of parameters.
  std::size_t (*call)(void** arguments);
  std::vector<std::span<std::byte>> shared;
};

struct EmulatedModule {
  std::unique_ptr<void, int (*)(void*)> library;
  std::list<EmulatedKernel> kernels;
};

/// For each kernel, a way to call it and a list of its shared arrays.
std::string entry_points(const std::string& source) {
  std::string text;
  for (std::size_t number = 0;; ++number) {
    const std::string name = codegen::gpu::kernel_name(number);
    if (source.find(name + '(') == std::string::npos) {
      return text;
    }
    text += fmt::format(
        "EXPORTED emulated::Size call_{0}(void** all) {{ return emulated::call(frit::{0}, all); "
        "}}\n"
        "extern \"C\" {{ emulated::Array shared_{0}[] = {{",
        name);
    for (const std::string& array : {name + "_shared", name + "_exchange"}) {
      if (source.find(array + '[') != std::string::npos) {
        text += fmt::format("{{frit::{0}, sizeof(frit::{0})}}, ", array);
      }
    }
    text += "{}}; }\n";
  }
}

bool run_program(std::vector<std::string> words) {
  std::vector<char*> arguments;
  std::ranges::transform(words, std::back_inserter(arguments),
                         [](auto& word) { return word.data(); });
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

void* compile_for_host(const std::string& source, bool is_cuda) {
  std::string folder = std::filesystem::temp_directory_path() / "frit-emulated-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    fail(Error::Kind::io, "emulated GPU: cannot create {}", folder);
  }
  const std::string input = folder + "/kernels.cpp";
  const std::string output = folder + "/kernels.so";
  runtime::write_text(input, fmt::format("#define EMULATED_CUDA {:d}\n{}{}{}", is_cuda, shim,
                                         source, entry_points(source)));
  const bool is_built =
      run_program({"g++", "-std=c++17", "-O0", "-w", "-pipe", "-ffp-contract=off",
                   "-fno-exceptions", "-fsanitize=thread", "--param=tsan-distinguish-volatile=1",
                   "--param=tsan-instrument-func-entry-exit=0", "-fPIC", "-shared", "-nostdlib",
                   "-Wl,-Bsymbolic", input, "-lgcc", "-o", output});
  void* library = is_built ? dlopen(output.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    fail(Error::Kind::device, "emulated GPU: {} {}", input,
         is_built ? dlerror() : "does not compile");
  }
  std::filesystem::remove_all(folder);
  return library;
}

class EmulatedDriver final : public gpu::Driver {
 public:
  explicit EmulatedDriver(Device::Kind kind)
      : is_cuda_(kind == Device::Kind::cuda),
        properties_{.name = "emulated GPU",
                    .architecture = is_cuda_ ? "sm_90" : "gfx90a",
                    .warp_lanes = is_cuda_ ? 32 : 64,
                    .multiprocessors = 2,
                    .checks_bounds = true,
                    // So that even small attentions and convolutions run in blocks on one of them.
                    .memory_bytes = is_cuda_ ? 0 : std::size_t{1} << 14,
                    // `load` takes the source itself.
                    .compiler = [](const std::string& source) { return source; }},
        block_(properties_.warp_lanes, memory_) {}

  [[nodiscard]] const gpu::Properties& properties() const override { return properties_; }

  std::byte* allocate(std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    return memory_.allocate(bytes, false);
  }
  std::byte* allocate_pinned(std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    return memory_.allocate(bytes, true);
  }
  void release(std::byte* memory) override {
    const std::scoped_lock lock(mutex_);
    memory_.release(memory);
  }
  void release_pinned(std::byte* memory) override { release(memory); }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes, gpu::Stream) override {
    const std::scoped_lock lock(mutex_);
    require(memory_.contains(to, bytes) != false && memory_.contains(from, bytes) != false,
            "a copy");
    std::memmove(to, from, bytes);
  }
  void zero(std::byte* memory, std::size_t bytes, gpu::Stream) override {
    const std::scoped_lock lock(mutex_);
    require(memory_.contains(memory, bytes) == true, "zeroing");
    std::memset(memory, 0, bytes);
  }

  gpu::Module load(const std::string& image) override {
    std::unique_ptr<void, int (*)(void*)> library(compile_for_host(image, is_cuda_), dlclose);
    reinterpret_cast<void (*)(const Host*)>(dlsym(library.get(), "set_host"))(&host_);
    const std::scoped_lock lock(mutex_);
    return reinterpret_cast<gpu::Module>(&modules_.emplace_back(std::move(library)));
  }
  void unload(gpu::Module module) override {
    const std::scoped_lock lock(mutex_);
    modules_.remove_if([&](auto& each) { return reinterpret_cast<gpu::Module>(&each) == module; });
  }

  gpu::Kernel find_kernel(gpu::Module module, const std::string& name) override {
    auto& loaded = *reinterpret_cast<EmulatedModule*>(module);
    const auto* array =
        static_cast<SharedArray*>(dlsym(loaded.library.get(), ("shared_" + name).c_str()));
    if (array == nullptr) {
      fail(Error::Kind::device, "emulated GPU: there is no kernel named {}", name);
    }
    void* call = dlsym(loaded.library.get(), ("call_" + name).c_str());
    EmulatedKernel kernel{name, reinterpret_cast<std::size_t (*)(void**)>(call), {}};
    for (; array->data != nullptr; ++array) {
      kernel.shared.emplace_back(array->data, array->bytes);
    }
    const std::scoped_lock lock(mutex_);
    return reinterpret_cast<gpu::Kernel>(&loaded.kernels.emplace_back(std::move(kernel)));
  }

  void launch(gpu::Kernel handle, const gpu::Grid& grid, std::span<void*> arguments,
              gpu::Stream) override {
    constexpr std::size_t most_shared_bytes = 49152;
    const auto& kernel = *reinterpret_cast<EmulatedKernel*>(handle);
    std::size_t shared_bytes = grid.shared_bytes;
    for (const std::span<std::byte> array : kernel.shared) {
      shared_bytes += array.size();
    }
    const auto [threads, height, depth] = grid.threads;
    require(threads >= 1 && threads <= EmulatedBlock::most_threads && grid.blocks[0] >= 1 &&
                grid.blocks[0] <= INT32_MAX && shared_bytes <= most_shared_bytes &&
                height * depth * grid.blocks[1] * grid.blocks[2] == 1,
            "the shape of a launch");
    require(arguments.size() == kernel.call(nullptr), "the number of a kernel's arguments");
    std::vector<std::uintptr_t> words;
    std::ranges::transform(arguments, std::back_inserter(words),
                           [](void* each) { return *static_cast<std::uintptr_t*>(each); });

    const std::scoped_lock lock(mutex_);
    memory_.start_launch(words, kernel.shared);
    host_.blocks = is_cuda_ ? grid.blocks[0] : std::min(grid.blocks[0], 5U);
    for (host_.block_index = host_.blocks; host_.block_index-- > 0;) {
      const std::string problem =
          block_.run(static_cast<int>(threads), [&] { kernel.call(arguments.data()); });
      if (!problem.empty()) {
        fail(Error::Kind::device, "emulated GPU: in block {} of {}, {}", host_.block_index,
             kernel.name, problem);
      }
    }
  }

  bool multiply(const gpu::Gemm& gemm, gpu::Stream) override {
    const std::scoped_lock lock(mutex_);
    const auto fits = [&](const gpu::Matrices& matrices, std::int64_t rows, std::int64_t columns,
                          DType dtype) {
      if (matrices.transposed) {
        std::swap(rows, columns);
      }
      const std::int64_t count =
          ((gemm.batch - 1) * matrices.batch_stride) + ((rows - 1) * matrices.leading) + columns;
      return matrices.leading >= columns &&
             memory_.contains(matrices.data, count * size_of(dtype)) == true;
    };
    require(fits(gemm.left, gemm.rows, gemm.depth, gemm.dtype) &&
                fits(gemm.right, gemm.depth, gemm.columns, gemm.dtype) &&
                fits({gemm.result, false, gemm.columns, gemm.result_stride}, gemm.rows,
                     gemm.columns, gemm.result_dtype),
            "a matmul");
    multiply_on_host(gemm);
    return true;
  }

  gpu::Answer run(const gpu::Work& work) override {
    const std::scoped_lock lock(mutex_);
    for (const auto* arrays : {&work.call.operands, &work.results}) {
      for (const runtime::Array& array : *arrays) {
        require(array.numel() == 0 || memory_.contains(array.data, byte_range(array).end) == true,
                "a library call");
      }
    }
    return run_on_host(work);
  }

  // All work is done as it is queued, so streams and events need only be different from null.
  gpu::Stream create_stream() override { return reinterpret_cast<gpu::Stream>(this); }
  void destroy_stream(gpu::Stream) override {}
  void synchronize(gpu::Stream) override {}
  void synchronize() override {}
  gpu::Event record_event(gpu::Stream) override { return reinterpret_cast<gpu::Event>(this); }
  bool is_done(gpu::Event) override { return true; }
  void wait_for(gpu::Event) override {}
  void wait(gpu::Stream, gpu::Event) override {}
  void destroy_event(gpu::Event) override {}

  void begin_capture(gpu::Stream) override { refuse_graphs(); }
  gpu::Graph end_capture(gpu::Stream) override { refuse_graphs(); }
  bool is_capturing(gpu::Stream) override { return false; }
  void launch_graph(gpu::Graph, gpu::Stream) override { refuse_graphs(); }
  void destroy_graph(gpu::Graph) override {}

 private:
  static void require(bool holds, const char* what) {
    if (!holds) {
      fail(Error::Kind::device, "emulated GPU: {} is out of bounds", what);
    }
  }
  [[noreturn]] static void refuse_graphs() {
    fail(Error::Kind::unsupported, "the emulated GPU captures no graphs");
  }

  bool is_cuda_;
  gpu::Properties properties_;
  std::mutex mutex_;
  EmulatedMemory memory_;
  EmulatedBlock block_;
  Host host_{.block = &block_};
  std::list<EmulatedModule> modules_;
};

}  // namespace

std::unique_ptr<gpu::Driver> make_emulated_driver(Device::Kind kind) {
  return std::make_unique<EmulatedDriver>(kind);
}

void install_emulated_gpus() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const Device::Kind kind : {Device::Kind::cuda, Device::Kind::hip}) {
      gpu::install_driver(kind, make_emulated_driver(kind));
    }
  });
}

Device gpu_for_tests(Device::Kind kind) {
  if (const char* real = std::getenv("FRIT_TEST_GPU")) {
    return real;
  }
  install_emulated_gpus();
  return kind;
}

}  // namespace frit::testing
