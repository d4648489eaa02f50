#include "frontend/cli/inputs.h"

#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <complex>
#include <numeric>
#include <random>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/sandbox.h"
#include "ir/base/dtypes.h"
#include "ir/format/json.h"
#include "ir/format/node_text.h"
#include "runtime/io/command_files.h"
#include "runtime/io/npz.h"

namespace frit::cli {
namespace {

using detail::ModelState;
using Input = ir::Interface::Input;

Operand operand_of(const runtime::Array& array) {
  const Tensor tensor = frontend::make_tensor(array);
  if (!array.is_number) {
    return tensor;
  }
  if (array.dtype == DType::boolean) {
    return tensor.item<bool>();
  }
  return array.dtype == DType::i64 ? Scalar(tensor.item<std::int64_t>())
                                   : Scalar(tensor.item<double>());
}

std::vector<std::int64_t> symbols_for(const ModelState& model, const Given& given) {
  std::vector<std::int64_t> symbols(model.saved.symbols.size());
  std::ranges::transform(model.saved.symbols, symbols.begin(), &ir::SavedSymbol::example);
  const auto bind = [&symbols](const ir::SymInt& form, std::int64_t value) {
    const ir::Atom* atom = form.as_atom();
    if (atom != nullptr && atom->kind == ir::Atom::Kind::symbol) {
      symbols.at(atom->id) = value;
    }
  };
  for (std::size_t index = 0; index < given.size(); ++index) {
    const Input& input = model.arguments[index];
    const std::optional<Operand>& value = given[index];
    const ir::SymInt* const integer = frontend::varying_integer(input);
    if (value && integer != nullptr && !value->is_tensor()) {
      bind(*integer, value->scalar().to_size());
    } else if (value && input.placeholder && value->is_tensor()) {
      const ir::Shape& forms = model.type_of(input).sizes;
      const Sizes sizes = value->tensor().sizes();
      for (std::size_t axis = 0; axis < forms.size() && forms.size() == sizes.size(); ++axis) {
        bind(forms[axis], sizes[axis]);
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
Tensor random_tensor(ir::TensorType layout, bool keeps_strides, IntegerRange range,
                     std::mt19937_64& engine) {
  if (!keeps_strides) {
    layout = ir::TensorType::dense(layout.dtype, layout.sizes, stride_order(layout));
  }
  // Allocating first turns an absurd size into a clear error.
  const runtime::ByteRange bytes = byte_range(runtime::Array::allocate(layout));
  const auto width = static_cast<std::int64_t>(size_of(layout.dtype));
  const Tensor values =
      random_values((bytes.end - bytes.begin) / width, layout.dtype, range, engine);
  layout.offset = -bytes.begin / width;
  return frontend::make_tensor(frontend::array_of(values).view(layout));
}

/// Whether the graph's indices and divisors are valid for these inputs.
bool passes_checks(const ModelState& model, const Given& given) {
  const detail::Leaves leaves = model.leaves_of(given);
  // It undoes what the graph writes.
  frontend::Sandbox sandbox({}, {}, {});
  const frontend::Sandbox::Entered entered(sandbox);
  try {
    model.body(leaves);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::index && error.kind() != Error::Kind::arithmetic) {
      throw;
    }
    return false;
  }
  return true;
}

}  // namespace

Given load_inputs(const ModelState& model, const std::vector<std::string>& sources) {
  // A file that names no input must not go to one that is None or a string.
  std::vector<std::size_t> order(model.arguments.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](std::size_t index) {
    return frontend::is_tensor_or_number(model.arguments[index].value);
  });
  std::vector<std::string> names(order.size());
  std::ranges::transform(order, names.begin(),
                         [&](std::size_t index) { return model.arguments[index].name; });
  const auto arrays = runtime::read_inputs(names, sources, runtime::read_npz);
  Given given(order.size());
  for (std::size_t index = 0; index < order.size(); ++index) {
    if (const std::optional<runtime::Array>& array = arrays[index]) {
      given[order[index]] = operand_of(*array);
    }
  }
  return given;
}

std::vector<std::int64_t> example_symbols(const ModelState& model, const Given& given) {
  std::vector<std::int64_t> symbols = symbols_for(model, given);
  for (std::size_t index = 0; index < given.size(); ++index) {
    const Input& input = model.arguments[index];
    const std::optional<Operand>& value = given[index];
    if (!value || !value->is_tensor() || !input.placeholder) {
      continue;
    }
    const ir::TensorType type = frontend::type_of(value->tensor());
    if (const ir::TensorType wanted = concrete(model.type_of(input), symbols);
        type.dtype != wanted.dtype || type.sizes != wanted.sizes) {
      fail(Error::Kind::argument, "input '{}' must be {}, got {}", input.name,
           to_string(model.type_of(input)), to_string(type));
    }
  }
  return symbols;
}

void require_inputs(const ModelState& model, const Given& given) {
  std::vector<std::string> missing;
  for (std::size_t index = 0; index < given.size(); ++index) {
    const Input& input = model.arguments[index];
    if (!given[index] && (!input.value || frontend::varying_integer(input) != nullptr)) {
      missing.push_back(ir::excerpt(input.name));
    }
  }
  if (!missing.empty()) {
    fail(Error::Kind::argument, "no --input gives {:.400}", ir::comma_list(missing));
  }
}

Given with_random_inputs(const ModelState& model, const Given& given, std::uint64_t seed) {
  // Integers may be indices or divisors, so their range narrows until the graph accepts them.
  constexpr std::array<IntegerRange, 5> ranges{{{0, 99}, {1, 99}, {0, 7}, {0, 1}, {0, 0}}};
  const std::vector<std::int64_t> symbols = symbols_for(model, given);
  const bool keeps_strides = model.saved.interface->fixed_layouts;
  std::mt19937_64 engine(seed);
  Given inputs = given;
  for (const IntegerRange range : ranges) {
    bool drew_integers = false;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const Input& input = model.arguments[index];
      if (given[index]) {
        continue;
      }
      if (const ir::SymInt* integer = frontend::varying_integer(input)) {
        inputs[index] = evaluate(*integer, symbols);
      } else if (!input.value) {
        const ir::TensorType type = concrete(model.type_of(input), symbols);
        inputs[index] = random_tensor(type, keeps_strides, range, engine);
        drew_integers = drew_integers || ir::is_integer(type.dtype);
      }
    }
    if (!drew_integers || passes_checks(model, inputs)) {
      break;
    }
  }
  return inputs;
}

Model::Inputs by_name(const ModelState& model, const Given& given) {
  Model::Inputs inputs;
  for (std::size_t index = 0; index < given.size(); ++index) {
    if (const std::optional<Operand>& value = given[index]) {
      inputs.items.emplace_back(model.arguments[index].name, *value);
    }
  }
  return inputs;
}

}  // namespace frit::cli
