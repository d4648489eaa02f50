#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>

#include "runtime/core/splitmix.h"

// The source of the keys that random ops take: one for each op, in the order in which they run.
namespace frit::frontend {

class Mode;

namespace splitmix = runtime::splitmix;

/// Advances the innermost `IterationKeys`, or else the generator of this thread's sandbox, or else
/// the process's.
std::int64_t next_key();

/// The state of the `frit::Generator` that this thread's random ops use. Null for the process's
/// own.
const Tensor*& chosen_state();
std::int64_t state_after_seeding(std::uint64_t seed);
/// The rounds of SplitMix64, as ops on an i64.
Tensor mixed(Tensor bits);
/// What `next_key` does, as ops on a state that is a tensor.
Tensor next_key_from(const Tensor& state);

/// A generator that starts where the process's own now stands, and leaves that alone.
class PrivateGenerator {
 public:
  PrivateGenerator();
  void seed(std::uint64_t seed);
  std::int64_t next_key();

 private:
  std::uint64_t state_;
};

/// Supplies the keys of the present mode while a branch or a loop runs eagerly. Compiled code gets
/// its keys before it knows how long a loop runs. So a loop draws only one, when it first needs it,
/// and derives the others from that and the number of the iteration.
class IterationKeys {
 public:
  static constexpr std::uint64_t iteration_step = 0xd1342543de82ef95;

  IterationKeys();
  ~IterationKeys();
  IterationKeys(const IterationKeys&) = delete;
  IterationKeys& operator=(const IterationKeys&) = delete;

  void begin(std::int64_t iteration) { offset_ = iteration * iteration_step; }

 private:
  friend std::int64_t next_key();
  /// The next key of `keys`, which may be null, or of the generator if it belongs to another mode.
  static std::int64_t next_of(IterationKeys* keys);

  IterationKeys* outer_;
  const Mode* mode_;
  std::optional<std::int64_t> seed_;
  std::uint64_t offset_ = 0;
};

}  // namespace frit::frontend
