#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "ir/graph_json.h"
#include "runtime/safetensors.h"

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

/// The inputs whose names are in `weights` become weights. Those arrays have their placeholders'
/// types, and keep their strides and the memory that they share.
void save_model(const std::filesystem::path& path, ir::SavedGraph saved,
                const runtime::NamedArrays& weights);

}  // namespace frit::frontend
