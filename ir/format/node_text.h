#pragma once

#include <span>
#include <string>

#include "ir/format/value_names.h"
#include "ir/graph/graph.h"

// The pieces of a node's description that the text, dot and JSON forms share.
namespace frit::ir {

/// Such as "add(x, %1, alpha=2)". Arguments that have their defaults are left out.
std::string describe_operation(const Node& node, const ValueNames& names);

/// Such as "f32[s0, 4]" or "(f32[2], i64[2])".
std::string describe_results(const Node& node);

/// The shortest text that reads back as `value`, and never as an integer.
std::string describe_real(double value);

bool has_default_value(const Call<ValueId>& call, std::size_t parameter);

/// The texts, with ", " between them.
std::string comma_list(std::span<const std::string> texts);

}  // namespace frit::ir
