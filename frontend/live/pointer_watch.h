#pragma once

// A body's ops run after it returns, but its plain pointers work at once. The watch keeps the two
// in order on exposed memory. A read through a pointer cannot be seen, so an op that writes such
// memory must run before the body goes on. A write through a pointer can, so an op that reads such
// memory may wait: the watch takes a checksum of what it reads, and verifies that before it runs.

#include <frit/compile.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "frontend/dispatch/exposure.h"
#include "frontend/dispatch/mode.h"
#include "frontend/live/tape.h"

namespace frit::frontend::live {

class PointerWatch {
 public:
  /// The last step of a tape, whose types `mode` knows.
  struct Step {
    const Tape& tape;
    Mode& mode;
    std::span<const Tensor> operands;
    std::span<const Tensor> results;
    bool is_view;
    /// False inside a branch or a loop, which can run only as a whole.
    bool can_run_now;
    const Options& options;
  };

  /// Whether it has seen every input of the tape, and none is exposed. `add` then does nothing.
  [[nodiscard]] bool is_idle(const Tape& tape) const {
    return !has_seen_exposure_ && exposures_.size() == tape.arguments.tensors.size();
  }
  /// Takes each op as soon as the body has made it, and says whether the tape must run as soon as
  /// it can.
  [[nodiscard]] bool add(const Step& step);
  /// Raises if memory is not as it was when an op read it.
  void check(int threads) const;
  /// Follows a tape that has lost its last steps.
  void truncate(const Tape& tape);
  void forget_reads() { reads_.clear(); }
  void clear();

 private:
  struct Read {
    runtime::Array elements;
    std::uint64_t checksum;
    std::size_t step;
  };

  /// The position of the exposed input in whose memory the tensor lies.
  std::optional<std::size_t> exposed_input(const Tape& tape, Ref tensor);
  [[nodiscard]] bool is_writable(std::size_t input) const {
    return exposures_[input] == Exposure::writable;
  }

  /// For each result that is a view of an exposed input, the position of that input.
  std::vector<std::optional<std::size_t>> viewed_;
  /// The exposure of each input, by its position.
  std::vector<Exposure> exposures_;
  bool has_seen_exposure_ = false;
  std::vector<Read> reads_;
};

}  // namespace frit::frontend::live
