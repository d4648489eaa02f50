#include "frontend/model/model.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/trace/replay.h"
#include "frontend/trace/run_graph.h"
#include "frontend/trace/trace.h"
#include "ir/base/dtypes.h"
#include "ir/format/node_text.h"

namespace frit {

bool frontend::is_tensor_or_number(const std::optional<ir::Argument>& value) {
  return !value ||
         !(std::holds_alternative<ir::None>(*value) || std::holds_alternative<std::string>(*value));
}

const ir::SymInt* frontend::varying_integer(const ir::Interface::Input& input) {
  const auto* form = input.value ? std::get_if<ir::SymInt>(&*input.value) : nullptr;
  return form != nullptr && !form->is_constant() ? form : nullptr;
}

namespace {

using detail::ModelState;
using frontend::is_tensor_or_number;
using frontend::varying_integer;
using Input = ir::Interface::Input;
using Result = ir::Interface::Result;

Scalar scalar_of(const ir::Argument& number, std::span<const ir::SymInt> symbols = {}) {
  if (const auto* integer = std::get_if<ir::SymInt>(&number)) {
    return frontend::make_size(frontend::bound(*integer, symbols));
  }
  const auto* real = std::get_if<double>(&number);
  return real != nullptr ? Scalar(*real) : Scalar(std::get<bool>(number));
}

std::string describe(const Scalar& scalar) {
  if (scalar.kind() == Scalar::Kind::floating) {
    return ir::describe_real(scalar.to_double());
  }
  const std::int64_t value = scalar.to_size();
  return scalar.kind() == Scalar::Kind::boolean ? fmt::format("{}", value != 0)
                                                : std::to_string(value);
}

/// Files of tensors hold no plain numbers, so a tensor of rank 0 will do for one.
Scalar as_scalar(const Operand& given, const std::string& name) {
  if (!given.is_tensor()) {
    return given.scalar();
  }
  const Tensor& tensor = given.tensor();
  if (tensor.rank() != 0 || ir::is_complex(tensor.dtype())) {
    fail(Error::Kind::argument, "input '{}' must be a number, got {}", name,
         to_string(frontend::type_of(tensor)));
  }
  if (ir::is_floating(tensor.dtype())) {
    return tensor.item();
  }
  if (tensor.dtype() == DType::u64 && tensor.item<std::int64_t>() < 0) {
    fail(Error::Kind::argument, "input '{}' must fit i64, got {}", name,
         tensor.item<std::uint64_t>());
  }
  return tensor.dtype() == DType::boolean ? Scalar(tensor.item<bool>())
                                          : Scalar(tensor.item<std::int64_t>());
}

/// An integer will do for a float.
Scalar widened(const Scalar& given, bool wants_float) {
  return wants_float && given.kind() == Scalar::Kind::integer ? given * 1.0 : given;
}

Tensor as_placeholder(const Operand& given, const Input& input, const ir::TensorType& type) {
  if (given.is_tensor() && !given.tensor().defined()) {
    fail(Error::Kind::argument, "input '{}' is an undefined tensor", input.name);
  }
  if (!given.is_tensor() && !type.is_number) {
    fail(Error::Kind::argument, "input '{}' must be {}, got a number", input.name, to_string(type));
  }
  return given.is_tensor() ? given.tensor()
                           : frontend::number_of(widened(given.scalar(), type.dtype == DType::f64));
}

void check_fixed(const Input& input, const ir::Argument& value, const Operand& given) {
  if (!is_tensor_or_number(value)) {
    const auto* text = std::get_if<std::string>(&value);
    fail(Error::Kind::argument, "the model was saved for '{}' = {}, so leave it out", input.name,
         text != nullptr ? fmt::format("'{}'", *text) : "None");
  }
  const Scalar wanted = scalar_of(value);
  const bool is_float = wanted.kind() == Scalar::Kind::floating;
  const Scalar actual = widened(as_scalar(given, input.name), is_float);
  const auto bits = [](const Scalar& real) {
    return std::bit_cast<std::uint64_t>(real.to_double());
  };
  if (actual.kind() != wanted.kind() ||
      (is_float ? bits(actual) != bits(wanted) : actual != wanted)) {
    fail(Error::Kind::argument, "the model was saved for '{}' = {}, got {}", input.name,
         describe(wanted), describe(actual));
  }
}

std::vector<Input> arguments_of(const frontend::ModelFile& file) {
  std::vector<Input> arguments;
  std::map<std::string, int> uses;
  for (const Input& input : file.saved.interface->inputs) {
    if (!input.is_random_key && !(input.placeholder && file.weights[*input.placeholder])) {
      arguments.push_back(input);
      ++uses[input.name];
    }
  }
  // An input whose name is not unique is known by the name that dumps give it.
  const ir::ValueNames printed(file.saved.graph);
  for (Input& input : arguments) {
    if (input.placeholder && (input.name.empty() || uses[input.name] > 1)) {
      input.name = printed.of_value(file.saved.graph.inputs()[*input.placeholder]);
    }
  }
  return arguments;
}

/// For each node, whether a write may reach its memory.
std::vector<bool> find_written(const ir::Graph& graph) {
  std::vector<bool> written(graph.nodes().size());
  for (std::size_t index = written.size(); index-- > 0;) {
    const ir::Node& node = graph.nodes()[index];
    if (node.kind == ir::Node::Kind::call &&
        (node.call.op->traits.writes ||
         (written[index] && (node.is_view || node.call.op->traits.may_copy)))) {
      written[node.call.operands.front().node] = true;
    }
  }
  return written;
}

Result returns_of(const ir::SavedGraph& saved) {
  Result all;
  for (std::size_t index = 0; index < saved.graph.outputs().size(); ++index) {
    all.items.push_back({.kind = Result::Kind::output, .output = index});
  }
  return saved.interface->returns.value_or(all.items.size() == 1 ? all.items.front() : all);
}

/// Recurses no deeper than JSON may nest.
void list_outputs(const Result& result, const std::string& name, std::vector<Result>& outputs) {
  if (result.kind == Result::Kind::output ||
      (result.kind == Result::Kind::value && is_tensor_or_number(result.value))) {
    outputs.push_back(result);
    outputs.back().name = name.empty() ? "output0" : name;
  }
  for (std::size_t index = 0; index < result.items.size(); ++index) {
    const Result& item = result.items[index];
    const std::string position = fmt::format("{}{}", name.empty() ? "output" : "", index);
    const std::string& key = item.name.empty() ? position : item.name;
    list_outputs(item, name.empty() ? key : fmt::format("{}.{}", name, key), outputs);
  }
}

std::vector<DynamicAxes> symbolic_axes(const ModelState& model) {
  std::vector<DynamicAxes> marks;
  for (const Input& input : model.arguments) {
    if (!input.placeholder) {
      continue;
    }
    const ir::TensorType& type = model.type_of(input);
    marks.push_back({marks.size()});
    for (std::int64_t axis = 0; axis < type.rank(); ++axis) {
      if (!type.sizes[axis].is_constant()) {
        marks.back().axes.push_back(axis);
      }
    }
  }
  return marks;
}

}  // namespace

namespace detail {

ModelState::ModelState(frontend::ModelFile file, Options options, Device place)
    : device(place),
      arguments(arguments_of(file)),
      returns(returns_of(file.saved)),
      body([this](const Leaves& given) {
        ir::Shape symbols;
        return replay(given, symbols);
      }) {
  saved = std::move(file.saved);
  for (std::optional<runtime::Array>& weight : file.weights) {
    weights_.push_back(weight ? frontend::make_tensor(*std::move(weight)) : Tensor());
  }
  list_outputs(returns, returns.kind == Result::Kind::output ? returns.name : "", outputs);
  const std::vector<bool> written = find_written(saved.graph);
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const Input& input = arguments[index];
    if (!positions_.emplace(input.name, index).second) {
      fail(Error::Kind::format, "two inputs are named '{}'", input.name);
    }
    if (input.placeholder && written[saved.graph.inputs()[*input.placeholder].node]) {
      written_arguments.push_back(index);
    }
  }
  if (options.dynamic_axes.empty()) {
    options.dynamic_axes = symbolic_axes(*this);
  }
  function = Function(std::move(options));
  std::vector<std::size_t> integers(std::ranges::count_if(arguments, varying_integer));
  std::iota(integers.begin(), integers.end(), 0);
  function.cache().mark_dynamic_scalars(std::move(integers));
}

frontend::ModelFile ModelState::file() const {
  frontend::ModelFile file{saved};
  for (const Tensor& weight : weights_) {
    file.weights.push_back(weight.defined() ? std::optional(frontend::array_of(weight))
                                            : std::nullopt);
  }
  return file;
}

const ir::TensorType& ModelState::type_of(const Input& input) const {
  return saved.graph.type_of(saved.graph.inputs()[input.placeholder.value()]);
}

std::size_t ModelState::position_of(const std::string& name) const {
  const auto position = positions_.find(name);
  if (position == positions_.end()) {
    std::vector<std::string> names(arguments.size());
    std::ranges::transform(arguments, names.begin(), &Input::name);
    fail(Error::Kind::argument, "the model has no input '{}'; it has {:.400}", name,
         ir::comma_list(names));
  }
  return position->second;
}

ModelState::Given ModelState::match(const Model::Inputs& inputs) const {
  Given given(arguments.size());
  for (const auto& [name, value] : inputs.items) {
    if (name.empty()) {
      continue;
    }
    if (std::exchange(given[position_of(name)], value)) {
      fail(Error::Kind::argument, "input '{}' is given twice", name);
    }
  }
  std::size_t next = 0;
  for (const auto& [name, value] : inputs.items) {
    if (!name.empty()) {
      continue;
    }
    while (next < given.size() && (given[next] || !is_tensor_or_number(arguments[next].value))) {
      ++next;
    }
    if (next == given.size()) {
      fail(Error::Kind::argument, "the model takes {} inputs, got {}",
           std::ranges::count_if(arguments, is_tensor_or_number, &Input::value),
           inputs.items.size());
    }
    given[next] = value;
  }
  return given;
}

Leaves ModelState::leaves_of(const Given& given) const {
  Leaves leaves;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const Input& input = arguments[index];
    const std::optional<Operand>& value = given[index];
    if (input.value && varying_integer(input) == nullptr) {
      if (value) {
        check_fixed(input, *input.value, *value);
      }
      if (input.placeholder) {
        leaves.tensors.push_back(frontend::number_of(scalar_of(*input.value)));
      }
    } else if (!value) {
      fail(Error::Kind::argument, "input '{}' is missing{}", input.name,
           input.weight ? ": it is a weight, and the file is a graph that holds none" : "");
    } else if (input.placeholder) {
      leaves.tensors.push_back(as_placeholder(*value, input, type_of(input)));
    } else {
      leaves.scalars.push_back(as_scalar(*value, input.name));
      if (leaves.scalars.back().kind() != Scalar::Kind::integer) {
        fail(Error::Kind::argument, "input '{}' must be an integer, got {}", input.name,
             describe(leaves.scalars.back()));
      }
    }
  }
  if (saved.interface->isolated_writes) {
    check_isolation(given);
  }
  return leaves;
}

void ModelState::check_isolation(const Given& given) const {
  const auto array_at = [&](std::size_t index) -> const runtime::Array* {
    const std::optional<Operand>& value = given[index];
    return value && value->is_tensor()
               ? std::get_if<runtime::Array>(&frontend::state_of(value->tensor()).content)
               : nullptr;
  };
  for (const std::size_t written : written_arguments) {
    for (std::size_t other = 0; other < given.size() && array_at(written) != nullptr; ++other) {
      if (other != written && array_at(other) != nullptr &&
          may_overlap(*array_at(written), *array_at(other))) {
        fail(Error::Kind::argument,
             "the model writes '{}', and needs it to be apart from '{}'; clone one",
             arguments[written].name, arguments[other].name);
      }
    }
  }
}

Leaves ModelState::replay(const Leaves& given, ir::Shape& symbols) const {
  const frontend::DefaultDevice scope(device.is_gpu() ? std::optional(device) : std::nullopt);
  frontend::Trace* const trace = frontend::Trace::current();
  const auto named = [trace](const Tensor& tensor, const std::string& name) {
    if (trace != nullptr) {
      trace->name_input(tensor, name);
    }
    return tensor;
  };
  std::vector<Tensor> inputs(weights_.size());
  std::vector<frontend::GivenInteger> integers;
  std::size_t tensors = 0;
  for (const Input& input : arguments) {
    if (input.placeholder) {
      inputs[*input.placeholder] = named(given.tensors[tensors++], input.name);
    } else if (const ir::SymInt* form = varying_integer(input)) {
      const Size value = given.scalars[integers.size()].to_size();
      integers.push_back({input.name, *form, frontend::sym_int_of(value)});
    }
  }
  for (const Input& input : saved.interface->inputs) {
    const std::size_t place = input.placeholder.value_or(0);
    if (input.is_random_key) {
      inputs[place] = input.is_flow_key ? frontend::Mode::current().flow_key(/*is_used=*/true)
                                        : frontend::random_key();
    } else if (input.weight && weights_[place].defined()) {
      inputs[place] = named(weights_[place], input.name);
    }
  }

  symbols.resize(saved.symbols.size());
  std::ranges::transform(saved.symbols, symbols.begin(), &ir::SavedSymbol::example);
  Leaves results;
  results.tensors =
      frontend::run_graph(saved.graph, inputs, integers, saved.guards, *saved.interface, symbols);
  if (trace != nullptr && saved.interface->fixed_layouts) {
    trace->pin_layouts();
  }
  for (const Result& output : outputs) {
    if (output.kind == Result::Kind::value) {
      results.scalars.push_back(scalar_of(output.value, symbols));
    }
  }
  return results;
}

std::vector<Tensor> ModelState::outputs_of(const Leaves& results) const {
  std::vector<Tensor> tensors;
  tensors.reserve(outputs.size());
  std::size_t scalars = 0;
  for (const Result& output : outputs) {
    tensors.push_back(output.kind == Result::Kind::output
                          ? results.tensors[output.output]
                          : frontend::number_of(results.scalars[scalars++]));
  }
  return tensors;
}

}  // namespace detail
}  // namespace frit
