#include "runtime/microkernels.h"

namespace frit::runtime {

Microkernel ProductKernels::generate(Shape shape) const {
  const std::scoped_lock lock(mutex_);
  std::atomic<Microkernel>& slot = slot_of(shape);
  if (slot.load() == nullptr) {
    Code code = generator_(shape);
    owners_.push_back(std::move(code.owner));
    slot.store(code.kernel);
  }
  return slot.load();
}

}  // namespace frit::runtime
