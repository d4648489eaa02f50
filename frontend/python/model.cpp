// Saving and loading. Python takes nested values apart and puts them together; what crosses here is
// flat inputs by name, and results as trees of (name, kind, content).

#include "frontend/model/model.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "frontend/python/values.h"
#include "frontend/save/save.h"
#include "runtime/io/file_kinds.h"

namespace frit::python {
namespace {

using detail::ModelAccess;
using detail::ModelState;
using Result = ir::Interface::Result;
using namespace nb::literals;

constexpr std::array<std::pair<Result::Kind, std::string_view>, 3> containers = {
    {{Result::Kind::tuple, "tuple"}, {Result::Kind::list, "list"}, {Result::Kind::dict, "dict"}}};

// Saving. See Saver::argument_outline for what stands for tensors and scalars.

std::optional<std::size_t> tensor_position(nb::handle leaf) {
  const std::optional<Imported> imported = import_tensor(leaf);
  return imported ? std::optional<std::size_t>(imported->tensor.size(0)) : std::nullopt;
}

bool is_scalar(nb::handle leaf) {
  return PyLong_CheckExact(leaf.ptr());
}

ir::Argument constant_of(nb::handle leaf) {
  if (PyBool_Check(leaf.ptr())) {
    return leaf.ptr() == Py_True;
  }
  return leaf.is_none() ? ir::Argument() : nb::cast<std::string>(leaf);
}

Result result_of(const frontend::Saver& saver, nb::handle tree) {
  const nb::object content = tree[2];
  const auto* container = std::ranges::find(containers, nb::cast<std::string>(tree[1]),
                                            [](const auto& entry) { return entry.second; });
  Result result;
  if (container != containers.end()) {
    result.kind = container->first;
    for (const nb::handle item : content) {
      result.items.push_back(result_of(saver, item));
    }
  } else if (const std::optional<std::size_t> position = tensor_position(content)) {
    result = {.kind = Result::Kind::output, .output = *position};
  } else if (is_scalar(content)) {
    result = saver.scalar_result(nb::cast<std::size_t>(content));
  } else {
    result = {.kind = Result::Kind::value, .value = constant_of(content)};
  }
  result.name = nb::cast<std::string>(tree[0]);
  return result;
}

void save(frontend::Saver saver, const std::string& path,
          const std::vector<std::pair<std::string, nb::object>>& inputs, nb::handle returns,
          const nb::dict& weights, bool isolated_writes, bool sources,
          std::vector<std::string> guard_sources) {
  for (const auto& [name, leaf] : inputs) {
    if (const std::optional<std::size_t> position = tensor_position(leaf)) {
      saver.add_tensor(name, *position);
    } else if (is_scalar(leaf)) {
      saver.add_scalar(name, nb::cast<std::size_t>(leaf));
    } else {
      saver.add_constant(name, constant_of(leaf));
    }
  }
  runtime::NamedArrays known;
  for (const auto [name, tensor] : weights) {
    known.emplace(nb::cast<std::string>(name), frontend::array_of(nb::cast<const Tensor&>(tensor)));
  }
  Result result = result_of(saver, returns);
  const nb::gil_scoped_release released;
  saver.save(path, std::move(result),
             {std::move(known), isolated_writes, sources, std::move(guard_sources)});
}

// Loading.

nb::object text_or_none(const ir::Argument& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? nb::cast(*text) : nb::none();
}

/// The content of a tensor or a number is its position among those that a call gives.
nb::tuple tree_of(const Result& result, std::size_t& numbers) {
  if (result.kind == Result::Kind::output) {
    return nb::make_tuple(result.name, "tensor", result.output);
  }
  if (result.kind == Result::Kind::value) {
    return frontend::is_tensor_or_number(result.value)
               ? nb::make_tuple(result.name, "number", numbers++)
               : nb::make_tuple(result.name, "constant", text_or_none(result.value));
  }
  nb::list items;
  for (const Result& item : result.items) {
    items.append(tree_of(item, numbers));
  }
  const auto* container =
      std::ranges::find(containers, result.kind, [](const auto& entry) { return entry.first; });
  return nb::make_tuple(result.name, std::string(container->second), items);
}

struct Call {
  Call(const nb::dict& given, Gradients gradients) {
    for (const auto [key, value] : given) {
      auto name = nb::cast<std::string>(key);
      if (const std::optional<Imported> imported = import_tensor(value, gradients)) {
        inputs.items.emplace_back(std::move(name), imported->tensor);
        library = std::max(library, imported->library);
      } else if (const std::optional<Scalar> scalar = import_scalar(value)) {
        inputs.items.emplace_back(std::move(name), *scalar);
      } else {
        fail(Error::Kind::argument, "input '{}' must be a tensor or a number, got {}", name,
             nb::inst_name(value).c_str());
      }
    }
  }

  Model::Inputs inputs;
  Library library = Library::none;
};

std::pair<std::vector<nb::object>, nb::list> call_model(const Model& model, const nb::dict& given) {
  const ModelState& state = ModelAccess::state(model);
  const Call call(given, Gradients::refuse);
  const ModelState::Given arguments = state.match(call.inputs);
  const detail::Leaves results =
      without_gil([&] { return state.function.call(state.body, state.leaves_of(arguments)); });
  for (const std::size_t position : state.written_arguments) {
    if (const auto& written = arguments[position]; written && written->is_tensor()) {
      note_write(written->tensor());
    }
  }
  nb::list numbers;
  for (const Scalar& scalar : results.scalars) {
    numbers.append(export_scalar(scalar));
  }
  return {export_tensors(results.tensors, call.library), numbers};
}

void construct(Model* self, const std::string& path,
               const std::vector<std::pair<std::size_t, std::vector<std::int64_t>>>& dynamic_axes,
               int threads, int max_variants, bool raise_at_max_variants, bool freeze) {
  Options options{.threads = threads,
                  .max_variants = max_variants,
                  .raise_at_max_variants = raise_at_max_variants};
  for (const auto& [tensor, axes] : dynamic_axes) {
    options.dynamic_axes.push_back({tensor, axes});
  }
  new (self) Model(without_gil([&] { return load(path, options, {freeze}); }));
}

std::vector<std::string> arguments_of(const Model& model) {
  const std::vector<ir::Interface::Input>& arguments = ModelAccess::state(model).arguments;
  std::vector<std::string> names(arguments.size());
  std::ranges::transform(arguments, names.begin(), &ir::Interface::Input::name);
  return names;
}

/// The arguments that are None or strings.
nb::dict constants_of(const Model& model) {
  nb::dict constants;
  for (const ir::Interface::Input& input : ModelAccess::state(model).arguments) {
    if (input.value && !frontend::is_tensor_or_number(input.value)) {
      constants[nb::cast(input.name)] = text_or_none(*input.value);
    }
  }
  return constants;
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<frontend::Saver>(module, "Saver").def("save", save);
  module.def("guard_count", [] {
    const ir::SymbolScope* scope = ir::SymbolScope::current();
    return scope != nullptr ? scope->guards().size() : 0;
  });
  module.def("is_onnx_file", [](const std::string& path) { return runtime::is_onnx_file(path); });
  module.def("check_model_path", [](const std::string& path) { frontend::check_model_path(path); });
  nb::class_<Model>(module, "Model")
      .def("__init__", construct, "path"_a, nb::kw_only(), "dynamic_axes"_a = nb::tuple(),
           "threads"_a = 0, "max_variants"_a = Options().max_variants,
           "raise_at_max_variants"_a = false, "freeze"_a = true)
      .def_prop_ro("input_names", &Model::input_names)
      .def_prop_ro("output_names", &Model::output_names)
      .def("info", &Model::info)
      .def("input_type",
           [](const Model& self, const std::string& name) {
             const InputType type = self.input_type(name);
             return std::pair(static_cast<int>(type.dtype), type.sizes);
           })
      .def(
          "to",
          [](const Model& self, const std::string& device) { return self.to(Device(device)); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("save", &Model::save, nb::call_guard<nb::gil_scoped_release>())
      .def("arguments", arguments_of)
      .def("constants", constants_of)
      .def("returns",
           [](const Model& self) {
             std::size_t numbers = 0;
             return tree_of(ModelAccess::state(self).returns, numbers);
           })
      .def("call", call_model)
      .def("prepare",
           [](const Model& self, const nb::dict& given) {
             const Call call(given, Gradients::ignore);
             without_gil([&] { self.prepare(call.inputs); });
           })
      .def(
          "compare",
          [](const Model& self, const nb::dict& given, std::optional<double> atol,
             std::optional<double> rtol) {
            const Call call(given, Gradients::refuse);
            return without_gil([&] { return compare({atol, rtol}, self, call.inputs); });
          },
          "inputs"_a, "atol"_a.none(), "rtol"_a.none())
      .def("profile",
           [](const Model& self, const nb::dict& given) {
             const Call call(given, Gradients::ignore);
             return without_gil([&] { return profile(self, call.inputs); });
           })
      .def(
          "dump", [](const Model& self, const std::string& stage) { return self.dump(stage); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("stats", &Model::stats);
}

}  // namespace frit::python
