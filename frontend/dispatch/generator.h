#pragma once

#include <frit/tensor.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/core/splitmix.h"

// The source of random keys. Each random op takes one, in the order in which the ops run.
//
// Compiled code gets its keys before it knows which branch it takes, or how long a loop runs. So a
// branch or a loop takes one *flow key*, from which the keys inside it are derived. An eager branch
// cannot know whether its other side would draw, so every branch and loop takes that key, used or
// not. Flow keys have a stream of their own, which leaves the draws outside undisturbed.
namespace frit::frontend {

class Mode;

namespace splitmix = runtime::splitmix;

enum class KeyStream : std::uint8_t { ops, flows };

/// A counter for each stream. They start from one state and go opposite ways, so they never meet.
class KeyCounters {
 public:
  explicit KeyCounters(std::uint64_t state = 0) : KeyCounters(state, state) {}
  KeyCounters(std::uint64_t of_ops, std::uint64_t of_flows) : states_{of_ops, of_flows} {}

  /// Passes `count` keys, and gives the state of which the last is a hash.
  std::uint64_t advance(KeyStream stream, std::size_t count = 1);

 private:
  std::array<std::uint64_t, 2> states_;
};

/// Advances the innermost `IterationKeys`, or else the generator of this thread's sandbox, or else
/// the process's.
std::int64_t next_key(KeyStream stream = KeyStream::ops);
/// Takes this many flow keys that nothing uses.
void skip_flow_keys(std::size_t count);

/// The state of the `frit::Generator` that this thread's random ops use. Null for the process's
/// own.
const Tensor*& chosen_state();
std::int64_t state_after_seeding(std::uint64_t seed);
/// The rounds of SplitMix64, as ops on an i64.
Tensor mixed(Tensor bits);
/// What `next_key` does, as ops on a state that is a tensor.
Tensor next_key_from(const Tensor& state);

/// A generator that starts where the process's own now stands, and leaves that alone.
class PrivateGenerator : public KeyCounters {
 public:
  PrivateGenerator();
};

/// Supplies the keys of the present mode while a branch or a loop runs eagerly.
class IterationKeys {
 public:
  static constexpr std::uint64_t iteration_step = 0xd1342543de82ef95;

  explicit IterationKeys(std::int64_t flow_key);
  ~IterationKeys();
  IterationKeys(const IterationKeys&) = delete;
  IterationKeys& operator=(const IterationKeys&) = delete;

  void begin(std::int64_t iteration) {
    counters_ = KeyCounters(flow_key_ + (iteration * iteration_step));
  }

  /// The counters of the innermost one. Null if there is none in the present mode.
  static KeyCounters* current();

 private:
  IterationKeys* outer_;
  const Mode* mode_;
  std::uint64_t flow_key_;
  KeyCounters counters_{flow_key_};
};

/// Keys for a run that must not advance the generator.
IterationKeys spare_keys();

}  // namespace frit::frontend
