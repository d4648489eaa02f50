#pragma once

#include <vector>

#include "passes/graph/select_library_calls.h"

namespace frit::passes {

/// The CPU's ways to serve each library call, in order of preference.
std::vector<LibraryRow> cpu_library();

/// The parts of that table that have files of their own.
std::vector<LibraryRow> cpu_attention_rows();
std::vector<LibraryRow> cpu_linalg_rows();
std::vector<LibraryRow> cpu_matmul_rows();
std::vector<LibraryRow> cpu_convolution_rows();

}  // namespace frit::passes
