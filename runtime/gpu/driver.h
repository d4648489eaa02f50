#pragma once

#include <frit/device.h>
#include <frit/dtype.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "runtime/gpu/libraries/work.h"

namespace frit::runtime::gpu {

// Handles, whose types are never defined.
using Event = struct EventHandle*;
using Module = struct ModuleHandle*;
using Kernel = struct KernelHandle*;
using Graph = struct GraphHandle*;

struct Properties {
  std::string name;
  /// As the vendor's compiler names it: "sm_90" or "gfx942".
  std::string architecture;
  int warp_lanes = 32;
  int multiprocessors = 1;
  /// The newest CUDA that the driver can run, such as 12080 for 12.8, or the HIP runtime's version.
  /// It is 0 if unknown.
  int driver_version = 0;
  /// Whether the device catches accesses outside a block. Blocks are then exact and never reused.
  bool checks_bounds = false;
  /// Of the device's memory. It is 0 if unknown.
  std::size_t memory_bytes = 0;
  /// Turns source into the image that the driver loads. If it is empty, the vendor's run-time
  /// compiler for `architecture` does that.
  std::function<std::string(const std::string& source)> compiler = {};
};

/// The shape of one launch. No count is 0.
struct Grid {
  std::array<std::uint32_t, 3> blocks = {1, 1, 1};
  std::array<std::uint32_t, 3> threads = {1, 1, 1};
  std::uint32_t shared_bytes = 0;
};

/// One GPU, as thin as its vendor's libraries allow. Any thread may call it. A call that takes a
/// stream only queues work. Failures raise errors of kind `device`.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] virtual const Properties& properties() const = 0;

  /// Aligned to 256 bytes. Null if there is not enough.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  /// No queued work may use the memory.
  virtual void release(std::byte* memory) = 0;
  /// Host memory that kernels and copies reach at the same address. Null if there is not enough.
  virtual std::byte* allocate_pinned(std::size_t bytes) = 0;
  virtual void release_pinned(std::byte* memory) = 0;
  /// Each side is this device's memory, or host memory that stays as it is until the copy is done.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream stream) = 0;
  virtual void zero(std::byte* memory, std::size_t bytes, Stream stream) = 0;

  /// The image is what the device's compiler gave.
  virtual Module load(const std::string& image) = 0;
  /// No queued work may use the module.
  virtual void unload(Module module) = 0;
  virtual Kernel find_kernel(Module module, const std::string& name) = 0;
  /// `arguments` points to each of the kernel's parameters, which are read before this returns.
  virtual void launch(Kernel kernel, const Grid& grid, std::span<void*> arguments,
                      Stream stream) = 0;
  /// False if BLAS declines a mixed matmul.
  virtual bool multiply(const Gemm& gemm, Stream stream) = 0;
  virtual Answer run(const Work& work) = 0;

  /// The stream does not wait for the default one, nor that for it.
  virtual Stream create_stream() = 0;
  virtual void destroy_stream(Stream stream) = 0;
  virtual void synchronize(Stream stream) = 0;
  /// Waits for every stream.
  virtual void synchronize() = 0;

  /// Marks the work that has been queued on the stream so far.
  virtual Event record_event(Stream stream) = 0;
  virtual bool is_done(Event event) = 0;
  /// Returns once it is done.
  virtual void wait_for(Event event) = 0;
  /// The stream's later work waits for the event; the caller does not.
  virtual void wait(Stream stream, Event event) = 0;
  /// The event need not be done.
  virtual void destroy_event(Event event) = 0;

  /// From here to `end_capture`, the stream records its work and does not run it. It is not the
  /// default stream.
  virtual void begin_capture(Stream stream) = 0;
  virtual Graph end_capture(Stream stream) = 0;
  virtual bool is_capturing(Stream stream) = 0;
  virtual void launch_graph(Graph graph, Stream stream) = 0;
  /// Launches of it that are queued still run.
  virtual void destroy_graph(Graph graph) = 0;
};

/// Makes `driver` serve a device, in place of the vendor's, until the process ends. Raises if the
/// device has been used.
void install_driver(Device device, std::unique_ptr<Driver> driver);

}  // namespace frit::runtime::gpu
