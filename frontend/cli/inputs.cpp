#include "frontend/cli/inputs.h"

#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <complex>
#include <random>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/tensor/files.h"
#include "ir/base/dtypes.h"
#include "ir/format/json.h"
#include "ir/format/node_text.h"
#include "runtime/io/npz.h"
#include "runtime/io/shards.h"

namespace frit::cli {
namespace {

using detail::ModelState;
using Input = ir::Interface::Input;

template <class Number>
std::optional<Scalar> parse_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional<Scalar>(number) : std::nullopt;
}

Operand number_or_file(const std::string& text) {
  if (text == "true" || text == "false") {
    return text == "true";
  }
  for (const auto parse : {parse_as<std::int64_t>, parse_as<double>}) {
    if (const std::optional<Scalar> number = parse(text)) {
      return *number;
    }
  }
  return load_npy(text);
}

class InputList {
 public:
  explicit InputList(const ModelState& model)
      : arguments_(model.arguments), given_(arguments_.size()) {}

  /// False if the source is a path that names no input.
  bool add_by_name(const std::string& source) {
    if (source.ends_with(".safetensors") || source.ends_with(".index.json")) {
      add_all(source, runtime::read_checkpoint);
      return true;
    }
    if (source.ends_with(".npz")) {
      add_all(source, runtime::read_npz);
      return true;
    }
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      const std::string prefix = arguments_[index].name + "=";
      if (source.starts_with(prefix)) {
        set(index, number_or_file(source.substr(prefix.size())));
        return true;
      }
    }
    return false;
  }

  void add_next(const std::string& path) {
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      if (!given_[index] && frontend::is_tensor_or_number(arguments_[index].value)) {
        set(index, load_npy(path));
        return;
      }
    }
    fail(Error::Kind::argument, "{}: no input is left for it; the graph has {}", path,
         arguments_.size());
  }

  [[nodiscard]] const Given& given() const { return given_; }

 private:
  /// Files of weights often hold more than a graph uses, so only a file with no match is an error.
  void add_all(const std::string& path, frontend::FileReader read) {
    const auto [tensors, unreadable] = read(path, [this](const std::string& name) {
      return std::ranges::count(arguments_, name, &Input::name) > 0;
    });
    if (!unreadable.empty()) {
      fail(Error::Kind::unsupported, "{}: {}", path, unreadable.begin()->second);
    }
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      if (const auto found = tensors.find(arguments_[index].name); found != tensors.end()) {
        set(index, frontend::make_tensor(found->second));
      }
    }
    if (tensors.empty()) {
      fail(Error::Kind::argument, "{}: none of its tensors has the name of an input", path);
    }
  }

  void set(std::size_t index, Operand value) {
    if (std::exchange(given_[index], std::move(value))) {
      fail(Error::Kind::argument, "input {} is given twice", ir::excerpt(arguments_[index].name));
    }
  }

  const std::vector<Input>& arguments_;
  Given given_;
};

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
  InputList list(model);
  std::vector<std::string> unnamed;
  for (const std::string& source : sources) {
    if (!list.add_by_name(source)) {
      unnamed.push_back(source);
    }
  }
  for (const std::string& path : unnamed) {
    list.add_next(path);
  }
  return list.given();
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
