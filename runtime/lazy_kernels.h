#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace frit::runtime {

/// A family of microkernels, each generated when it is first needed, since a program uses few of
/// them. `Shape::number()` is below `Shape::count`. Any number of threads may ask at once.
template <class Shape, class Function>
class LazyKernels {
 public:
  struct Code {
    Function kernel = nullptr;
    std::shared_ptr<const void> owner;
  };
  using Generator = std::function<Code(Shape)>;

  explicit LazyKernels(Generator generator) : generator_(std::move(generator)) {}

  [[nodiscard]] Function operator[](Shape shape) const {
    const Function kernel = slots_[shape.number()].load(std::memory_order_acquire);
    return kernel != nullptr ? kernel : generate(shape);
  }

 private:
  Function generate(Shape shape) const {
    const std::scoped_lock lock(mutex_);
    std::atomic<Function>& slot = slots_[shape.number()];
    if (slot.load() == nullptr) {
      Code code = generator_(shape);
      owners_.push_back(std::move(code.owner));
      slot.store(code.kernel);
    }
    return slot.load();
  }

  Generator generator_;
  mutable std::array<std::atomic<Function>, Shape::count> slots_{};
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace frit::runtime
