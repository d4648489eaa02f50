// The checked _longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "support/emulated_threads.h"

#include <fmt/core.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <utility>

// A fibre is made with makecontext, and switched to with _longjmp, which makes no system call.
namespace frit::testing {
namespace {

constexpr std::size_t stack_bytes = std::size_t{1} << 19U;

}  // namespace

EmulatedBlock::EmulatedBlock(int warp_lanes, EmulatedMemory& memory)
    : warp_lanes_(warp_lanes),
      memory_(memory),
      stacks_(most_threads * stack_bytes),
      fibres_(most_threads),
      scheduler_() {}

/// The bottom of each fibre's stack, to which every block's thread of that number jumps.
void EmulatedBlock::enter(unsigned high, unsigned low) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): makecontext passes only ints.
  auto* const block = reinterpret_cast<EmulatedBlock*>((std::uintptr_t{high} << 32U) | low);
  _setjmp(block->fibres_[block->current_].start);
  block->kernel_();
  block->stop(State::ended, nullptr);
}

void EmulatedBlock::create(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks_.data() + (thread * stack_bytes), .ss_size = stack_bytes};
  const auto self = reinterpret_cast<std::uintptr_t>(this);
  makecontext(&context, reinterpret_cast<void (*)()>(enter), 2, static_cast<unsigned>(self >> 32U),
              static_cast<unsigned>(self));
  fibres_[thread].exists = true;
  setcontext(&context);
}

void EmulatedBlock::switch_to(int thread) {
  current_ = thread;
  if (_setjmp(scheduler_) == 0) {
    Fibre& fibre = fibres_[current_];
    const bool has_begun = std::exchange(fibre.has_begun, true);
    if (!fibre.exists) {
      create(current_);
    }
    _longjmp(has_begun ? fibre.resume : fibre.start, 1);
  }
  if (const char* problem = memory_.check_last_write()) {
    problem_ = fmt::format("thread {} stopped {}", current_, problem);
  }
}

void EmulatedBlock::stop(State state, const void* site) {
  Fibre& fibre = fibres_[current_];
  fibre.state = state;
  fibre.site = site;
  if (_setjmp(fibre.resume) == 0) {
    _longjmp(scheduler_, 1);
  }
}

void EmulatedBlock::access(std::byte* address, std::size_t bytes, std::size_t alignment,
                           EmulatedMemory::Access access) {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  const auto stack = reinterpret_cast<std::uintptr_t>(stacks_.data()) + (current_ * stack_bytes);
  if (place - stack < stack_bytes) {
    return;
  }
  const char* problem =
      place % alignment != 0 ? "misaligned" : memory_.check(address, bytes, access, current_);
  if (problem != nullptr) {
    constexpr std::array names{"read", "write", "atomic"};
    problem_ = fmt::format("thread {} made a {}-byte {} {}", current_, bytes,
                           names.at(static_cast<std::size_t>(access)), problem);
    stop(State::ended, nullptr);
  }
}

void EmulatedBlock::barrier(const void* site) {
  stop(State::at_barrier, site);
}

std::uint32_t EmulatedBlock::shuffle(std::uint32_t word, int lane, const void* site) {
  fibres_[current_].word = word;
  fibres_[current_].source = lane;
  stop(State::shuffling, site);
  return fibres_[current_].word;
}

void EmulatedBlock::pause() {
  stop(State::ready, nullptr);
}

void EmulatedBlock::require_agreement(int first, int end) {
  for (int thread = first; thread < end && problem_.empty(); ++thread) {
    if (fibres_[thread].state != fibres_[first].state ||
        fibres_[thread].site != fibres_[first].site) {
      problem_ = fmt::format("threads {} and {} diverge at a barrier or a shuffle", first, thread);
    }
  }
}

/// Until all its threads are at a barrier or have ended.
void EmulatedBlock::run_warp(int first, int end) {
  const std::span warp(fibres_.begin() + first, fibres_.begin() + end);
  while (problem_.empty()) {
    for (int thread = end; thread-- > first && problem_.empty();) {
      if (fibres_[thread].state == State::ready) {
        switch_to(thread);
      }
    }
    if (std::ranges::count(warp, State::ready, &Fibre::state) > 0) {
      continue;
    }
    require_agreement(first, end);
    if (warp[0].state != State::shuffling) {
      return;
    }
    std::array<std::uint32_t, 64> words{};
    std::ranges::transform(warp, words.begin(), &Fibre::word);
    for (Fibre& fibre : warp) {
      if (std::ssize(warp) != warp_lanes_ || fibre.source < 0 || fibre.source >= warp_lanes_) {
        problem_ = "a shuffle takes in a lane that does not exist";
        return;
      }
      fibre.word = words.at(fibre.source);
      fibre.state = State::ready;
    }
  }
}

std::string EmulatedBlock::run(int threads, std::function<void()> kernel) {
  kernel_ = std::move(kernel);
  problem_.clear();
  const std::span block = std::span(fibres_).first(threads);
  for (Fibre& fibre : block) {
    fibre.has_begun = false;
  }
  memory_.start_block();
  do {
    for (Fibre& fibre : block) {
      fibre.state = State::ready;
    }
    // Backward, so that nothing comes out right only because threads ran in order.
    for (int first = (threads - 1) / warp_lanes_ * warp_lanes_; first >= 0; first -= warp_lanes_) {
      run_warp(first, std::min(first + warp_lanes_, threads));
    }
    require_agreement(0, threads);
    memory_.pass_barrier();
  } while (problem_.empty() && block[0].state != State::ended);
  return problem_;
}

}  // namespace frit::testing
