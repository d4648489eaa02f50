#include "frontend/compile/trace_arguments.h"

#include <utility>

#include "frontend/dispatch/access.h"
#include "ir/base/fail.h"

namespace frit::frontend {

TraceArguments::TraceArguments(Trace& trace, Signature& signature, detail::Leaves examples,
                               const Dynamism& dynamism)
    : trace_(trace),
      signature_(signature),
      dynamism_(dynamism),
      examples_(std::move(examples)),
      stand_ins_{.structure = examples_.structure} {
  for (std::size_t index = 0; index < examples_.tensors.size(); ++index) {
    stand_ins_.tensors.push_back(tensor_stand_in(fmt::format("arg{}", index), index));
  }
  for (std::size_t index = 0; index < examples_.scalars.size(); ++index) {
    stand_ins_.scalars.push_back(scalar_stand_in(fmt::format("scalar{}", index), index));
  }
}

Tensor TraceArguments::add_tensor(std::string name, Tensor example) {
  examples_.tensors.push_back(std::move(example));
  signature_.state_tensors.push_back(name);
  extend_signature(signature_, examples_, dynamism_, *ir::SymbolScope::current());
  return tensor_stand_in(std::move(name), examples_.tensors.size() - 1);
}

Scalar TraceArguments::add_scalar(std::string name, Scalar example) {
  examples_.scalars.push_back(std::move(example));
  signature_.state_scalars.push_back(name);
  extend_signature(signature_, examples_, dynamism_, *ir::SymbolScope::current());
  return scalar_stand_in(std::move(name), examples_.scalars.size() - 1);
}

Tensor TraceArguments::tensor_stand_in(std::string name, std::size_t position) {
  const TensorPattern& pattern = signature_.tensors[position];
  return trace_.add_input(std::move(name), pattern.type,
                          {InputSource::Kind::tensor_argument, position}, pattern.device);
}

Scalar TraceArguments::scalar_stand_in(std::string name, std::size_t position) {
  const ScalarPattern& pattern = signature_.scalars[position];
  if (pattern.integer.symbol) {
    return make_size(ir::SymInt::symbol(*pattern.integer.symbol, true));
  }
  Scalar scalar = examples_.scalars[position];
  if (pattern.kind == Scalar::Kind::floating) {
    const Tensor value = trace_.add_input(std::move(name), ir::TensorType::number(DType::f64),
                                          {InputSource::Kind::float_argument, position});
    const std::size_t term = trace_.float_guards().add(FloatGuards::Argument{position});
    detail::Access::traced(scalar) = std::make_shared<detail::TracedFloat>(
        detail::TracedFloat{trace_.symbol_owner(), value, {position}, {}, term});
  }
  return scalar;
}

}  // namespace frit::frontend
