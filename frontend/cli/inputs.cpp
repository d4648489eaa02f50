#include "frontend/cli/inputs.h"

#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <complex>
#include <random>

#include "frontend/access.h"
#include "frontend/replay.h"
#include "ir/dtypes.h"
#include "ir/json.h"
#include "ir/node_text.h"

namespace frit::cli {
namespace {

/// An input's name if that tells it from the others, and otherwise what dumps call it.
std::vector<std::string> input_names(const ir::Graph& graph) {
  std::map<std::string, int> uses;
  for (const ir::ValueId input : graph.inputs()) {
    ++uses[graph.node_of(input).name];
  }
  const ir::ValueNames printed(graph);
  std::vector<std::string> names;
  for (const ir::ValueId input : graph.inputs()) {
    const std::string& name = graph.node_of(input).name;
    names.push_back(name.empty() || uses[name] > 1 ? printed.of_value(input) : name);
  }
  return names;
}

class InputList {
 public:
  explicit InputList(const ir::Graph& graph) : names_(input_names(graph)), inputs_(names_.size()) {}

  /// False if the source is a path that names no input.
  bool add_by_name(const std::string& source) {
    if (source.ends_with(".safetensors")) {
      add_all(source);
      return true;
    }
    for (std::size_t index = 0; index < names_.size(); ++index) {
      if (source.starts_with(names_[index] + "=")) {
        set(index, load_npy(source.substr(names_[index].size() + 1)));
        return true;
      }
    }
    return false;
  }

  void add_next(const std::string& path) {
    const auto open = std::ranges::find_if_not(inputs_, &Tensor::defined);
    if (open == inputs_.end()) {
      fail(Error::Kind::argument, "{}: no input is left for it; the graph has {}", path,
           inputs_.size());
    }
    *open = load_npy(path);
  }

  [[nodiscard]] const std::vector<Tensor>& inputs() const { return inputs_; }

 private:
  /// Files of weights often hold more than a graph uses, so only a file with no match is an error.
  void add_all(const std::string& path) {
    const NamedTensors tensors = load_safetensors(path);
    bool matched = false;
    for (std::size_t index = 0; index < names_.size(); ++index) {
      if (const auto found = tensors.find(names_[index]); found != tensors.end()) {
        set(index, found->second);
        matched = true;
      }
    }
    if (!matched) {
      fail(Error::Kind::argument, "{}: none of its tensors has the name of an input", path);
    }
  }

  void set(std::size_t index, Tensor tensor) {
    if (inputs_[index].defined()) {
      fail(Error::Kind::argument, "input {} is given twice", ir::excerpt(names_[index]));
    }
    inputs_[index] = std::move(tensor);
  }

  std::vector<std::string> names_;
  std::vector<Tensor> inputs_;
};

std::vector<std::int64_t> symbols_for(const ir::SavedGraph& saved,
                                      const std::vector<Tensor>& given) {
  std::vector<std::int64_t> symbols = example_symbols(saved);
  for (std::size_t index = 0; index < given.size(); ++index) {
    const ir::TensorType& type = saved.graph.type_of(saved.graph.inputs()[index]);
    if (!given[index].defined() || given[index].rank() != type.rank()) {
      continue;
    }
    for (std::int64_t axis = 0; axis < type.rank(); ++axis) {
      const ir::Atom* atom = type.sizes[axis].as_atom();
      if (atom != nullptr && atom->kind == ir::Atom::Kind::symbol) {
        symbols.at(atom->id) = given[index].size(axis);
      }
    }
  }
  return symbols;
}

ir::TensorType concrete(ir::TensorType type, const std::vector<std::int64_t>& symbols) {
  const auto value_of = [&](const ir::SymInt& size) { return ir::evaluate(size, symbols); };
  std::ranges::transform(type.sizes, type.sizes.begin(), value_of);
  std::ranges::transform(type.strides, type.strides.begin(), value_of);
  type.offset = 0;
  return type;
}

/// Inclusive.
struct IntegerRange {
  int low;
  int high;
};

template <class Draw>
Tensor draw_values(std::int64_t count, DType dtype, const Draw& draw) {
  std::vector<decltype(draw())> values(count);
  std::ranges::generate(values, draw);
  return tensor(values, {count}, dtype);
}

Tensor random_values(std::int64_t count, DType dtype, IntegerRange range, std::mt19937_64& engine) {
  std::normal_distribution<double> normal;
  if (ir::is_complex(dtype)) {
    return draw_values(count, dtype, [&] { return std::complex{normal(engine), normal(engine)}; });
  }
  if (ir::is_floating(dtype)) {
    return draw_values(count, dtype, [&] { return normal(engine); });
  }
  range = dtype == DType::boolean ? IntegerRange{0, 1} : range;
  std::uniform_int_distribution<int> uniform(range.low, range.high);
  return draw_values(count, dtype, [&] { return uniform(engine); });
}

/// Keeps the order of the axes in memory, which decides what code is compiled.
Tensor random_tensor(const ir::TensorType& type, IntegerRange range, std::mt19937_64& engine) {
  const ir::TensorType layout = ir::TensorType::dense(type.dtype, type.sizes, stride_order(type));
  // Allocating first turns an absurd size into a clear error.
  const std::int64_t count = runtime::Array::allocate(layout).numel();
  const Tensor values = random_values(count, type.dtype, range, engine);
  return frontend::make_tensor(frontend::array_of(values).view(layout));
}

/// Whether the graph's indices and divisors are valid for these inputs.
bool passes_checks(const ir::SavedGraph& saved, std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) {
    input = clone(input);
  }
  try {
    frontend::run_graph(saved.graph, inputs, example_symbols(saved), saved.guards);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::index && error.kind() != Error::Kind::arithmetic) {
      throw;
    }
    return false;
  }
  return true;
}

}  // namespace

std::vector<Tensor> load_inputs(const ir::Graph& graph, const std::vector<std::string>& sources) {
  InputList list(graph);
  std::vector<std::string> unnamed;
  for (const std::string& source : sources) {
    if (!list.add_by_name(source)) {
      unnamed.push_back(source);
    }
  }
  for (const std::string& path : unnamed) {
    list.add_next(path);
  }
  return list.inputs();
}

void require_inputs(const ir::Graph& graph, const std::vector<Tensor>& inputs) {
  const std::vector<std::string> names = input_names(graph);
  std::vector<std::string> missing;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index].defined()) {
      missing.push_back(ir::excerpt(names[index]));
    }
  }
  if (!missing.empty()) {
    fail(Error::Kind::argument, "no --input gives {:.400}", ir::comma_list(missing));
  }
}

std::vector<Tensor> with_random_inputs(const ir::SavedGraph& saved,
                                       const std::vector<Tensor>& given, std::uint64_t seed) {
  // Integers may be indices or divisors, so their range narrows until the graph accepts them.
  constexpr std::array<IntegerRange, 5> ranges{{{0, 99}, {1, 99}, {0, 7}, {0, 1}, {0, 0}}};
  const std::vector<std::int64_t> symbols = symbols_for(saved, given);
  std::mt19937_64 engine(seed);
  std::vector<Tensor> inputs = given;
  for (const IntegerRange range : ranges) {
    bool drew_integers = false;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const ir::TensorType& type = saved.graph.type_of(saved.graph.inputs()[index]);
      if (!given[index].defined()) {
        inputs[index] = random_tensor(concrete(type, symbols), range, engine);
        drew_integers = drew_integers || ir::is_integer(type.dtype);
      }
    }
    if (!drew_integers || passes_checks(saved, inputs)) {
      break;
    }
  }
  return inputs;
}

std::vector<std::int64_t> example_symbols(const ir::SavedGraph& saved) {
  std::vector<std::int64_t> examples(saved.symbols.size());
  std::ranges::transform(saved.symbols, examples.begin(), &ir::SavedSymbol::example);
  return examples;
}

}  // namespace frit::cli
