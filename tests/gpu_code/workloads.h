#pragma once

#include <frit/frit.h>

#include <functional>
#include <string>
#include <vector>

namespace frit::testing {

using Tensors = std::vector<Tensor>;
using TensorFunction = std::function<Tensors(const Tensors&)>;

/// One of the benchmark's kernels.
struct Workload {
  std::string name;
  TensorFunction function;
  Tensors arguments;
  /// Whether its main input is read in order, and so in 16-byte accesses.
  bool streams = true;
};

/// The large ones are past any cache, and their arguments have no values.
std::vector<Workload> workloads(bool are_large);

}  // namespace frit::testing
