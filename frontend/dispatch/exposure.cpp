#include "frontend/dispatch/exposure.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/mode.h"
#include "runtime/core/fork.h"

namespace frit::frontend {
namespace {

struct Lender {
  std::function<void()> deleter;

  void operator()(void* /*data*/) const {
    if (deleter) {
      deleter();
    }
  }
};

/// The exposed allocations of the process that frit itself has made.
struct Allocations {
  static constexpr std::size_t least_limit = 16;

  std::atomic<bool> has_any = false;
  runtime::ForkSafeMutex mutex;
  std::map<std::weak_ptr<void>, Exposure, std::owner_less<>> exposed;
  /// The entries of freed allocations are dropped when there are this many in all.
  std::size_t limit = least_limit;
};

Allocations& allocations() {
  // Never destroyed, because compiled functions in users' statics may outlive ours.
  static auto* const service = new Allocations;
  return *service;
}

}  // namespace

const runtime::Array& readable_array(const Tensor& tensor) {
  if (is_tracing()) {
    refuse_to_read(tensor);
  }
  return array_of(tensor);
}

std::shared_ptr<void> lent_memory(void* data, std::function<void()> deleter) {
  return {data, Lender{std::move(deleter)}};
}

void expose(const runtime::Array& array, Exposure exposure) {
  if (exposure_of(array) >= exposure) {
    return;
  }
  Allocations& all = allocations();
  const runtime::ForkDelay delay;
  const std::lock_guard lock(all.mutex);
  if (all.exposed.size() >= all.limit) {
    std::erase_if(all.exposed, [](const auto& entry) { return entry.first.expired(); });
    all.limit = std::max(Allocations::least_limit, 2 * all.exposed.size());
  }
  Exposure& known = all.exposed[array.owner];
  known = std::max(known, exposure);
  all.has_any = true;
}

Exposure exposure_of(const runtime::Array& array) {
  if (array.owner == nullptr) {
    return Exposure::none;
  }
  if (std::get_deleter<Lender>(array.owner) != nullptr) {
    return Exposure::writable;
  }
  Allocations& all = allocations();
  if (!all.has_any) {
    return Exposure::none;
  }
  const std::shared_lock lock(all.mutex);
  const auto found = all.exposed.find(array.owner);
  return found == all.exposed.end() ? Exposure::none : found->second;
}

}  // namespace frit::frontend
