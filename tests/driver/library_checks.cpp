#include "driver/library_checks.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <sstream>

#include "driver/gpus.h"
#include "driver/mock/machine.h"
#include "support/tensors.h"

namespace frit::testing {

std::vector<Device> library_gpus() {
  return has_real_gpu() ? std::vector{test_gpu()} : mock_gpus();
}

Tensor noise(const Sizes& sizes, DType dtype) {
  static std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs must repeat.
  std::vector<double> values(Tensor::meta(sizes).numel());
  std::ranges::generate(values, [] { return std::normal_distribution()(random); });
  return make(sizes, values, dtype);
}

Tensors moved_to(Device device, Tensors tensors) {
  for (Tensor& each : tensors) {
    each = each.to(device);
  }
  return tensors;
}

OnGpu::OnGpu(Device gpu, Body body, const Options& options)
    : gpu_(gpu), body_(std::move(body)), function_(body_, options) {}

void OnGpu::check(const Tensors& arguments, double tolerance) const {
  const Tensors expected = body_(arguments);
  const Tensors actual = moved_to({}, function_(moved_to(gpu_, arguments)));
  REQUIRE_EQ(actual.size(), expected.size());
  for (std::size_t index = 0; index < actual.size(); ++index) {
    INFO("result ", index, " on ", to_string(gpu_));
    CHECK_EQ(actual[index].dtype(), expected[index].dtype());
    double largest = 0;
    for (const double value : expected[index].to_vector()) {
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    }
    const auto scaled = [largest](const Tensor& x) {
      return x.to(DType::f64) / (largest > 0 ? largest : 1);
    };
    check_same(scaled(actual[index]), scaled(expected[index]), tolerance);
  }
}

int OnGpu::steps(const std::string& start) const {
  const std::string program = dump("loops");
  std::istringstream lines(program.substr(0, program.find("\nreturn ")));
  int count = 0;
  for (std::string line; std::getline(lines, line);) {
    const bool matches = line.find(" = " + start) != std::string::npos ||
                         line.substr(line.find_first_not_of(' ')).starts_with(start);
    count += matches ? 1 : 0;
  }
  return count;
}

void OnGpu::check_compiled_once() const {
  const Stats stats = function_.stats();
  CHECK_MESSAGE(stats.compiles == 1, stats.recompile_reason);
}

void check_calls(Device gpu, const std::string& part, int count,
                 const std::function<void()>& action) {
  const MockMachine& machine = MockMachine::of(gpu.kind());
  const int before = machine.calls(part);
  action();
  if (!has_real_gpu()) {
    INFO("calls of ", part, " on ", to_string(gpu));
    CHECK_EQ(machine.calls(part) - before, count);
  }
}

}  // namespace frit::testing
