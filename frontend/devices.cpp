#include "frontend/devices.h"

#include <algorithm>

#include "frontend/access.h"

namespace frit::frontend {
namespace {

Device& default_device() {
  thread_local Device device;
  return device;
}

/// Whether the op makes a tensor from sizes and numbers alone.
bool is_factory(const ir::OpInfo& op) {
  const auto is_tensor = [](const ir::Parameter& parameter) {
    return parameter.kind == ir::Parameter::Kind::tensor ||
           parameter.kind == ir::Parameter::Kind::tensors;
  };
  const auto is_dtype = [](const ir::Parameter& parameter) {
    return parameter.kind == ir::Parameter::Kind::dtype;
  };
  return std::ranges::none_of(op.parameters, is_tensor) &&
         (op.traits.random || std::ranges::any_of(op.parameters, is_dtype));
}

}  // namespace

DefaultDevice::DefaultDevice(std::optional<Device> device) : outer_(default_device()) {
  default_device() = device.value_or(outer_);
}

DefaultDevice::~DefaultDevice() {
  default_device() = outer_;
}

Device DefaultDevice::current() {
  return default_device();
}

Device device_of(const ir::Call<Tensor>& call) {
  const auto on_gpu = std::ranges::find_if(
      call.operands, [](const Tensor& operand) { return operand.device().is_gpu(); });
  if (on_gpu == call.operands.end()) {
    return default_device().is_gpu() && is_factory(*call.op) ? default_device() : Device();
  }
  const Device device = on_gpu->device();
  for (const Tensor& operand : call.operands) {
    if (operand.device() != device && (operand.device().is_gpu() || operand.rank() > 0)) {
      fail(Error::Kind::device, "{}: the tensors must be on one device, got {} on {} and {} on {}",
           call.op->name, to_string(type_of(*on_gpu)), to_string(device),
           to_string(type_of(operand)), to_string(operand.device()));
    }
  }
  return device;
}

}  // namespace frit::frontend
