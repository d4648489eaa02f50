#pragma once

#include <vector>

#include "runtime/gpu/driver.h"

namespace frit::runtime::gpu {

class Context;
class Queue;

/// While this lives, its thread's calls do not wait to hear whether their kernels' checks passed.
/// `settle` waits instead, and only for those kernels, so the GPU goes on with what followed them.
class DeferredChecks {
 public:
  DeferredChecks();
  ~DeferredChecks();
  DeferredChecks(const DeferredChecks&) = delete;
  DeferredChecks& operator=(const DeferredChecks&) = delete;

  /// The thread's innermost one, or null.
  static DeferredChecks* current();

  /// Notes that the work on the queue so far has checks.
  void add(const Queue& queue);
  /// Raises if one of them has failed.
  void settle();

 private:
  struct Pending {
    Context* context;
    Stream stream;
    Event checked;
  };

  DeferredChecks* outer_;
  std::vector<Pending> pending_;
};

}  // namespace frit::runtime::gpu
