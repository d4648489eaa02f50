#include "frontend/dispatch/eager.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/generator.h"
#include "passes/transforms/eager.h"
#include "runtime/core/write_watch.h"
#include "runtime/eager/run.h"

namespace frit::frontend {
namespace {

using runtime::Array;

template <class Element>
Tensor number_holding(Element value) {
  Array array = Array::allocate(ir::TensorType::number(dtype_of<Element>));
  std::memcpy(array.data, &value, sizeof(value));
  return make_tensor(std::move(array));
}

}  // namespace

std::vector<Tensor> Eager::call(const ir::Call<Tensor>& call, Device device,
                                std::span<const detail::Origin> /*origins*/) {
  return run(device, call.map([](const Tensor& operand) { return array_of(operand); }));
}

std::vector<Tensor> Eager::run(Device device, ir::Call<Array> call) {
  if (call.op->traits.writes) {
    const Array& target = call.operands.front();
    if (target.read_only) {
      fail(Error::Kind::argument, "{}: cannot write to read-only memory (input {})", call.op->name,
           to_string(target.type()));
    }
    if (Array& source = call.operands.back(); source.device.is_gpu() || source.rank() > 0) {
      source = moved_to(device, source);
    }
    runtime::note_write(target);
  }
  std::vector<Tensor> results;
  for (Array& result : device.is_gpu() ? run_on(device, call) : run_on_cpu(call)) {
    const bool is_new_memory = call.operands.empty() || result.owner != call.operands.front().owner;
    results.push_back(make_tensor(std::move(result), is_new_memory));
  }
  return results;
}

Tensor Eager::number(const Scalar& number) {
  if (number.kind() == Scalar::Kind::floating) {
    return number_holding(number.to_double());
  }
  const std::int64_t integer = number.to_size();
  return number.kind() == Scalar::Kind::boolean ? number_holding(integer != 0)
                                                : number_holding(integer);
}

Tensor Eager::random_key() {
  return number_holding(next_key());
}

Tensor Eager::constant(Array values, Device device) {
  return make_tensor(std::move(values)).to(device);
}

Tensor Eager::transfer(const Tensor& tensor, Device device) {
  return make_tensor(moved_to(device, array_of(tensor)));
}

std::vector<Array> Eager::run_on_gpu(Device gpu, const ir::Call<Array>& call) {
  return default_mode().run_on_gpu(gpu, call);
}

std::vector<Array> Eager::run_on_cpu(const ir::Call<Array>& call) {
  return run_on({}, call);
}

std::vector<Array> run_on(Device device, const ir::Call<Array>& call) {
  return device.is_gpu() ? default_mode().run_on_gpu(device, call)
                         : runtime::eager::run(call, passes::expand_for_eager);
}

Array run_one(const ir::Call<Array>& call) {
  const auto on_gpu = std::ranges::find_if(
      call.operands, [](const Array& operand) { return operand.device.is_gpu(); });
  return run_on(on_gpu == call.operands.end() ? Device() : on_gpu->device, call).front();
}

}  // namespace frit::frontend
