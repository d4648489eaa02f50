#include "runtime/gpu/deferred_checks.h"

#include <algorithm>
#include <utility>

#include "runtime/gpu/context.h"

namespace frit::runtime::gpu {
namespace {

DeferredChecks*& innermost() {
  thread_local DeferredChecks* checks = nullptr;
  return checks;
}

}  // namespace

DeferredChecks::DeferredChecks() : outer_(std::exchange(innermost(), this)) {}

DeferredChecks::~DeferredChecks() {
  innermost() = outer_;
  for (const Pending& pending : pending_) {
    pending.context->retire([&driver = pending.context->driver(), event = pending.checked] {
      driver.destroy_event(event);
    });
  }
}

DeferredChecks* DeferredChecks::current() {
  return innermost();
}

void DeferredChecks::add(const Queue& queue) {
  const Event checked = queue.driver().record_event(queue.stream());
  const auto earlier = std::ranges::find_if(pending_, [&](const Pending& pending) {
    return pending.context == &queue.context() && pending.stream == queue.stream();
  });
  if (earlier == pending_.end()) {
    pending_.push_back({&queue.context(), queue.stream(), checked});
  } else {
    queue.driver().destroy_event(std::exchange(earlier->checked, checked));
  }
}

void DeferredChecks::settle() {
  while (!pending_.empty()) {
    const Pending last = pending_.back();
    last.context->driver().wait_for(last.checked);
    pending_.pop_back();
    last.context->driver().destroy_event(last.checked);
    last.context->raise_known_fault();
  }
}

}  // namespace frit::runtime::gpu
