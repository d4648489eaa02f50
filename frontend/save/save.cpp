#include "frontend/save/save.h"

#include <algorithm>
#include <set>
#include <utility>

#include "frontend/compile/interface.h"
#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/model/model_file.h"
#include "frontend/save/pruning/prune.h"
#include "frontend/trace/subgraph.h"
#include "ir/base/fail.h"

namespace frit::frontend {
namespace {

using detail::NamedLeaf;
using ir::Interface;
using Result = Interface::Result;

detail::Leaves outline(std::string structure, std::size_t tensors, std::size_t scalars) {
  detail::Leaves leaves{.structure = std::move(structure)};
  for (std::size_t position = 0; position < tensors; ++position) {
    leaves.tensors.push_back(Tensor::meta({position}));
  }
  for (std::size_t position = 0; position < scalars; ++position) {
    leaves.scalars.emplace_back(position);
  }
  return leaves;
}

std::optional<std::string> name_among(const runtime::NamedArrays& known,
                                      const runtime::Array& array) {
  for (const auto& [name, other] : known) {
    if (other.data == array.data && other.type() == array.type()) {
      return name;
    }
  }
  return std::nullopt;
}

/// Nested C++ results are saved flat: by name if they came from a map, and else by position.
Result flat_results(const detail::NamedLeaves& leaves, const Saver& saver) {
  const bool are_named = !leaves.empty() && std::ranges::all_of(leaves, [](const NamedLeaf& leaf) {
    return leaf.path.find_first_not_of("0123456789", 1) == 1;
  });
  Result all{are_named ? Result::Kind::dict : Result::Kind::tuple};
  std::size_t tensors = 0;
  std::size_t scalars = 0;
  for (const NamedLeaf& leaf : leaves) {
    if (leaf.kind == NamedLeaf::Kind::plain) {
      all.items.push_back({.kind = Result::Kind::value, .value = plain_value(leaf.value)});
    } else if (leaf.kind == NamedLeaf::Kind::tensor) {
      all.items.push_back({.kind = Result::Kind::output, .output = tensors++});
    } else {
      all.items.push_back(saver.scalar_result(scalars++));
    }
    all.items.back().name = are_named ? leaf.path.substr(1) : "";
  }
  return leaves.size() == 1 && leaves.front().path.empty() ? all.items.front() : all;
}

/// From the path ".1.0" to "arg1.0", or "cache.0".
std::string argument_name(const std::string& path, const std::vector<std::string>& names) {
  std::size_t digits = 0;
  const std::size_t parameter = std::stoul(path.substr(1), &digits);
  return parameter < names.size() ? names[parameter] + path.substr(1 + digits)
                                  : "arg" + path.substr(1);
}

/// The saved guards are the recorded ones with some symbols replaced, so they are matched in the
/// form that all the guards together give them.
std::vector<std::pair<ir::Guard, std::string>> sources_of_saved_guards(
    const Variant& variant, const std::vector<std::string>& sources) {
  const ir::SavedGraph& saved = variant.traced;
  const auto recorded = std::span(variant.guards).first(variant.guards_before_passes);
  const GraphScope scope(saved.symbols, recorded, saved.exact_layouts);
  std::vector<std::pair<ir::Guard, std::string>> found;
  for (const ir::Guard& guard : saved.guards) {
    const auto origin = std::ranges::find_if(recorded, [&](const ir::Guard& other) {
      return other.relation == guard.relation &&
             ir::canonical(other.left) == ir::canonical(guard.left) &&
             ir::canonical(other.right) == ir::canonical(guard.right);
    });
    const auto position = static_cast<std::size_t>(origin - recorded.begin());
    if (position < std::min(sources.size(), recorded.size()) && !sources[position].empty()) {
      found.emplace_back(guard, sources[position]);
    }
  }
  return found;
}

}  // namespace

Saver::Saver(std::shared_ptr<const Variant> variant) : variant_(std::move(variant)) {}

detail::Leaves Saver::argument_outline() const {
  const Signature& signature = variant_->signature;
  return outline(signature.structure, signature.tensors.size(), signature.scalars.size());
}

detail::Leaves Saver::result_outline() const {
  return outline(variant_->result_structure, variant_->traced.graph.outputs().size(),
                 variant_->result_scalars.size());
}

void Saver::add_tensor(std::string name, std::size_t position) {
  inputs_.push_back(variant_->traced.interface->inputs.at(position));
  inputs_.back().name = std::move(name);
}

void Saver::add_scalar(std::string name, std::size_t position) {
  add_tensor(std::move(name), variant_->signature.tensors.size() + position);
}

void Saver::add_constant(std::string name, ir::Argument value) {
  inputs_.push_back({.name = std::move(name), .value = std::move(value)});
}

Result Saver::scalar_result(std::size_t position) const {
  return variant_->traced.interface->returns.value_or(Result()).items.at(
      variant_->traced.graph.outputs().size() + position);
}

void Saver::save(const std::filesystem::path& path, Result returns,
                 const Settings& settings) const {
  check_model_path(path);
  const std::size_t leaves =
      variant_->signature.tensors.size() + variant_->signature.scalars.size();
  std::set<std::string> taken;
  for (const Interface::Input& input : inputs_) {
    if (input.name.empty() || !taken.insert(input.name).second) {
      fail(Error::Kind::argument, "save: each input needs a name of its own, unlike '{}'",
           input.name);
    }
  }

  ir::SavedGraph saved = variant_->traced;
  Interface interface{inputs_, std::move(returns), saved.interface->fixed_layouts,
                      settings.isolated_writes,
                      sources_of_saved_guards(*variant_, settings.guard_sources)};
  std::vector<std::optional<runtime::Array>> weights(variant_->sources.size());
  std::vector<runtime::Array*> arrays;
  for (Interface::Input input : std::span(saved.interface->inputs).subspan(leaves)) {
    const Tensor& captured = variant_->sources[input.placeholder.value_or(0)].captured;
    if (captured.defined()) {
      input.name = name_among(settings.known, array_of(captured)).value_or(input.name);
    }
    while (!taken.insert(input.name).second) {
      input.name += '_';
    }
    if (captured.defined()) {
      arrays.push_back(&weights[*input.placeholder].emplace(array_of(captured)));
    }
    interface.inputs.push_back(std::move(input));
  }
  saved.interface = std::make_shared<Interface>(std::move(interface));
  if (!settings.sources) {
    forget_sources(saved.graph);
  }
  bring_to_cpu(arrays);
  save_model(path, without_needless_data({std::move(saved), std::move(weights)}));
}

}  // namespace frit::frontend

void frit::detail::Function::save(const std::string& path, const std::vector<std::string>& names,
                                  LeafNamer of_arguments, LeafNamer of_results,
                                  SaveOptions options) const {
  frontend::Saver saver(cache().newest());
  const Leaves outline = saver.argument_outline();
  std::size_t tensors = 0;
  std::size_t scalars = 0;
  for (const NamedLeaf& leaf : of_arguments(outline)) {
    std::string name = frontend::argument_name(leaf.path, names);
    if (leaf.kind == NamedLeaf::Kind::tensor) {
      saver.add_tensor(std::move(name), tensors++);
    } else if (leaf.kind == NamedLeaf::Kind::scalar) {
      saver.add_scalar(std::move(name), scalars++);
    } else {
      saver.add_constant(std::move(name), frontend::plain_value(leaf.value));
    }
  }
  if (tensors != outline.tensors.size()) {
    fail(Error::Kind::argument,
         "save: the newest variant was compiled for `into`; reset the function, and call or "
         "prepare it");
  }
  saver.save(path, frontend::flat_results(of_results(saver.result_outline()), saver),
             {.sources = options.sources});
}
