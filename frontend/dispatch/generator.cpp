#include "frontend/dispatch/generator.h"

#include <frit/ops/pointwise.h>
#include <frit/ops/random.h>
#include <pthread.h>

#include <atomic>
#include <utility>

#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/mode.h"
#include "ir/base/fail.h"

namespace frit {
namespace {

using frontend::KeyStream;
using runtime::splitmix::entropy;
using runtime::splitmix::mix;
using runtime::splitmix::step;

std::uint64_t step_of(KeyStream stream) {
  return stream == KeyStream::ops ? step : -step;
}

frontend::IterationKeys*& innermost_keys() {
  thread_local frontend::IterationKeys* keys = nullptr;
  return keys;
}

/// The process's generator. Until the user seeds it, it differs in each process, forked or not.
struct SharedGenerator {
  SharedGenerator() {
    start_at(entropy());
    pthread_atfork(nullptr, nullptr, after_fork_in_child);
  }

  static SharedGenerator& instance() {
    static SharedGenerator generator;
    return generator;
  }

  static void after_fork_in_child() {
    if (!instance().is_seeded) {
      instance().start_at(entropy());
    }
  }

  void start_at(std::uint64_t state) {
    for (std::atomic<std::uint64_t>& each : states) {
      each = state;
    }
  }

  std::array<std::atomic<std::uint64_t>, 2> states;
  std::atomic<bool> is_seeded = false;
};

std::atomic<std::uint64_t>& shared_state(KeyStream stream) {
  return SharedGenerator::instance().states[static_cast<std::size_t>(stream)];
}

std::uint64_t advance(KeyStream stream, std::size_t count) {
  frontend::KeyCounters* counters = frontend::IterationKeys::current();
  if (counters == nullptr) {
    counters = frontend::Mode::current().generator();
  }
  return counters != nullptr ? counters->advance(stream, count)
                             : shared_state(stream) += count * step_of(stream);
}

// Made now, because a fork in the middle of that could deadlock with `pthread_atfork`.
[[maybe_unused]] const SharedGenerator& made_at_load = SharedGenerator::instance();

}  // namespace

void manual_seed(std::uint64_t seed) {
  if (frontend::is_tracing()) {
    fail(
        Error::Kind::trace,
        "manual_seed inside a compiled function would act on its first call only; seed outside it");
  }
  if (frontend::KeyCounters* own = frontend::Mode::current().generator()) {
    *own = frontend::KeyCounters(mix(seed));
  } else {
    SharedGenerator::instance().is_seeded = true;
    SharedGenerator::instance().start_at(mix(seed));
  }
}

namespace frontend {

std::uint64_t KeyCounters::advance(KeyStream stream, std::size_t count) {
  return states_[static_cast<std::size_t>(stream)] += count * step_of(stream);
}

std::int64_t next_key(KeyStream stream) {
  return static_cast<std::int64_t>(mix(advance(stream, 1)));
}

void skip_flow_keys(std::size_t count) {
  advance(KeyStream::flows, count);
}

IterationKeys::IterationKeys(std::int64_t flow_key)
    : outer_(std::exchange(innermost_keys(), this)), mode_(&Mode::current()), flow_key_(flow_key) {}

IterationKeys::~IterationKeys() {
  innermost_keys() = outer_;
}

KeyCounters* IterationKeys::current() {
  IterationKeys* const keys = innermost_keys();
  return keys != nullptr && keys->mode_ == &Mode::current() ? &keys->counters_ : nullptr;
}

IterationKeys spare_keys() {
  return IterationKeys(static_cast<std::int64_t>(advance(KeyStream::ops, 0)));
}

const Tensor*& chosen_state() {
  thread_local const Tensor* state = nullptr;
  return state;
}

std::int64_t state_after_seeding(std::uint64_t seed) {
  return static_cast<std::int64_t>(mix(seed));
}

Tensor mixed(Tensor bits) {
  for (const auto [shift, factor] : splitmix::rounds) {
    // An i64 shifts its sign in, which the mask removes.
    const Tensor high = dispatch("bitwise_and", dispatch("bitwise_right_shift", bits, shift),
                                 static_cast<std::int64_t>(UINT64_MAX >> shift));
    bits = dispatch("mul", dispatch("bitwise_xor", bits, high), static_cast<std::int64_t>(factor));
  }
  return bits;
}

Tensor next_key_from(const Tensor& state) {
  return mixed(add_(state, static_cast<std::int64_t>(step)));
}

PrivateGenerator::PrivateGenerator()
    : KeyCounters(shared_state(KeyStream::ops), shared_state(KeyStream::flows)) {}

}  // namespace frontend
}  // namespace frit
