#include "codegen/cpu/workers.h"

#include <atomic>
#include <future>
#include <limits>
#include <vector>

#include "runtime/core/interrupts.h"
#include "runtime/core/threads.h"

namespace frit::codegen::cpu {

void compile_each(std::size_t count, int threads, const std::function<void(std::size_t)>& compile) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    runtime::InterruptPoll poll;
    for (std::size_t number = next++; number < count; number = next++) {
      compile(number);
      poll.between_steps();
    }
  };
  const int workers = runtime::worker_count(static_cast<std::int64_t>(count),
                                            std::numeric_limits<int>::max(), threads);
  std::vector<std::future<void>> helpers(workers - 1);
  for (std::future<void>& helper : helpers) {
    helper = std::async(std::launch::async | std::launch::deferred, work);
  }
  try {
    work();
  } catch (...) {
    // The helpers are waited for, so they must start nothing more.
    next = count;
    throw;
  }
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
}

}  // namespace frit::codegen::cpu
