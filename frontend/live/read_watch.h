#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "frontend/live/tape.h"

namespace frit::frontend::live {

/// Detects a body that changes a tensor's memory through a pointer after an op has used it. That op
/// runs later, and would see the wrong values. The watch copies each input's bytes when an op first
/// uses them, or a sample of them if there are many, and compares them when the body has returned.
class ReadWatch {
 public:
  /// Takes each step of the tape, as soon as the body has made it.
  void add_last_step(const Tape& tape, bool is_view, bool is_warm);
  /// Raises if an input is not as it was when an op first used it.
  void check(const Tape& tape) const;
  /// Follows a tape that has lost its last steps.
  void truncate(const Tape& tape);
  /// Keeps the buffers, unless they are large.
  void clear();

 private:
  struct Watched {
    std::size_t input;
    bool is_warm;
  };

  /// For each result, the tensor whose memory it is in.
  std::vector<Ref> bases_;
  /// By the position of the input.
  std::vector<char> is_watched_;
  std::vector<Watched> watched_;
  /// The samples of the watched inputs, one after another.
  std::string samples_;
};

}  // namespace frit::frontend::live
