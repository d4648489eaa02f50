#pragma once

// What the tests of the libraries share. They run on the mocks, or on the GPU that FRIT_TEST_GPU
// names, and compare with eager mode on the CPU.

#include <frit/frit.h>

#include <functional>
#include <string>
#include <vector>

namespace frit::testing {

using Tensors = std::vector<Tensor>;
using Body = std::function<Tensors(const Tensors&)>;

/// The real GPU, or else the mocks of both vendors.
std::vector<Device> library_gpus();

/// Normally distributed, and the same in every run.
Tensor noise(const Sizes& sizes, DType dtype = DType::f32);
Tensors moved_to(Device device, Tensors tensors);

/// A body, compiled for one GPU.
class OnGpu {
 public:
  OnGpu(Device gpu, Body body, const Options& options = {});

  /// Checks a call against the body on the CPU. The tolerance is relative to the largest element.
  void check(const Tensors& arguments, double tolerance) const;
  /// How many steps of the newest variant start with these words, such as "attention".
  [[nodiscard]] int steps(const std::string& start) const;
  [[nodiscard]] std::string dump(const std::string& stage) const { return function_.dump(stage); }
  void check_compiled_once() const;

 private:
  Device gpu_;
  Body body_;
  Compiled<Tensors(const Tensors&)> function_;
};

/// Checks how often `action` calls the entry points whose names hold `part`, if those are mocks.
void check_calls(Device gpu, const std::string& part, int count,
                 const std::function<void()>& action);

}  // namespace frit::testing
