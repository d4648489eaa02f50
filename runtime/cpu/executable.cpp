#include "runtime/cpu/executable.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>

#include "ir/base/fail.h"
#include "runtime/core/cursor.h"
#include "runtime/core/interrupts.h"
#include "runtime/core/team.h"
#include "runtime/core/threads.h"
#include "runtime/core/workspace.h"
#include "runtime/cpu/library_calls.h"
#include "runtime/cpu/watched_launch.h"

namespace frit::runtime {
namespace {

/// Adds the time for which it lived to a total, if it is given one.
class StepTimer {
 public:
  explicit StepTimer(double* seconds)
      : seconds_(seconds), start_(seconds == nullptr ? Clock::time_point() : Clock::now()) {}
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;
  ~StepTimer() {
    if (seconds_ != nullptr) {
      *seconds_ += std::chrono::duration<double>(Clock::now() - start_).count();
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
  Run(const ir::Program& program, const MachineCode& code, std::span<const Array* const> inputs,
      std::span<const std::int64_t> symbols, int threads, std::span<double> step_seconds)
      : code_(code),
        frame_(program, inputs, symbols, memory_),
        threads_(threads),
        step_seconds_(step_seconds) {
    if (!step_seconds.empty()) {
      std::ranges::fill(step_seconds, 0);
      for (const ir::Step* leaf : reachable_leaves(program.steps, symbols)) {
        positions_.emplace(leaf, positions_.size());
      }
    }
  }

  [[nodiscard]] Frame& frame() { return frame_; }

  /// Performs the cursor's next step.
  void advance(Cursor& cursor) {
    if (!cursor.perform_control_flow([](const std::byte* flag) { return *flag != std::byte{0}; })) {
      cursor.advance(perform(cursor.steps()));
    }
  }

  /// Runs the first step, and any that join it. Returns how many ran.
  std::size_t perform(std::span<const ir::Step> steps) {
    // A size that depends on data may lead to a branch that was not foreseen, which is not timed.
    const auto position = positions_.find(steps.data());
    const StepTimer timer(position == positions_.end() ? nullptr
                                                       : &step_seconds_[position->second]);
    std::size_t count = 1;
    if (const auto* first = std::get_if<ir::Launch>(&steps.front())) {
      launch(*first, code_.kernels[first->kernel]);
    } else if (const ir::BindSize* binding = ir::size_binding_in(steps.front())) {
      const ir::Strided& size = std::get<ir::LibraryCall>(steps.front()).operands.front();
      std::int64_t value = 0;
      std::memcpy(&value, frame_.address_of(size, DType::i64), sizeof(value));
      frame_.bind(*binding, value, memory_);
    } else {
      count = run_library_call(steps, {code_, frame_, threads_});
    }
    return count;
  }

 private:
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
    const auto run_items = [&](std::int64_t begin, std::int64_t end, int worker) {
      kernel(buffers_.data(), numbers_.data(), begin, end, scratch.get() + (worker * scratch_bytes),
             &faults_[worker]);
    };
    if (code_.has_recurrence[launch.kernel]) {
      run_watched(items, threads_, faults_, run_items);
    } else if (workers == 1) {
      run_items(0, items, 0);
    } else {
      parallel_for(items, cost, threads_, run_items);
    }
    for (const Fault& fault : faults_) {
      if (fault.check != 0) {
        throw error_of(frame_.resolved(launch.failures[fault.check - 1]), fault.value);
      }
    }
  }

  void append(const ir::Shape& shape) {
    for (const ir::SymInt& each : shape) {
      numbers_.push_back(frame_.value_of(each));
    }
  }

  const MachineCode& code_;
  Memory memory_;
  Frame frame_;
  int threads_;
  std::span<double> step_seconds_;
  /// Of each step among `step_seconds_`.
  std::map<const ir::Step*, std::size_t> positions_;
  detail::SmallVector<std::byte*, 32> buffers_;
  detail::SmallVector<std::int64_t, 32> numbers_;
  detail::SmallVector<Fault, 16> faults_;
};

}  // namespace

Executable::Executable(ir::Program program, MachineCode code)
    : program_(std::move(program)),
      code_(std::move(code)),
      has_many_steps_(ir::count_leaves(program_.steps) > 1 || program_.symbols_with_counters > 0) {}

void Executable::prepare() const {
  ir::for_each_leaf(program_.steps, [this](const ir::Step& step) {
    if (const auto* call = std::get_if<ir::LibraryCall>(&step)) {
      prepare_library_call(*call, code_);
    }
  });
}

Results Executable::run(std::span<const Array* const> inputs, std::span<const std::int64_t> symbols,
                        int threads, std::span<double> step_seconds,
                        std::span<std::int64_t> bound) const {
  Run run(program_, code_, inputs, symbols, threads, step_seconds);
  // One step has nothing to hold a team for, and its warm call is worth every nanosecond.
  if (program_.steps.size() == 1 && !std::holds_alternative<ir::If>(program_.steps.front()) &&
      program_.symbols_with_counters == 0 && bound.empty()) {
    run.perform(program_.steps);
    return run.frame().results(inputs);
  }
  InterruptPoll poll(has_many_steps_);
  for (Cursor cursor(program_.steps, run.frame()); !cursor.is_done();) {
    // The check for interrupts runs users' code, so the team is let go for it.
    poll.between_steps();
    const auto step = [&] {
      run.advance(cursor);
      return !cursor.is_done() && !poll.is_due();
    };
    // By reference, so that std::function allocates nothing.
    hold_team(threads, std::cref(step));
  }
  std::ranges::copy(run.frame().symbols().first(bound.size()), bound.begin());
  return run.frame().results(inputs);
}

}  // namespace frit::runtime
