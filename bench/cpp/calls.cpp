// What it costs a warm call to run the function's body, against the same call with trace_once.

#include <fmt/core.h>
#include <frit/frit.h>

#include <algorithm>
#include <ctime>
#include <functional>
#include <limits>
#include <string_view>
#include <thread>
#include <vector>

namespace frit::bench {
namespace {

constexpr int repeats = 25;

struct Body {
  std::string_view name;
  int ops;
  std::function<Tensor(Tensor)> function;
  bool dynamic = false;
};

double thread_microseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (1e6 * static_cast<double>(now.tv_sec)) + (1e-3 * static_cast<double>(now.tv_nsec));
}

/// The mean call of the best round, in this thread's processor time.
double microseconds_of(const Body& body, bool trace_once) {
  constexpr int rounds = 50;
  constexpr int calls = 200;
  const auto compiled =
      compile(body.function, {.dynamic = body.dynamic, .threads = 1, .trace_once = trace_once});
  const Tensor x = ones({2, 4});
  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < rounds; ++round) {
    const double start = thread_microseconds();
    for (int call = 0; call < calls; ++call) {
      compiled(x);
    }
    best = std::min(best, (thread_microseconds() - start) / calls);
  }
  return best;
}

Body repeated(std::string_view name, int ops, const std::function<Tensor(const Tensor&, int)>& step,
              bool dynamic = false) {
  const auto function = [step](Tensor x) {
    for (int index = 0; index < repeats; ++index) {
      x = step(x, index);
    }
    return x;
  };
  return {name, ops * repeats, function, dynamic};
}

std::vector<Body> all_bodies() {
  const std::vector<Tensor> weights = unbind(ones({repeats, 4}));
  const auto reshaped = [](const Tensor& x, int) {
    return reshape(reshape(x, {x.size(0) * x.size(1)}), x.sizes());
  };
  return {
      {"one op", 1, [](const Tensor& x) { return relu(x); }},
      repeated("tensors", 2, [](const Tensor& x, int) { return relu(x * x); }),
      repeated("numbers", 2, [](const Tensor& x, int) { return x * 0.5 + 1; }),
      repeated("captured", 1, [weights](const Tensor& x, int at) { return x * weights[at]; }),
      repeated("in place", 2, [](const Tensor& x, int) { return -x += x; }),
      repeated("axes", 2, [](const Tensor& x, int) { return x - mean(x, -1, true); }),
      repeated("sizes", 2, reshaped),
      repeated("dynamic sizes", 2, reshaped, /*dynamic=*/true),
  };
}

}  // namespace
}  // namespace frit::bench

int main() try {
  // Reference counts cost less until a process has had a second thread.
  std::thread([] {}).join();
  fmt::print("{:16}{:>5}{:>12}{:>15}{:>10}\n", "body", "ops", "call us", "trace_once us",
             "us an op");
  for (const frit::bench::Body& body : frit::bench::all_bodies()) {
    const double live = frit::bench::microseconds_of(body, false);
    const double once = frit::bench::microseconds_of(body, true);
    fmt::print("{:16}{:5}{:12.2f}{:15.2f}{:10.3f}\n", body.name, body.ops, live, once,
               (live - once) / body.ops);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
