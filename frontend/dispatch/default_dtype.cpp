#include "frontend/dispatch/default_dtype.h"

#include <frit/ops/factories.h>

#include <algorithm>
#include <atomic>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/sized_by_data.h"
#include "ir/base/dtypes.h"
#include "ir/ops/promotion.h"

namespace frit {
namespace {

std::atomic<DType>& default_dtype() {
  static constinit std::atomic<DType> dtype = ir::default_float;
  return dtype;
}

bool is_inexact(const ir::TensorType& type) {
  return ir::category_of(type.dtype) >= ir::Category::floating;
}

/// The dtype that the rule falls back on in this call, if it does.
std::optional<DType> fallback_in(const ir::Call<ir::TensorType>& call) {
  const auto is_dtype = [](const ir::Argument& given) {
    return std::holds_alternative<DType>(given);
  };
  const auto decides = [](const ir::TensorType& type) {
    return is_inexact(type) && !type.is_number;
  };
  if (std::ranges::any_of(call.arguments, is_dtype) ||
      std::ranges::any_of(call.operands, decides)) {
    return std::nullopt;
  }
  const std::vector<ir::TensorType> results = ir::infer(call).types;
  if (results.empty() || results.front().is_number) {
    return std::nullopt;
  }
  const DType result = results.front().dtype;
  const bool compares_with_float =
      result == DType::boolean && call.op->rule == ir::op_named("lt")->rule &&
      call.op->name != "masked_fill" && std::ranges::any_of(call.operands, is_inexact);
  if (compares_with_float || result == ir::default_float) {
    return ir::default_float;
  }
  return result == DType::c64 ? std::optional(result) : std::nullopt;
}

}  // namespace

void set_default_dtype(DType dtype) {
  if (!ir::is_floating(dtype)) {
    fail(Error::Kind::dtype, "the default dtype must be a float, got {}", name_of(dtype));
  }
  default_dtype() = dtype;
}

DType get_default_dtype() {
  return default_dtype().load(std::memory_order_relaxed);
}

void frontend::apply_default_dtype(ir::Call<Tensor>& call) {
  const DType chosen = get_default_dtype();
  if (chosen == ir::default_float || !std::ranges::all_of(call.operands, &Tensor::defined) ||
      is_sized_by_data(call)) {
    return;
  }
  const std::optional<DType> fallback = fallback_in(call.map(type_of));
  if (!fallback) {
    return;
  }
  const DType dtype = ir::is_complex(*fallback) ? ir::promote(chosen, *fallback) : chosen;
  const std::vector<ir::Parameter>& parameters = call.op->parameters;
  const auto given = std::ranges::find(parameters, "dtype", &ir::Parameter::name);
  if (given != parameters.end()) {
    call.arguments[given - parameters.begin()] = dtype;
    return;
  }
  // One operand of this dtype promotes the rest.
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const auto* range = std::get_if<ir::OperandRange>(&call.arguments[index]);
    const std::string& name = parameters[index].name;
    if (range != nullptr && range->count > 0 && name != "condition" && name != "key") {
      Tensor& operand = call.operands[range->first];
      repoint(operand,
              dispatch("to", operand,
                       ir::is_complex(operand.dtype()) ? ir::promote(dtype, DType::c64) : dtype));
      return;
    }
  }
}

}  // namespace frit
