#include "runtime/cpu/executable.h"

#include <algorithm>
#include <chrono>

#include "ir/base/fail.h"
#include "runtime/core/interrupts.h"
#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/library_calls.h"

namespace frit::runtime {
namespace {

/// Stores how long it lived, if it is given a place for that.
class StepTimer {
 public:
  explicit StepTimer(double* seconds)
      : seconds_(seconds), start_(seconds == nullptr ? Clock::time_point() : Clock::now()) {}
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;
  ~StepTimer() {
    if (seconds_ != nullptr) {
      *seconds_ = std::chrono::duration<double>(Clock::now() - start_).count();
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  double* seconds_;
  Clock::time_point start_;
};

/// One call.
class Run {
 public:
  Run(const ir::Program& program, std::span<const Array* const> inputs,
      std::span<const std::int64_t> symbols, int threads)
      : frame_(program, inputs, symbols, memory_), threads_(threads) {}

  [[nodiscard]] const Frame& frame() const { return frame_; }

  void launch(const ir::Launch& launch, KernelFunction kernel) {
    const std::int64_t items = frame_.value_of(launch.items);
    if (items <= 0) {
      return;
    }
    buffers_.resize(launch.buffers.size());
    std::ranges::transform(launch.buffers, buffers_.begin(),
                           [this](ir::BufferId id) { return frame_.address_of(id); });
    numbers_.clear();
    append(launch.sizes);
    const std::int64_t cost = std::max<std::int64_t>(frame_.value_of(launch.item_cost), 1);
    const int workers = worker_count(items, cost, threads_);
    const std::int64_t scratch_bytes = memory_.padded(frame_.value_of(launch.scratch_bytes));
    const auto scratch = scratch_bytes == 0
                             ? nullptr
                             : allocate_temporary((ir::SymInt(scratch_bytes) * workers).constant());
    faults_.assign(workers, {});
    parallel_for(items, cost, workers, [&](std::int64_t begin, std::int64_t end, int worker) {
      kernel(buffers_.data(), numbers_.data(), begin, end, scratch.get() + (worker * scratch_bytes),
             &faults_[worker]);
    });
    for (const Fault& fault : faults_) {
      if (fault.check != 0) {
        throw error_of(frame_.resolved(launch.failures[fault.check - 1]), fault.value);
      }
    }
  }

 private:
  void append(const ir::Shape& shape) {
    for (const ir::SymInt& each : shape) {
      numbers_.push_back(frame_.value_of(each));
    }
  }

  Memory memory_;
  Frame frame_;
  int threads_;
  detail::SmallVector<std::byte*, 32> buffers_;
  detail::SmallVector<std::int64_t, 32> numbers_;
  detail::SmallVector<Fault, 16> faults_;
};

}  // namespace

Executable::Executable(ir::Program program, MachineCode code)
    : program_(std::move(program)), code_(std::move(code)) {}

Results Executable::run(std::span<const Array* const> inputs, std::span<const std::int64_t> symbols,
                        int threads, std::span<double> step_seconds) const {
  Run run(program_, inputs, symbols, threads);
  InterruptPoll poll(program_.steps.size() > 1);
  for (std::size_t index = 0; index < program_.steps.size(); ++index) {
    if (index > 0) {
      poll.between_steps();
    }
    const StepTimer timer(step_seconds.empty() ? nullptr : &step_seconds[index]);
    if (const auto* launch = std::get_if<ir::Launch>(&program_.steps[index])) {
      run.launch(*launch, code_.kernels[launch->kernel]);
    } else {
      const auto rest = std::span(program_.steps).subspan(index);
      index += run_library_call(rest, {code_, run.frame(), threads}) - 1;
    }
  }
  return run.frame().results(inputs);
}

}  // namespace frit::runtime
