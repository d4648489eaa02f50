#pragma once

#include <vector>

#include "ir/op.h"

// The op table, one family a file.
namespace frit::ir {

std::vector<OpRow> primitive_rows();

}  // namespace frit::ir
