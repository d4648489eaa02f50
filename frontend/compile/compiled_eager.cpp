#include "frontend/compile/compiled_eager.h"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "frontend/compile/dump.h"
#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/eager.h"
#include "ir/format/graph_text.h"
#include "ir/ops/primitives/primitives.h"
#include "runtime/eager/elements.h"
#include "runtime/eager/run.h"

namespace frit::frontend {
namespace {

using detail::Leaves;
using runtime::Array;

/// Visits the integers of a call that may be sizes. Those are passed to the compiled op as
/// arguments, so that they turn symbolic when they change.
void for_each_size(auto& call, const auto& visit) {
  for (std::size_t index = 0; index < call.arguments.size(); ++index) {
    const ir::Parameter::Kind kind = call.op->parameters[index].kind;
    if (kind == ir::Parameter::Kind::axis || kind == ir::Parameter::Kind::axes) {
      continue;
    }
    if (auto* size = std::get_if<ir::SymInt>(&call.arguments[index])) {
      visit(*size);
    } else if (auto* sizes = std::get_if<ir::Shape>(&call.arguments[index])) {
      std::ranges::for_each(*sizes, visit);
    }
  }
}

struct ArgumentText {
  std::string operator()(ir::None /*none*/) const { return {}; }
  std::string operator()(ir::OperandRange range) const { return std::to_string(range.count); }
  std::string operator()(bool flag) const { return flag ? "1" : "0"; }
  std::string operator()(const ir::SymInt& integer) const { return to_string(integer); }
  std::string operator()(double real) const {
    return std::to_string(std::bit_cast<std::uint64_t>(real));
  }
  std::string operator()(const ir::Shape& integers) const { return to_string(integers); }
  std::string operator()(DType dtype) const { return std::string(name_of(dtype)); }
  std::string operator()(const ir::Subgraph& graph) const {
    return fmt::format("{}:{}", graph.hash(), to_string(graph.graph()));
  }
  std::string operator()(const std::string& text) const {
    return fmt::format("{}:{}", text.size(), text);
  }
};

/// Calls with one key are served by the variants of one function.
std::string key_of(Device device, ir::Call<Array> call) {
  for_each_size(call, [](ir::SymInt& size) { size = 0; });
  std::string key = fmt::format("{} {}", to_string(device), call.op->name);
  for (const ir::Argument& argument : call.arguments) {
    key += fmt::format(" {}={}", argument.index(), std::visit(ArgumentText(), argument));
  }
  for (const Array& operand : call.operands) {
    key += fmt::format(" {}/{}", name_of(operand.dtype), operand.rank());
  }
  return key;
}

/// Floats are part of a key, so the keys are unbounded. Past a limit, all functions are dropped.
std::shared_ptr<VariantCache> function_for(Device device, const std::string& key) {
  constexpr std::size_t max_functions = 4096;
  // Past these, the CPU has its plain kernels.
  const int max_variants = device.is_gpu() ? INT_MAX : 32;
  // Never destroyed, so that it is still there for the destructors of other statics.
  static auto& functions = *new std::unordered_map<std::string, std::shared_ptr<VariantCache>>;
  static auto& mutex = *new runtime::ForkSafeMutex;
  const std::lock_guard lock(mutex);
  if (const auto found = functions.find(key); found != functions.end()) {
    return found->second;
  }
  const runtime::ForkDelay delay;
  if (functions.size() == max_functions) {
    functions.clear();
  }
  return functions[key] = std::make_shared<VariantCache>(Options{.max_variants = max_variants});
}

/// Compiles and runs `body`, whose arguments are the operands and sizes of `call`. What it writes
/// must not overlap another operand.
std::vector<Array> run_compiled(Device device, const ir::Call<Array>& call, const std::string& key,
                                const detail::Body& body) {
  Leaves arguments;
  for (const Array& operand : call.operands) {
    arguments.tensors.push_back(make_tensor(operand));
  }
  for_each_size(call,
                [&](const ir::SymInt& size) { arguments.scalars.emplace_back(size.constant()); });
  const detail::Body on_device = [&](const Leaves& given) {
    // A binding's hook would ask an interpreter that this thread may not hold.
    const SourceHook hook([] { return std::string(); });
    const DefaultDevice scope(device);
    return body(given);
  };
  const DumpFolder::Muted muted;
  const auto [variant, symbols] = function_for(device, key)->prepare(on_device, arguments);
  std::vector<Array> results;
  for (const Tensor& result : variant->run(variant->inputs_for(arguments), symbols, 0).tensors) {
    results.push_back(array_of(result));
  }
  return results;
}

/// The exponent of a `pow`, if it is one of the few numbers for which that has better code.
std::optional<Scalar> common_exponent(const ir::Call<Array>& call) {
  if (call.op->name != "pow" || !call.operands[1].is_number || call.operands[1].device.is_gpu() ||
      (call.operands[1].dtype != DType::i64 && call.operands[1].dtype != DType::f64)) {
    return std::nullopt;
  }
  const double value = runtime::eager::read_elements<double>(call.operands[1]).front();
  if (!(std::abs(value) <= 4) || 2 * value != std::trunc(2 * value)) {
    return std::nullopt;
  }
  return call.operands[1].dtype == DType::f64 ? Scalar(value)
                                              : Scalar(static_cast<std::int64_t>(value));
}

std::vector<Array> run_compiled(Device device, const ir::Call<Array>& call) {
  const std::optional<Scalar> exponent = common_exponent(call);
  const std::string key =
      key_of(device, call) + (exponent ? fmt::format(" ^{}", exponent->to_double()) : "");
  return run_compiled(device, call, key, [&](const Leaves& given) {
    ir::Call<Tensor> traced{call.op, given.tensors, call.arguments};
    std::size_t next = 0;
    for_each_size(traced,
                  [&](ir::SymInt& size) { size = sym_int_of(given.scalars[next++].to_size()); });
    if (exponent) {
      repoint(traced.operands[1], number_of(*exponent));
    }
    return Leaves{dispatch_call(traced)};
  });
}

std::vector<Array> write(Device device, ir::Call<Array> call) {
  if (Array& source = call.operands.back(); may_overlap(call.operands.front(), source)) {
    source = packed(source);
  }
  return run_compiled(device, call);
}

/// Whether a call on the CPU is enough work to repay a compile. The answer depends on the call
/// alone, so a repeated call gives the same bits.
bool repays_compiling(const ir::Call<Array>& call) {
  constexpr double least_work = 1 << 16;
  constexpr std::size_t most_operands = 16;
  // A result seldom has more elements than its operands have pairs.
  double largest = 0;
  double pairs = call.operands.empty() || call.operands.front().is_number ? least_work : 1;
  for (const Array& operand : call.operands) {
    largest = std::max(largest, static_cast<double>(operand.numel()));
    pairs *= static_cast<double>(operand.numel());
  }
  // A transform is a whole function, so it repays on smaller tensors.
  constexpr double least_transformed = 1 << 12;
  const bool is_transform = ir::role_of(call) == ir::prim::Role::transform;
  if (is_transform ? largest < least_transformed
                   : std::max(largest, pairs) < least_work || call.op == ir::op_named("number") ||
                         call.operands.size() > most_operands || call.op->is_primitive() ||
                         call.op->name.starts_with("empty")) {
    return false;
  }
  if (const char* setting = std::getenv("FRIT_COMPILED_EAGER");
      setting != nullptr && std::string_view(setting) == "0") {
    return false;
  }
  if (is_transform) {
    return true;
  }
  const ir::Results results = ir::infer(call.map(std::mem_fn(&Array::type)));
  if (call.op->traits.writes) {
    return largest >= least_work && !may_overlap_itself(call.operands.front());
  }
  if (results.are_views || results.types.empty()) {
    return false;
  }
  const auto elements = static_cast<double>(results.types.front().numel().constant());
  constexpr std::array<std::string_view, 6> products{"matmul", "mm",      "bmm",
                                                     "addmm",  "baddbmm", "linear"};
  const bool multiplies = std::ranges::count(products, call.op->name) > 0;
  // A multiply-add of a plain matmul costs several times less than an element of another op.
  const double work = multiplies ? elements * std::sqrt(largest) / 8 : elements;
  return std::max(largest, work) >= least_work;
}

class CompiledEager final : public Eager {
 public:
  constexpr CompiledEager() : Eager(Kind::eager) {}

  std::vector<Array> run_on_gpu(Device gpu, const ir::Call<Array>& call) override {
    const bool are_views = ir::infer(call.map(std::mem_fn(&Array::type))).are_views;
    if (call.op->traits.writes) {
      return write(gpu, call);
    }
    return are_views ? runtime::eager::run(call, nullptr) : run_compiled(gpu, call);
  }

 private:
  std::vector<Array> run_on_cpu(const ir::Call<Array>& call) override {
    try {
      if (repays_compiling(call)) {
        return call.op->traits.writes ? write({}, call) : run_compiled({}, call);
      }
    } catch (const Error& error) {
      // The compiler has limits that the plain kernels do not.
      if (error.kind() != Error::Kind::unsupported && error.kind() != Error::Kind::resource) {
        throw;
      }
    }
    return Eager::run_on_cpu(call);
  }
};

}  // namespace

Eager& default_mode() {
  static constinit CompiledEager mode;
  return mode;
}

Array packed(const Array& array) {
  const auto call = ir::make_call<Array>("clone", array);
  const detail::Body body = [](const Leaves& given) {
    return Leaves{{dispatch("contiguous", dispatch("clone", given.tensors.front()))}};
  };
  return run_compiled(array.device, call, "packed " + key_of(array.device, call), body).front();
}

std::vector<Array> run_primitive_on_gpu(const ir::Call<Array>& call) {
  return run_compiled(call.operands.front().device, call);
}

}  // namespace frit::frontend
