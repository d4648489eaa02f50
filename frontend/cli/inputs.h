#pragma once

#include <frit/model.h>

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/model/model.h"

namespace frit::cli {

/// A value for each of a model's arguments; empty where there is none yet.
using Given = detail::ModelState::Given;

/// A source is FILE.safetensors, matched by name; NAME=FILE.npy; NAME=NUMBER; or FILE.npy, for the
/// first input left.
Given load_inputs(const detail::ModelState& model, const std::vector<std::string>& sources);

/// A value for each of the file's symbols: from the inputs that are given, or else from the file's
/// examples. Raises if a given tensor has the wrong type.
std::vector<std::int64_t> example_symbols(const detail::ModelState& model, const Given& given);

/// Raises, naming the inputs that are missing and that the file does not fix.
void require_inputs(const detail::ModelState& model, const Given& given);

/// Fills in what is missing with random values. Symbolic sizes and integers follow the inputs that
/// are given, or else the graph's examples.
Given with_random_inputs(const detail::ModelState& model, const Given& given, std::uint64_t seed);

Model::Inputs by_name(const detail::ModelState& model, const Given& given);

}  // namespace frit::cli
