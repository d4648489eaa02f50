#include "frontend/compile/interface.h"

#include <utility>

#include "ir/base/fail.h"

namespace frit::frontend {
namespace {

using ir::Interface;
using Result = Interface::Result;

Interface::Input scalar_input(const ScalarPattern& pattern, std::size_t position) {
  Interface::Input input{fmt::format("scalar{}", position)};
  if (pattern.kind == Scalar::Kind::boolean) {
    input.value = pattern.integer.value != 0;
  } else if (pattern.integer.symbol) {
    input.value = ir::canonical(ir::SymInt::symbol(*pattern.integer.symbol, true));
  } else if (pattern.kind == Scalar::Kind::integer) {
    input.value = ir::SymInt(pattern.integer.value);
  } else if (pattern.pinned_float) {
    input.value = *pattern.pinned_float;
  }
  return input;
}

/// A signature keeps symbolic strides in their order, which the layouts of results follow.
void guard_stride_order(const TensorPattern& pattern, std::vector<ir::Guard>& guards) {
  const auto magnitude = [&](std::size_t place) {
    const std::int64_t axis = pattern.order[place];
    return ir::canonical(pattern.type.strides[axis] * (pattern.strides[axis].value < 0 ? -1 : 1));
  };
  for (std::size_t place = 1; place < pattern.strides.size(); ++place) {
    if (!ir::provably_nonnegative(magnitude(place - 1) - magnitude(place))) {
      guards.push_back({magnitude(place), ir::Guard::Relation::at_most, magnitude(place - 1)});
    }
  }
}

Result tuple_of_results(const Variant& variant) {
  Result all;
  for (std::size_t index = 0; index < variant.traced.graph.outputs().size(); ++index) {
    all.items.push_back({.kind = Result::Kind::output, .output = index});
  }
  for (const auto& scalar : variant.result_scalars) {
    const auto* size = std::get_if<ir::SymInt>(&scalar);
    all.items.push_back(
        {.kind = Result::Kind::value,
         .value = size != nullptr ? ir::canonical(*size) : plain_value(std::get<Scalar>(scalar))});
  }
  return all;
}

}  // namespace

ir::Argument plain_value(const Scalar& scalar) {
  if (scalar.kind() == Scalar::Kind::floating) {
    return scalar.to_double();
  }
  const std::int64_t integer = scalar.to_size();
  return scalar.kind() == Scalar::Kind::boolean ? ir::Argument(integer != 0) : ir::SymInt(integer);
}

void add_interface(Variant& variant, bool reads_layouts) {
  const Signature& signature = variant.signature;
  Interface interface{.fixed_layouts = reads_layouts};
  interface.inputs.resize(signature.tensors.size());
  for (std::size_t index = 0; index < signature.scalars.size(); ++index) {
    interface.inputs.push_back(scalar_input(signature.scalars[index], index));
  }
  for (std::size_t index = 0; index < variant.sources.size(); ++index) {
    using enum InputSource::Kind;
    const InputSource& source = variant.sources[index];
    const std::size_t first = source.kind == float_argument ? signature.tensors.size() : 0;
    Interface::Input& input = source.kind == tensor_argument || source.kind == float_argument
                                  ? interface.inputs[first + source.argument]
                                  : interface.inputs.emplace_back();
    input.name = variant.input_name(index);
    input.placeholder = index;
    input.is_random_key = source.kind == random_key;
    input.is_flow_key = source.stream == KeyStream::flows;
    if (source.kind == captured) {
      input.weight = {input.name};
    }
  }
  if (!variant.result_scalars.empty()) {
    interface.returns = tuple_of_results(variant);
  }
  for (std::size_t index = 0; reads_layouts && index < signature.tensors.size(); ++index) {
    guard_stride_order(signature.tensors[index], variant.traced.guards);
  }
  variant.traced.interface = std::make_shared<Interface>(std::move(interface));
}

}  // namespace frit::frontend
