#pragma once

#include <string>

#include "ir/ops/op.h"

namespace frit::ir {

/// Parses the schema of a row. A malformed one is an internal error.
OpInfo parse_row(const OpRow& row);

/// The parameter's kind as a schema spells it, such as "int[]?".
std::string spelling_of(const Parameter& parameter);

}  // namespace frit::ir
