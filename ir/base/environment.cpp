#include "ir/base/environment.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cfenv>
#include <cstdint>
#include <exception>

#include "ir/base/fail.h"

namespace frit::ir {
namespace {

constexpr std::size_t least_stack_bytes = std::size_t{1} << 20;

class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t callers_;
};

struct Stack {
  void* bottom = nullptr;
  std::size_t bytes = 0;
};

/// Empty if the system does not say.
Stack stack_of_thread() {
  Stack stack;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &stack.bottom, &stack.bytes);
    pthread_attr_destroy(&attributes);
  }
  return stack;
}

Stack& current_stack() {
  thread_local Stack stack = stack_of_thread();
  return stack;
}

/// False on a stack that we do not know, such as a fiber's.
bool has_enough_stack() {
  const Stack& stack = current_stack();
  const std::uintptr_t free_bytes = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                                    reinterpret_cast<std::uintptr_t>(stack.bottom);
  return free_bytes >= least_stack_bytes && free_bytes <= stack.bytes;
}

/// A large stack for this thread. Another thread would not see this one's scopes and locks.
class SpareStack {
 public:
  SpareStack()
      : pages_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0)) {
    if (pages_ == MAP_FAILED) {
      fail(Error::Kind::resource, "out of memory: cannot map {} bytes of stack", bytes);
    }
    mprotect(pages_, guard_bytes, PROT_NONE);
  }
  ~SpareStack() { munmap(pages_, bytes); }
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;

  void run(const std::function<void()>& work) {
    work_ = &work;
    ucontext_t caller;
    ucontext_t callee;
    getcontext(&callee);
    callee.uc_stack = {.ss_sp = pages_, .ss_flags = 0, .ss_size = bytes};
    callee.uc_link = &caller;
    makecontext(&callee, start, 0);
    starting_ = this;
    const Stack callers = std::exchange(current_stack(), {pages_, bytes});
    swapcontext(&caller, &callee);
    current_stack() = callers;
    starting_ = nullptr;
    if (error_) {
      std::rethrow_exception(error_);
    }
  }

 private:
  static constexpr std::size_t bytes = std::size_t{8} << 20;
  static constexpr std::size_t guard_bytes = std::size_t{64} << 10;

  /// An exception cannot unwind from one stack into another.
  static void start() {
    SpareStack& stack = *starting_;
    try {
      (*stack.work_)();
    } catch (...) {
      stack.error_ = std::current_exception();
    }
  }

  /// The argument of `start`, to which `makecontext` cannot pass a pointer.
  static inline thread_local SpareStack* starting_ = nullptr;
  void* pages_;
  const std::function<void()>* work_ = nullptr;
  std::exception_ptr error_;
};

}  // namespace

void run_in_standard_environment(const std::function<void()>& work) {
  const DefaultFloatEnvironment floats;
  if (has_enough_stack()) {
    work();
  } else {
    SpareStack().run(work);
  }
}

}  // namespace frit::ir
