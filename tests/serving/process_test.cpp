// What frit shares with the process that it runs in: floating-point modes, and the exit.

#include <doctest/doctest.h>
#include <frit/frit.h>

#include <atomic>
#include <cfenv>
#include <cmath>
#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include "runtime/core/float_state.h"
#include "support/files.h"
#include "support/processes.h"
#include "support/tensors.h"

namespace frit::testing {
namespace {

constexpr int faults = runtime::FloatState::faults;
using Unary = std::function<Tensor(Tensor)>;

/// Runs `work` in a child that traps on every fault, and says whether one came.
bool traps(const std::function<void()>& work) {
  const int status = status_in_child([&] {
    std::signal(SIGFPE, [](int /*signal*/) { _exit(3); });
    feenableexcept(faults);
    work();
    return true;
  });
  REQUIRE((status == 0 || WEXITSTATUS(status) == 3));
  return status != 0;
}

TEST_CASE("what a kernel computes and discards neither traps nor raises a flag") {
  const std::vector<Unary> functions = {
      [](const Tensor& x) { return (x + 1) / x; },
      [](const Tensor& x) { return sum(log(x) * sqrt(x - 1), 1); },
      [](const Tensor& x) { return to(1 / x, DType::i32) + atan(sub(x, x)); },
      [](const Tensor& x) { return pad(1 / x, {3, 2}, "constant", -INFINITY); },
      [](const Tensor& x) { return 1 / matmul(x, t(x)); },
      [](const Tensor& x) { return softmax(matmul(x, t(x)), -1); },
      [](const Tensor& x) { return matmul(softmax(matmul(x, t(x)), -1), x); },
      [](const Tensor& x) { return copy_(x, div(x, x)); }};
  for (const Unary& function : functions) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      const auto input = [dtype] { return counting({3, 7}, dtype, 1, 0.125); };
      const Compiled<Tensor(Tensor)> compiled(function);
      CHECK_FALSE(traps([&] { compiled(input()); }));
      const Tensor x = input();
      std::feclearexcept(FE_ALL_EXCEPT);
      compiled(x);
      CHECK(std::fetestexcept(faults) == 0);
    }
  }
}

TEST_CASE("a fault of the function's own traps, as it does in eager") {
  const auto quotient = compile([](const Tensor& x) { return 1 / x; });
  const auto in_place = compile([](const Tensor& x) { copy_(x, 1 / (x - 1)); });
  CHECK(traps([&] { quotient(counting({7})); }));
  CHECK(traps([&] { in_place(ones({7})); }));
  CHECK_FALSE(traps([&] { in_place(full({7}, 2.0)); }));
}

TEST_CASE("workers take the caller's rounding, and then give it up") {
  const auto third = compile([](const Tensor& x) { return 1 / x; }, {.threads = 2});
  const Tensor x = full({1 << 21}, 3.0);
  const auto thirds_for = [&](int mode) {
    std::fesetround(mode);
    const Tensor result = third(x);
    std::fesetround(FE_TONEAREST);
    CHECK(amin(result).item() == amax(result).item());
    return amin(result).item();
  };
  const double nearest = thirds_for(FE_TONEAREST);
  CHECK(thirds_for(FE_DOWNWARD) < nearest);
  CHECK(thirds_for(FE_TONEAREST) == nearest);
}

TEST_CASE("the caller's mode and traps do not reach the compiler") {
  const auto code = [] {
    const auto function = compile([](const Tensor& x) {
      return x * (full({}, 1.0) / full({}, 3.0)) + full({}, 1.0) / full({}, 0.0) + exp(x * 0.1);
    });
    function.prepare(Tensor::meta({5}));
    return function.dump("llvm");
  };
  const std::string usual = code();
  CHECK(status_in_child([&] {
          std::fesetround(FE_DOWNWARD);
          feenableexcept(faults);
          return code() == usual && fegetround() == FE_DOWNWARD && fegetexcept() == faults;
        }) == 0);
}

std::atomic<int> rounds = 0;

/// This runs at exit, after any destructors of the static variables in frit's functions.
[[gnu::destructor]] void let_threads_go_on() {
  for (const int goal = rounds + 4; rounds > 0 && rounds < goal;) {
    std::this_thread::yield();
  }
}

TEST_CASE("a process exits while other threads call and compile") {
  const ScratchFolder folder;
  const auto exit_in_the_middle = [&]() -> bool {
    for (int thread = 0; thread < 2; ++thread) {
      std::thread([] {
        while (true) {
          const int length = 1 + rounds++;
          compile([](const Tensor& x) { return softmax(x, 0); })(tanh(ones({length})));
        }
      }).detach();
    }
    while (rounds < 4) {
      std::this_thread::yield();
    }
    static std::filebuf& file = *new std::filebuf;
    std::cout.rdbuf(file.open(folder / "output", std::ios::out));
    std::cout << "buffered";
    std::exit(0);
  };
  std::fflush(nullptr);
  CHECK(status_in_child(exit_in_the_middle) == 0);
  CHECK(contents_of(folder / "output") == "buffered");
}

}  // namespace
}  // namespace frit::testing
