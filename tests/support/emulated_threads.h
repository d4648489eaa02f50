#pragma once

#include <setjmp.h>  // NOLINT(modernize-deprecated-headers): _setjmp is POSIX's.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/emulated_memory.h"

namespace frit::testing {

/// Runs the threads of one block as fibres, each until it must wait for others.
class EmulatedBlock {
 public:
  static constexpr int most_threads = 1024;

  EmulatedBlock(int warp_lanes, EmulatedMemory& memory);

  /// Says what went wrong, if anything. The kernel's frames must own nothing.
  std::string run(int threads, std::function<void()> kernel);

  // For the running thread to call. A site says where in the kernel that is.
  [[nodiscard]] int thread() const { return current_; }
  void access(std::byte* address, std::size_t bytes, std::size_t alignment,
              EmulatedMemory::Access access);
  void barrier(const void* site);
  std::uint32_t shuffle(std::uint32_t word, int lane, const void* site);
  /// Lets the other threads of the warp run.
  void pause();

 private:
  enum class State : std::uint8_t { ready, shuffling, at_barrier, ended };
  struct Fibre {
    jmp_buf start;
    jmp_buf resume;
    bool exists = false;
    bool has_begun = false;
    State state = State::ready;
    const void* site = nullptr;
    std::uint32_t word = 0;
    int source = 0;
  };

  static void enter(unsigned high, unsigned low);
  void create(int thread);
  void switch_to(int thread);
  void stop(State state, const void* site);
  void run_warp(int first, int end);
  void require_agreement(int first, int end);

  int warp_lanes_;
  EmulatedMemory& memory_;
  Mapping stacks_;
  std::vector<Fibre> fibres_;
  jmp_buf scheduler_;
  std::function<void()> kernel_;
  int current_ = 0;
  std::string problem_;
};

}  // namespace frit::testing
