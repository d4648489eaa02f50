#pragma once

#include <cstdint>

namespace frit::runtime {

/// Refers to a callable `body(begin, end, worker)` without owning or copying it.
class RangeBody {
 public:
  template <class Body>
  RangeBody(const Body& body)  // NOLINT(google-explicit-constructor)
      : body_(&body),
        call_([](const void* erased, std::int64_t begin, std::int64_t end, int worker) {
          (*static_cast<const Body*>(erased))(begin, end, worker);
        }) {}

  void operator()(std::int64_t begin, std::int64_t end, int worker) const {
    call_(body_, begin, end, worker);
  }

 private:
  const void* body_;
  void (*call_)(const void*, std::int64_t, std::int64_t, int);
};

/// How many workers `parallel_for` uses at most for the same arguments: at least 1, and just 1 for
/// little work, in a forked child and inside another parallel region.
int worker_count(std::int64_t items, std::int64_t item_cost, int threads);

/// Calls `body` on disjoint, non-empty ranges that cover [0, items). Calls that overlap in time
/// have different worker numbers. `item_cost` is roughly the instructions in one item. A thread
/// count of 0 stands for OpenMP's own, within the process's CPU quota, and 1 never enters OpenMP.
/// Every call runs in the caller's floating-point mode, and the caller gets the flags of their
/// faults. If calls throw, one of the exceptions is rethrown.
void parallel_for(std::int64_t items, std::int64_t item_cost, int threads, RangeBody body);

}  // namespace frit::runtime
