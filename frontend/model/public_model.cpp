// The public face of a loaded model.

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "frontend/compile/variant_cache.h"
#include "frontend/model/description.h"
#include "frontend/model/model.h"

namespace frit {
namespace {

using detail::Leaves;
using detail::ModelAccess;
using detail::ModelState;
using frontend::is_tensor_or_number;
using Result = ir::Interface::Result;

Leaves leaves_for(const Model& model, const Model::Inputs& inputs) {
  const ModelState& state = ModelAccess::state(model);
  return state.leaves_of(state.match(inputs));
}

}  // namespace

namespace detail {

Model ModelAccess::make(frontend::ModelFile file, Options options, LoadOptions weights,
                        Device device) {
  options.freeze = weights.freeze;
  Model model;
  model.state_ = std::make_shared<ModelState>(std::move(file), std::move(options), device);
  return model;
}

const ModelState& ModelAccess::state(const Model& model) {
  if (model.state_ == nullptr) {
    fail(Error::Kind::argument, "this frit::Model holds no model");
  }
  return *model.state_;
}

}  // namespace detail

Model::Inputs::Inputs(const NamedTensors& given) {
  for (const auto& [name, tensor] : given) {
    items.emplace_back(name, tensor);
  }
}

std::vector<Tensor> Model::operator()(const Inputs& inputs) const {
  const ModelState& state = ModelAccess::state(*this);
  return state.outputs_of(state.function.call(state.body, leaves_for(*this, inputs)));
}

void Model::prepare(const Inputs& inputs) const {
  const ModelState& state = ModelAccess::state(*this);
  frontend::VariantCache& cache = state.function.cache();
  const auto [variant, symbols] = cache.prepare(state.body, leaves_for(*this, inputs));
  variant->prepare();
  variant->pack_weights(symbols, cache.options().threads);
  // The compiler's freed memory lies between blocks that last, so malloc would keep it.
  malloc_trim(0);
}

std::vector<std::string> Model::input_names() const {
  std::vector<std::string> names;
  for (const ir::Interface::Input& input : ModelAccess::state(*this).arguments) {
    if (is_tensor_or_number(input.value)) {
      names.push_back(input.name);
    }
  }
  return names;
}

std::vector<std::string> Model::output_names() const {
  const std::vector<Result>& outputs = ModelAccess::state(*this).outputs;
  std::vector<std::string> names(outputs.size());
  std::ranges::transform(outputs, names.begin(), &Result::name);
  return names;
}

InputType Model::input_type(const std::string& name) const {
  const ModelState& state = ModelAccess::state(*this);
  const ir::Interface::Input& input = state.arguments[state.position_of(name)];
  if (!input.placeholder) {
    const bool is_bool = input.value && std::holds_alternative<bool>(*input.value);
    return {is_bool ? DType::boolean : DType::i64};
  }
  InputType type{state.type_of(input).dtype};
  for (const ir::SymInt& size : state.type_of(input).sizes) {
    type.sizes.push_back(size.is_constant() ? size.constant() : InputType::dynamic);
  }
  return type;
}

std::string Model::info() const {
  return frontend::describe(ModelAccess::state(*this));
}

Model Model::to(Device device) const {
  const ModelState& state = ModelAccess::state(*this);
  if (device == state.device) {
    return *this;
  }
  const Options& options = state.function.cache().options();
  return ModelAccess::make(frontend::moved_to(device, state.file()), options, {options.freeze},
                           device);
}

void Model::save(const std::string& path) const {
  frontend::check_model_path(path);
  frontend::save_model(path, frontend::moved_to({}, ModelAccess::state(*this).file()));
}

std::string Model::dump(std::string_view stage) const {
  const ModelState& state = ModelAccess::state(*this);
  return stage == "json" ? to_json(state.saved) : state.function.dump(stage);
}

Stats Model::stats() const {
  return ModelAccess::state(*this).function.stats();
}

Model load(const std::string& path, Options options, LoadOptions weights) {
  return ModelAccess::make(frontend::read_model(path), std::move(options), weights);
}

Report compare(const Tolerance& tolerance, const Model& model, const Model::Inputs& inputs) {
  const ModelState& state = ModelAccess::state(model);
  return detail::compare(state.function, state.body, leaves_for(model, inputs), tolerance);
}

Report compare(const Model& model, const Model::Inputs& inputs) {
  return compare(Tolerance{}, model, inputs);
}

Profile profile(const Model& model, const Model::Inputs& inputs) {
  const ModelState& state = ModelAccess::state(model);
  return detail::profile(state.function, state.body, leaves_for(model, inputs));
}

}  // namespace frit
