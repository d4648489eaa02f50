#include "frontend/python/gpu.h"

#include <frit/gpu.h>
#include <nanobind/stl/string.h>

#include "frontend/dispatch/devices.h"
#include "frontend/python/gil.h"
#include "frontend/python/values.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/deferred_checks.h"

namespace frit::python {
namespace {

using runtime::Array;
using runtime::gpu::Stream;

class TorchLender final : public runtime::gpu::Lender {
 public:
  [[nodiscard]] Stream current_stream(Device device) const override {
    return static_cast<Stream>(torch_stream(device));
  }

  [[nodiscard]] std::shared_ptr<std::byte> allocate_bytes(Device device,
                                                          std::size_t bytes) const override {
    Array array{.dtype = DType::u8,
                .sizes = {static_cast<std::int64_t>(bytes)},
                .strides = {1},
                .device = device};
    allocate_for(array);
    return {std::move(array.owner), array.data};
  }

  void allocate_for(Array& layout) const override {
    const GilHolder gil;
    allocate_in_torch(layout);
  }
};

// DLPack's protocol names a stream by its handle, except for these special values.
constexpr std::intptr_t cuda_default_stream = 1;
constexpr std::intptr_t no_ordering = -1;

void order_for_consumer(const Tensor& tensor, std::intptr_t stream) {
  if (tensor.device().is_gpu() && stream != no_ordering) {
    const runtime::gpu::Queue queue(tensor.device());
    queue.precede(stream == cuda_default_stream ? nullptr : reinterpret_cast<Stream>(stream));
  }
}

nb::object to_device(const Tensor& tensor, const std::string& name) {
  return wrap_tensor(without_gil([&] { return tensor.to(name); }));
}

nb::object with_checks_deferred(nb::handle function, nb::handle argument) {
  runtime::gpu::DeferredChecks checks;
  const auto settle = [&checks] {
    const nb::gil_scoped_release released;
    checks.settle();
  };
  nb::object results;
  try {
    results = function(argument);
  } catch (const nb::python_error&) {
    settle();  // A failed check came first, and must not be left for another call to raise.
    throw;
  }
  settle();
  return results;
}

}  // namespace

void borrow_from_torch(Device::Kind kind) {
  static const auto& lender = *new TorchLender;
  runtime::gpu::borrow_from(kind, lender);
}

std::intptr_t dlpack_stream(Device gpu) {
  const auto stream = reinterpret_cast<std::intptr_t>(runtime::gpu::Queue(gpu).stream());
  return stream == 0 && gpu.kind() == Device::Kind::cuda ? cuda_default_stream : stream;
}

void bind_devices(nb::module_& module) {
  using Name = const std::string&;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  module.def("device_named", [](Name name) { return to_string(Device(name)); });
  module.def("device_of", [](const Tensor& tensor) { return to_string(tensor.device()); });
  module.def("to_device", to_device);
  module.def("order_for_consumer", order_for_consumer);
  module.def("default_device", [] { return to_string(frontend::DefaultDevice::current()); });
  module.def("with_default_device", [](Name name, nb::handle function) {
    const frontend::DefaultDevice scope{Device(name)};
    return function();
  });
  module.def("with_checks_deferred", with_checks_deferred);
  module.def("use_deterministic_algorithms", use_deterministic_algorithms);
  module.def("are_deterministic_algorithms_enabled", are_deterministic_algorithms_enabled);
  module.def(
      "device_count", [](Name name) { return device_count(Device(name).kind()); }, Released());
  module.def("synchronize", [](Name name) { synchronize(name); }, Released());
  module.def("empty_cache", [](Name name) { empty_cache(name); }, Released());
}

}  // namespace frit::python
