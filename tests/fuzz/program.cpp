#include "fuzz/program.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "fuzz/random.h"
#include "ir/base/dtypes.h"

namespace frit::fuzz {
namespace {

template <class Element>
std::vector<Element> random_values(Random& random, const Storage& storage, std::int64_t rarity,
                                   std::initializer_list<Element> specials) {
  const std::int64_t lowest = ir::is_signed(storage.dtype) ? -4 : 0;
  const std::int64_t highest = storage.dtype == DType::boolean ? 1 : 4;
  std::vector<Element> values(storage.elements * (is_complex(storage.dtype) ? 2 : 1));
  for (Element& value : values) {
    const bool is_special = rarity > 0 && random.one_in(rarity);
    value = is_special ? random.among(specials) : Element(random.between(lowest, highest));
  }
  return values;
}

/// The elements of the storage, or their parts.
Tensor random_parts(Random& random, const Storage& storage, const Call& call) {
  if (!is_inexact(storage.dtype)) {
    const auto values =
        random_values<std::int64_t>(random, storage, call.special_rarity,
                                    {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, INT16_MIN,
                                     INT16_MAX, INT8_MIN, INT8_MAX, 200});
    return tensor(values, {values.size()}, storage.dtype);
  }
  auto values = random_values<double>(random, storage, call.special_rarity,
                                      {NAN, INFINITY, -INFINITY, -0.0, 0.5, -2.5});
  for (double& value : values) {
    value *= call.is_rough ? std::ldexp(static_cast<double>(random.bits()), -63) : 1;
  }
  return tensor(values, {values.size()}, ir::real_dtype(storage.dtype));
}

Tensor make_storage(Random& random, const Storage& storage, const Call& call, Device device) {
  const std::size_t bytes = storage.elements * size_of(storage.dtype);
  const auto memory = allocate_guarded(bytes, call.edge, device.is_gpu() ? 0 : storage.skew);
  std::copy_n(static_cast<const std::byte*>(random_parts(random, storage, call).data()), bytes,
              memory.get());
  return Tensor::wrap(memory.get(), storage.dtype, {storage.elements}, {.deleter = [memory] {}})
      .to(device);
}

Tensor view_of(const Tensor& storage, const Input& input) {
  auto* const start = static_cast<std::byte*>(storage.data());
  return Tensor::wrap(
      start + (input.offset * static_cast<std::int64_t>(size_of(storage.dtype()))), storage.dtype(),
      input.sizes, {.strides = input.strides, .deleter = [storage] {}, .device = storage.device()});
}

void print_options(std::ostream& text, const Options& options) {
  text << "options: threads " << options.threads << (options.freeze ? ", freeze" : "")
       << (options.dynamic ? ", dynamic" : "");
  for (const DynamicAxes& marks : options.dynamic_axes) {
    text << ", dynamic axes " << Sizes(marks.axes) << " of t" << marks.tensor;
  }
  text << '\n';
}

void print_call(std::ostream& text, const Call& call) {
  text << "call: number " << call.numbers.number.to_double() << ", count " << call.numbers.count;
  for (const Input& input : call.inputs) {
    const Storage& storage = call.storages[input.storage];
    text << "\n  " << storage.dtype << Sizes(input.sizes) << " strides " << Sizes(input.strides)
         << " at " << input.offset << " in storage " << input.storage
         << (storage.skew > 0 ? ", misaligned" : "");
  }
  text << '\n';
}

}  // namespace

bool is_floating(DType dtype) {
  return ir::is_floating(dtype);
}

bool is_complex(DType dtype) {
  return ir::is_complex(dtype);
}

Tensor plain_view(const Tensor& tensor) {
  const Tensor unnamed = tensor.with_names({});
  return is_complex(tensor.dtype()) ? view_as_real(unnamed) : unnamed;
}

std::vector<double> parts_of(const Tensor& tensor) {
  return (is_complex(tensor.dtype()) ? plain_view(tensor) : tensor).to_vector();
}

Arguments make_arguments(const Call& call, Device device) {
  Random random(call.data_seed);
  Arguments arguments;
  for (const Storage& storage : call.storages) {
    arguments.storages.push_back(make_storage(random, storage, call, device));
  }
  for (const Input& input : call.inputs) {
    arguments.tensors.push_back(view_of(arguments.storages[input.storage], input));
  }
  return arguments;
}

Operands operands_of(const Step& step, const Tensors& slots, const Numbers& numbers) {
  Operands operands{{}, numbers};
  for (const Slot slot : step.operands) {
    operands.push_back(slots.at(slot));
  }
  return operands;
}

Tensors Program::run(Tensors inputs, const Numbers& numbers) const {
  Tensors slots = std::move(inputs);
  for (const Step& step : steps) {
    slots.push_back(step.apply ? step.apply(operands_of(step, slots, numbers)) : Tensor());
  }
  return slots;
}

Tensors Program::results(const Tensors& inputs, const Numbers& numbers) const {
  const Tensors slots = run(inputs, numbers);
  Tensors chosen;
  for (const Slot slot : outputs) {
    chosen.push_back(slots[slot]);
  }
  return chosen;
}

std::string to_string(const Program& program) {
  std::ostringstream text;
  print_options(text, program.options);
  for (const Tensor& example : program.examples) {
    text << "prepared for " << example.dtype() << example.sizes() << '\n';
  }
  for (const Call& call : program.calls) {
    print_call(text, call);
  }
  const Slot first = program.calls.front().inputs.size();
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    if (const Step& step = program.steps[index]; step.apply) {
      text << 't' << first + index << " = " << step.name;
      for (const Slot slot : step.operands) {
        text << " t" << slot;
      }
      text << '\n';
    }
  }
  text << "return";
  for (const Slot slot : program.outputs) {
    text << " t" << slot;
  }
  return text.str();
}

}  // namespace frit::fuzz
