#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph_json.h"

namespace frit::cli {

/// One tensor for each input of the graph; undefined where no file gives it. A source is
/// FILE.safetensors, matched by name; NAME=FILE.npy; or FILE.npy, for the first input left.
std::vector<Tensor> load_inputs(const ir::Graph& graph, const std::vector<std::string>& sources);

/// Raises, naming the inputs that are undefined.
void require_inputs(const ir::Graph& graph, const std::vector<Tensor>& inputs);

/// Replaces the undefined inputs with random ones, whose symbolic sizes follow the other inputs or
/// else the graph's examples.
std::vector<Tensor> with_random_inputs(const ir::SavedGraph& saved,
                                       const std::vector<Tensor>& given, std::uint64_t seed);

std::vector<std::int64_t> example_symbols(const ir::SavedGraph& saved);

}  // namespace frit::cli
