#pragma once

#include <frit/tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace frit::bench {

using Tensors = std::vector<Tensor>;

struct Work {
  std::function<Tensors(const Tensors&)> function;
  Tensors arguments;
};

struct Workload {
  std::string name;
  Work (*make)();
};

std::vector<Workload> all_workloads();

}  // namespace frit::bench
