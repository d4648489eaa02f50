#include "runtime/gpu/vendor.h"

#include <mutex>
#include <optional>
#include <tuple>

#include "runtime/gpu/libraries/libraries.h"
#include "runtime/gpu/vendor_api.h"

namespace frit::runtime::gpu {

std::string DriverApi::describe(int status) const {
  const char* name = nullptr;
  const char* text = nullptr;
  const bool is_known = error_name.status_of(status, &name) == 0 && name != nullptr &&
                        error_text.status_of(status, &text) == 0 && text != nullptr;
  forget_failure();
  return is_known ? fmt::format("{} ({})", text, name) : fmt::format("error {}", status);
}

void DriverApi::forget_failure() const {
  if (!is_cuda()) {
    std::ignore = hip_last_error.status_of();
  }
}

namespace {

int start_and_count(const DriverApi& api) {
  const int status = api.init.status_of(0);
  if (status == DriverApi::no_device) {
    api.forget_failure();
    return 0;
  }
  api.init.check(status);
  int count = 0;
  api.device_count(&count);
  return count;
}

/// Works in the device's primary context, which PyTorch and every user of the CUDA runtime share.
/// That is never released: at exit the driver may be gone before frit's destructors run.
class VendorDriver final : public Driver {
 public:
  explicit VendorDriver(Device device) : kind_(device.kind()), api_(device.kind()) {
    const int count = start_and_count(api_);
    if (device.index() >= count) {
      fail(Error::Kind::device, "there is no device {}: the driver finds {}", to_string(device),
           count);
    }
    api_.device(&device_, device.index());
    if (api_.is_cuda()) {
      api_.retain_primary_context(&context_, device_);
    }
    std::array<char, 256> name{};
    api_.device_name(name.data(), name.size() - 1, device_);
    properties_ = {.name = name.data(),
                   .architecture = architecture(),
                   .warp_lanes = attribute(api_.warp_size_attribute),
                   .multiprocessors = attribute(api_.multiprocessors_attribute),
                   .memory_bytes = make<std::size_t>(api_.total_memory, device_)};
    if (api_.driver_version.exists()) {
      api_.driver_version(&properties_.driver_version);
    }
  }

  [[nodiscard]] const Properties& properties() const override { return properties_; }

  std::byte* allocate(std::size_t bytes) override { return try_allocate(api_.allocate, bytes); }
  void release(std::byte* memory) override { call(api_.release, memory); }

  std::byte* allocate_pinned(std::size_t bytes) override {
    const unsigned coherent = api_.is_cuda() ? 0 : DriverApi::hip_pinned_coherent;
    return try_allocate(api_.allocate_pinned, bytes,
                        DriverApi::pinned_portable_and_mapped | coherent);
  }
  void release_pinned(std::byte* memory) override { call(api_.release_pinned, memory); }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes, Stream stream) override {
    if (api_.is_cuda()) {
      call(api_.cuda_copy, to, from, bytes, stream);
    } else {
      call(api_.hip_copy, to, from, bytes, DriverApi::hip_copy_by_address, stream);
    }
  }
  void zero(std::byte* memory, std::size_t bytes, Stream stream) override {
    call(api_.fill, memory, 0, bytes, stream);
  }

  Module load(const std::string& image) override { return make<Module>(api_.load, image.c_str()); }
  void unload(Module module) override { call(api_.unload, module); }
  Kernel find_kernel(Module module, const std::string& name) override {
    return make<Kernel>(api_.find_kernel, module, name.c_str());
  }

  void launch(Kernel kernel, const Grid& grid, std::span<void*> arguments, Stream stream) override {
    call(api_.launch, kernel, grid.blocks[0], grid.blocks[1], grid.blocks[2], grid.threads[0],
         grid.threads[1], grid.threads[2], grid.shared_bytes, stream, arguments.data(), nullptr);
  }

  bool multiply(const Gemm& gemm, Stream stream) override {
    const std::lock_guard lock(libraries_mutex_);
    const Current current(*this);
    return libraries().multiply(gemm, stream);
  }
  Answer run(const Work& work) override {
    const std::lock_guard lock(libraries_mutex_);
    const Current current(*this);
    return libraries().run(work);
  }

  Stream create_stream() override {
    return make<Stream>(api_.create_stream, DriverApi::stream_non_blocking);
  }
  void destroy_stream(Stream stream) override { call(api_.destroy_stream, stream); }
  void synchronize(Stream stream) override { call(api_.synchronize_stream, stream); }
  void synchronize() override { call(api_.synchronize); }

  Event record_event(Stream stream) override {
    const Current current(*this);
    Event event = nullptr;
    api_.create_event(&event, DriverApi::event_without_timing);
    if (const int status = api_.record_event.status_of(event, stream); status != 0) {
      std::ignore = api_.destroy_event.status_of(event);
      api_.record_event.check(status);
    }
    return event;
  }
  bool is_done(Event event) override {
    const Current current(*this);
    return succeeded(api_.query_event, api_.query_event.status_of(event), DriverApi::not_ready);
  }
  void wait_for(Event event) override { call(api_.synchronize_event, event); }
  void wait(Stream stream, Event event) override { call(api_.wait, stream, event, 0); }
  void destroy_event(Event event) override { call(api_.destroy_event, event); }

  // The stricter modes would make other threads' allocations fail meanwhile.
  void begin_capture(Stream stream) override {
    call(api_.begin_capture, stream, DriverApi::capture_relaxed);
  }
  Graph end_capture(Stream stream) override {
    const Current current(*this);
    DriverApi::Draft draft = nullptr;
    api_.end_capture(stream, &draft);
    Graph graph = nullptr;
    const int status = api_.instantiate.status_of(&graph, draft, 0);
    api_.destroy_draft(draft);
    api_.instantiate.check(status);
    return graph;
  }
  bool is_capturing(Stream stream) override {
    int status = 0;
    call(api_.capture_status, stream, &status);
    return status != 0;
  }
  void launch_graph(Graph graph, Stream stream) override { call(api_.launch_graph, graph, stream); }
  void destroy_graph(Graph graph) override { call(api_.destroy_graph, graph); }

 private:
  /// Makes the device this thread's current one, and then puts back whatever was.
  class Current {
   public:
    explicit Current(const VendorDriver& driver) : api_(driver.api_) {
      if (api_.is_cuda()) {
        DriverApi::Context outer = nullptr;
        api_.current_context(&outer);
        has_switched_ = outer != driver.context_;
        if (has_switched_) {
          api_.push_context(driver.context_);
        }
      } else {
        api_.hip_current_device(&outer_device_);
        has_switched_ = outer_device_ != driver.device_;
        if (has_switched_) {
          api_.hip_set_device(driver.device_);
        }
      }
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

    // This fails only once the driver has, which the next call reports.
    ~Current() {
      if (has_switched_) {
        DriverApi::Context popped = nullptr;
        std::ignore = api_.is_cuda() ? api_.pop_context.status_of(&popped)
                                     : api_.hip_set_device.status_of(outer_device_);
      }
    }

   private:
    const DriverApi& api_;
    bool has_switched_ = false;
    int outer_device_ = 0;
  };

  void call(const auto& entry, auto... arguments) const {
    const Current current(*this);
    entry(arguments...);
  }

  template <class Made>
  Made make(const auto& entry, auto... arguments) const {
    Made made{};
    call(entry, &made, arguments...);
    return made;
  }

  /// Whether the call succeeded. The status `answer` means "no", and any other failure raises.
  [[nodiscard]] bool succeeded(const auto& entry, int status, int answer) const {
    if (status == answer) {
      api_.forget_failure();
      return false;
    }
    entry.check(status);
    return true;
  }

  std::byte* try_allocate(const auto& entry, auto... arguments) const {
    const Current current(*this);
    void* memory = nullptr;
    const int status = entry.status_of(&memory, arguments...);
    return succeeded(entry, status, DriverApi::out_of_memory) ? static_cast<std::byte*>(memory)
                                                              : nullptr;
  }

  Libraries& libraries() {
    if (!libraries_) {
      libraries_.emplace(Platform{kind_, api_.is_cuda() && runs_cuda_13()});
    }
    return *libraries_;
  }

  [[nodiscard]] bool runs_cuda_13() const {
    const int capability =
        (10 * attribute(DriverApi::cuda_compute_major)) + attribute(DriverApi::cuda_compute_minor);
    return capability >= 75 && properties_.driver_version >= 13000;
  }

  [[nodiscard]] int attribute(int which) const { return make<int>(api_.attribute, which, device_); }

  [[nodiscard]] std::string architecture() const {
    if (api_.is_cuda()) {
      return fmt::format("sm_{}{}", attribute(DriverApi::cuda_compute_major),
                         attribute(DriverApi::cuda_compute_minor));
    }
    alignas(8) std::array<char, DriverApi::hip_properties_bytes> record{};
    api_.hip_properties(record.data(), device_);
    // Features follow the name, as in "gfx90a:sramecc+:xnack-".
    const std::string name = &record[DriverApi::hip_architecture_offset];
    return name.substr(0, name.find(':'));
  }

  Device::Kind kind_;
  DriverApi api_;
  int device_ = 0;
  DriverApi::Context context_ = nullptr;
  Properties properties_;
  std::mutex libraries_mutex_;
  std::optional<Libraries> libraries_;
};

}  // namespace

int vendor_device_count(Device::Kind kind) {
  try {
    return start_and_count(DriverApi(kind));
  } catch (const Error&) {
    return 0;
  }
}

std::unique_ptr<Driver> open_vendor_driver(Device device) {
  return std::make_unique<VendorDriver>(device);
}

}  // namespace frit::runtime::gpu
