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

using runtime::splitmix::entropy;
using runtime::splitmix::mix;
using runtime::splitmix::step;

frontend::IterationKeys*& innermost_keys() {
  thread_local frontend::IterationKeys* keys = nullptr;
  return keys;
}

/// The process's generator. Until the user seeds it, it differs in each process, forked or not.
struct SharedGenerator {
  SharedGenerator() { pthread_atfork(nullptr, nullptr, after_fork_in_child); }

  static SharedGenerator& instance() {
    static SharedGenerator generator;
    return generator;
  }

  static void after_fork_in_child() {
    if (!instance().is_seeded) {
      instance().state = entropy();
    }
  }

  std::atomic<std::uint64_t> state = entropy();
  std::atomic<bool> is_seeded = false;
};

std::atomic<std::uint64_t>& shared_state() {
  return SharedGenerator::instance().state;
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
  if (frontend::PrivateGenerator* own = frontend::Mode::current().generator()) {
    own->seed(seed);
  } else {
    SharedGenerator::instance().is_seeded = true;
    shared_state() = mix(seed);
  }
}

namespace frontend {

std::int64_t next_key() {
  return IterationKeys::next_of(innermost_keys());
}

IterationKeys::IterationKeys()
    : outer_(std::exchange(innermost_keys(), this)), mode_(&Mode::current()) {}

IterationKeys::~IterationKeys() {
  innermost_keys() = outer_;
}

std::int64_t IterationKeys::next_of(IterationKeys* keys) {
  if (keys != nullptr && keys->mode_ == &Mode::current()) {
    if (!keys->seed_) {
      keys->seed_ = next_of(keys->outer_);
    }
    return static_cast<std::int64_t>(mix(*keys->seed_ + (keys->offset_ += step)));
  }
  if (PrivateGenerator* own = Mode::current().generator()) {
    return own->next_key();
  }
  return static_cast<std::int64_t>(mix(shared_state() += step));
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

PrivateGenerator::PrivateGenerator() : state_(shared_state()) {}

void PrivateGenerator::seed(std::uint64_t seed) {
  state_ = mix(seed);
}

std::int64_t PrivateGenerator::next_key() {
  return static_cast<std::int64_t>(mix(state_ += step));
}

}  // namespace frontend
}  // namespace frit
