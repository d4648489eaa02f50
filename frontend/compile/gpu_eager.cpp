#include "frontend/compile/gpu_eager.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/eager.h"
#include "runtime/eager/indexing.h"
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
  std::string operator()(const ir::Subgraph& /*graph*/) const {
    fail(Error::Kind::unsupported, "a call that has a graph as an argument is not a GPU op");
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
std::shared_ptr<VariantCache> function_for(const std::string& key) {
  constexpr std::size_t max_functions = 4096;
  // Never destroyed, so that it is still there for the destructors of other statics.
  static auto& functions = *new std::unordered_map<std::string, std::shared_ptr<VariantCache>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = functions.find(key); found != functions.end()) {
    return found->second;
  }
  if (functions.size() == max_functions) {
    functions.clear();
  }
  return functions[key] = std::make_shared<VariantCache>(Options{.max_variants = INT_MAX});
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
  const auto [variant, symbols] = function_for(key)->prepare(on_device, arguments);
  std::vector<Array> results;
  for (const Tensor& result : variant->run(variant->inputs_for(arguments), symbols, 1).tensors) {
    results.push_back(array_of(result));
  }
  return results;
}

std::vector<Array> run_compiled(Device device, const ir::Call<Array>& call) {
  return run_compiled(device, call, key_of(device, call), [&call](const Leaves& given) {
    ir::Call<Tensor> traced{call.op, given.tensors, call.arguments};
    std::size_t next = 0;
    for_each_size(traced,
                  [&](ir::SymInt& size) { size = sym_int_of(given.scalars[next++].to_size()); });
    return Leaves{dispatch_call(traced)};
  });
}

std::vector<Array> write(Device device, ir::Call<Array> call) {
  if (Array& source = call.operands.back(); may_overlap(call.operands.front(), source)) {
    source = packed(source);
  }
  return run_compiled(device, call);
}

/// Scatters the position of each nonzero element to its rank among those elements. The positions of
/// the zeros all go to one extra slot, which is then cut off.
Array nonzero(const Array& array) {
  const DefaultDevice scope(array.device);
  Array unnamed = array;
  unnamed.names.clear();
  const Tensor flags = dispatch("reshape", dispatch("to", make_tensor(unnamed), DType::boolean),
                                Sizes{array.numel()});
  const Tensor counts = dispatch("cumsum", flags, Dim(0));
  const std::int64_t count =
      array.numel() == 0 ? 0 : dispatch("select", counts, Dim(0), -1).item<std::int64_t>();
  if (count == 0 || array.rank() == 0) {
    const Tensor columns = dispatch("zeros", Sizes{array.rank(), count}, DType::i64);
    return array_of(dispatch("transpose", columns, Dim(0), Dim(1)));
  }
  const Tensor places = dispatch("where", flags, dispatch("sub", counts, 1), count);
  const Tensor sent = dispatch("scatter", dispatch("zeros", Sizes{count + 1}, DType::i64), Dim(0),
                               places, dispatch("arange", array.numel()));
  Tensor positions = dispatch("narrow", sent, Dim(0), 0, count);
  std::vector<Tensor> columns(array.rank());
  for (std::int64_t axis = array.rank() - 1; axis > 0; --axis) {
    columns[axis] = dispatch("remainder", positions, array.sizes[axis]);
    positions = dispatch("floor_divide", positions, array.sizes[axis]);
  }
  columns.front() = positions;
  return array_of(dispatch("transpose", dispatch("stack", columns), Dim(0), Dim(1)));
}

class CompiledEager final : public Eager {
 public:
  constexpr CompiledEager() : Eager(Kind::eager) {}

  std::vector<Array> run_on_gpu(Device gpu, const ir::Call<Array>& call) override {
    if (call.op->name == "nonzero") {
      return {nonzero(call.operands.front())};
    }
    if (std::optional<Array> result = runtime::eager::run_if_sized_by_values(call, run_one)) {
      return {*std::move(result)};
    }
    const bool are_views = ir::infer(call.map(std::mem_fn(&Array::type))).are_views;
    if (call.op->traits.writes) {
      return write(gpu, call);
    }
    return are_views ? runtime::eager::run(call, nullptr) : run_compiled(gpu, call);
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

}  // namespace frit::frontend
