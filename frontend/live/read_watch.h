#pragma once

#include <frit/tensor.h>

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "frontend/live/tape.h"

namespace frit::frontend::live {

/// Notices a body that changes a tensor's memory through a pointer after an op has used it. That op
/// runs later, and would see the wrong values. Watching takes time, so warm calls go without it.
class ReadWatch {
 public:
  /// Every step must be added, in order. `is_now` says that the body has only just made it.
  void add_step(const ir::Call<Ref>& call, std::size_t results, bool is_view, bool is_now,
                std::span<const Tensor> inputs);
  /// Raises if an input is not as it was when an op first used it.
  void check(std::span<const Tensor> inputs) const;

 private:
  /// For each result, the tensor whose memory it is in.
  std::vector<Ref> bases_;
  /// By the position of the input.
  std::map<std::size_t, std::size_t> hashes_;
};

}  // namespace frit::frontend::live
