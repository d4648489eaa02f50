#include "passes/cpu/library/rows.h"

#include <algorithm>

namespace frit::passes {

std::vector<LibraryRow> cpu_library() {
  std::vector<LibraryRow> rows{
      {prim::Kind::sort},
      {prim::Kind::segment_reduce},
  };
  std::ranges::copy(cpu_attention_rows(), std::back_inserter(rows));
  std::ranges::copy(cpu_linalg_rows(), std::back_inserter(rows));
  std::ranges::copy(cpu_matmul_rows(), std::back_inserter(rows));
  std::ranges::copy(cpu_convolution_rows(), std::back_inserter(rows));
  return rows;
}

}  // namespace frit::passes
