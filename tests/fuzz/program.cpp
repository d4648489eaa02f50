#include "fuzz/program.h"

#include <cmath>
#include <sstream>

#include "fuzz/random.h"
#include "ir/dtypes.h"

namespace frit::fuzz {
namespace {

template <class Element>
Tensor random_tensor(Random& random, const Integers& sizes, DType dtype, std::int64_t rarity,
                     const std::vector<Element>& specials) {
  const std::int64_t lowest = ir::is_signed(dtype) ? -4 : 0;
  const std::int64_t highest = dtype == DType::boolean ? 1 : 4;
  std::vector<Element> values(Tensor::meta(sizes).numel());
  for (Element& value : values) {
    const bool is_special = rarity > 0 && random.one_in(rarity);
    value = is_special ? random.among(specials) : Element(random.between(lowest, highest));
  }
  return tensor(values, sizes, dtype);
}

Tensor make_storage(Random& random, const Input& input, std::int64_t rarity) {
  if (is_complex(input.dtype)) {
    Input part = input;
    part.dtype = ir::real_dtype(input.dtype);
    const Tensor real = make_storage(random, part, rarity);
    return complex(real, make_storage(random, part, rarity));
  }
  Integers sizes;
  for (const std::int64_t axis : input.order) {
    const std::int64_t size = axis == input.repeated_axis ? 1 : input.sizes[axis];
    sizes.push_back(axis == input.spaced_axis ? 2 * size + 1 : size);
  }
  if (is_floating(input.dtype)) {
    return random_tensor<double>(random, sizes, input.dtype, rarity,
                                 {NAN, INFINITY, -INFINITY, -0.0, 0.5, -2.5});
  }
  return random_tensor<std::int64_t>(
      random, sizes, input.dtype, rarity,
      {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, INT16_MIN, INT16_MAX, INT8_MIN, INT8_MAX, 200});
}

Tensor view_of(const Tensor& storage, const Input& input) {
  Integers inverse(input.order.size());
  for (std::size_t position = 0; position < inverse.size(); ++position) {
    inverse[input.order[position]] = static_cast<std::int64_t>(position);
  }
  Tensor result = permute(storage, inverse);
  if (input.spaced_axis) {
    result = slice(result, *input.spaced_axis, 1, {}, 2);
  }
  return expand(result, input.sizes);
}

}  // namespace

bool is_floating(DType dtype) {
  return ir::is_floating(dtype);
}

bool is_complex(DType dtype) {
  return ir::is_complex(dtype);
}

std::vector<double> parts_of(const Tensor& tensor) {
  return (is_complex(tensor.dtype()) ? view_as_real(tensor) : tensor).to_vector();
}

Arguments make_arguments(const Call& call, Device device) {
  Random random(call.data_seed);
  Arguments arguments;
  for (const Input& input : call.inputs) {
    if (input.repeats_first) {
      arguments.tensors.push_back(arguments.tensors.front());
      continue;
    }
    arguments.storages.push_back(make_storage(random, input, call.special_rarity).to(device));
    arguments.tensors.push_back(view_of(arguments.storages.back(), input));
  }
  return arguments;
}

Operands operands_of(const Step& step, const Tensors& slots, const Scalar& number) {
  Operands operands{{}, number};
  for (const Slot slot : step.operands) {
    operands.push_back(slots.at(slot));
  }
  return operands;
}

Tensors Program::run(Tensors inputs, const Scalar& number) const {
  Tensors slots = std::move(inputs);
  for (const Step& step : steps) {
    slots.push_back(step.apply(operands_of(step, slots, number)));
  }
  return slots;
}

Tensors Program::results(const Tensors& inputs, const Scalar& number) const {
  const Tensors slots = run(inputs, number);
  Tensors chosen;
  for (const Slot slot : outputs) {
    chosen.push_back(slots[slot]);
  }
  return chosen;
}

std::string to_string(const Program& program) {
  std::ostringstream text;
  for (const Call& call : program.calls) {
    text << (program.dynamic ? "dynamic call:" : "call:");
    for (const Tensor& input : make_arguments(call).tensors) {
      text << ' ' << input.dtype() << input.sizes() << " strides " << input.strides() << ',';
    }
    text << ' ' << call.number << '\n';
  }
  Slot next = program.calls.front().inputs.size();
  for (const Step& step : program.steps) {
    text << 't' << next++ << " = " << step.name;
    for (const Slot slot : step.operands) {
      text << " t" << slot;
    }
    text << '\n';
  }
  text << "return";
  for (const Slot slot : program.outputs) {
    text << " t" << slot;
  }
  return text.str();
}

}  // namespace frit::fuzz
