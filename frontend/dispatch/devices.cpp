#include "frontend/dispatch/devices.h"

#include <algorithm>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/eager.h"
#include "runtime/gpu/context.h"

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

bool is_index(const ir::Call<Tensor>& call, std::size_t operand) {
  if (call.op->name != "index" && call.op->name != "index_put") {
    return false;
  }
  const auto indices = call.get<ir::OperandRange>(1);
  return operand >= indices.first && operand < indices.first + indices.count;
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
  if (call.op->traits.writes) {
    return call.operands.front().device();
  }
  const auto on_gpu = std::ranges::find_if(
      call.operands, [](const Tensor& operand) { return operand.device().is_gpu(); });
  if (on_gpu == call.operands.end()) {
    return default_device().is_gpu() && is_factory(*call.op) ? default_device() : Device();
  }
  const Device device = on_gpu->device();
  for (std::size_t position = 0; position < call.operands.size(); ++position) {
    const Tensor& operand = call.operands[position];
    const bool mixes =
        !operand.device().is_gpu() && (operand.rank() == 0 || is_index(call, position));
    if (operand.device() != device && !mixes) {
      fail(Error::Kind::device, "{}: the tensors must be on one device, got {} on {} and {} on {}",
           call.op->name, to_string(type_of(*on_gpu)), to_string(device),
           to_string(type_of(operand)), to_string(operand.device()));
    }
  }
  return device;
}

Device device_of(const detail::Leaves& arguments) {
  for (const Tensor& tensor : arguments.tensors) {
    if (tensor.defined() && tensor.device().is_gpu()) {
      return tensor.device();
    }
  }
  return {};
}

runtime::Array moved_to(Device device, const runtime::Array& array) {
  if (array.device == device) {
    return array;
  }
  const auto is_negative = [](std::int64_t stride) { return stride < 0; };
  if (ir::is_dense(array.type()) && std::ranges::none_of(array.strides, is_negative)) {
    return runtime::gpu::copy_to(device, array);
  }
  return runtime::gpu::copy_to(device, run_one(ir::make_call<runtime::Array>("clone", array)));
}

}  // namespace frit::frontend
