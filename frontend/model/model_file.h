#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "ir/format/graph_json.h"
#include "runtime/io/safetensors.h"

// A model's file is a safetensors file of its weights, with the graph among the metadata. Being one
// file, it is replaced whole or not at all, and cannot be parted from its weights.
namespace frit::frontend {

struct ModelFile {
  ir::SavedGraph saved;
  /// For each of the graph's inputs, its value if the file holds one.
  std::vector<std::optional<runtime::Array>> weights;
};

/// Takes a bare graph too, which holds no weights.
ModelFile read_model(const std::filesystem::path& path);
/// The same, but each weight is an empty array. It is quick however large the file is.
ModelFile read_model_outline(const std::filesystem::path& path);

/// Weights that shared memory still do so on the device.
ModelFile moved_to(Device device, ModelFile model);

/// Raises if a model cannot be saved there, or if the suffix is that of another format.
void check_model_path(const std::filesystem::path& path);

/// The weights are on the CPU and have their placeholders' types. They keep their strides and the
/// memory that they share.
void save_model(const std::filesystem::path& path, ModelFile model);

/// Takes the lines and file names of the user's program off the nodes.
void forget_sources(ir::Graph& graph);

}  // namespace frit::frontend
