#include "frontend/compare/reproducer.h"

#include <set>

#include "frontend/model/model_file.h"
#include "ir/format/interface.h"
#include "ir/types/layout.h"
#include "runtime/io/file.h"
#include "runtime/io/safetensors.h"

namespace frit::detail {
namespace {

/// In the metadata of a file of inputs.
constexpr const char* inputs_key = "frit.reproducer";

bool holds_reproducer_inputs(const std::string& path) {
  try {
    return runtime::read_safetensors_metadata(path).contains(inputs_key);
  } catch (const Error&) {
    return false;
  }
}

ir::Interface interface_for(const Reproducer& reproducer) {
  const ir::Graph& graph = reproducer.saved.graph;
  ir::Interface interface;
  std::set<std::string> taken;
  for (std::size_t index = 0; index < graph.inputs().size(); ++index) {
    const std::string& stem = graph.node_of(graph.inputs()[index]).name;
    ir::Interface::Input input{stem, index};
    for (std::size_t number = index; input.name.empty() || !taken.insert(input.name).second;) {
      input.name = fmt::format("{}_{}", stem, number++);
    }
    if (reproducer.frozen[index]) {
      input.weight = {input.name};
    }
    interface.inputs.push_back(std::move(input));
  }
  return interface;
}

}  // namespace

std::string Reproducer::to_json() const {
  ir::SavedGraph named = saved;
  named.interface = std::make_shared<ir::Interface>(interface_for(*this));
  return ir::to_json(named);
}

void Reproducer::save(const std::string& path, bool sources) const {
  check_reproducer_paths(path);
  Reproducer written = *this;
  if (!sources) {
    frontend::forget_sources(written.saved.graph);
  }
  runtime::NamedArrays arrays;
  for (const ir::Interface::Input& input : interface_for(*this).inputs) {
    const runtime::Array& array = inputs[input.placeholder.value()];
    // Safetensors has no c128.
    arrays[input.name] = array.dtype == DType::c128 ? array.view(as_parts(array.type())) : array;
  }
  const std::string inputs_path = inputs_path_for(path);
  // Neither file is replaced unless both could be written.
  std::optional<runtime::OutputFile> graph_file;
  runtime::with_path(path, [&] { graph_file.emplace(path).write(written.to_json()); });
  runtime::write_safetensors(inputs_path, arrays, {{inputs_key, "inputs"}});
  runtime::with_path(path, [&] { graph_file->commit(); });
}

std::string inputs_path_for(const std::string& graph_path) {
  constexpr std::string_view ending = ".json";
  if (!graph_path.ends_with(ending)) {
    fail(Error::Kind::argument, "the name of the graph's file must end in .json, got '{}'",
         graph_path);
  }
  return graph_path.substr(0, graph_path.size() - ending.size()) + ".safetensors";
}

void check_reproducer_paths(const std::string& graph_path) {
  namespace fs = std::filesystem;
  const std::string inputs_path = inputs_path_for(graph_path);
  std::error_code missing;
  if (fs::exists(fs::symlink_status(inputs_path, missing)) &&
      !(fs::exists(graph_path, missing) && holds_reproducer_inputs(inputs_path))) {
    fail(Error::Kind::argument,
         "the inputs of {} would replace {}, which is another file; remove that, or choose another "
         "name",
         graph_path, inputs_path);
  }
  for (const std::string& path : {graph_path, inputs_path}) {
    runtime::check_writable(path);
  }
}

}  // namespace frit::detail
