#pragma once

#include <cstdint>

// The source of the keys that random ops take: one for each op, in the order in which they run.
namespace frit::frontend {

/// Advances the process's generator, or that of this thread's sandbox.
std::int64_t next_key();

/// A generator that starts where the process's own now stands, and leaves that alone.
class PrivateGenerator {
 public:
  PrivateGenerator();
  void seed(std::uint64_t seed);
  std::int64_t next_key();

 private:
  std::uint64_t state_;
};

}  // namespace frit::frontend
