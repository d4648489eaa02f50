#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <utility>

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
  /// Generates the kernel now, so that no call has to.
  void prepare(Shape shape) const { static_cast<void>((*this)[shape]); }

 private:
  /// Takes no lock, which a forked child could inherit. The generator shares equal code.
  Function generate(Shape shape) const {
    Code code = generator_(shape);
    std::atomic<Function>& slot = slots_[shape.number()];
    if (Function none = nullptr; slot.compare_exchange_strong(none, code.kernel)) {
      owners_[shape.number()] = std::move(code.owner);
    }
    return slot.load();
  }

  Generator generator_;
  mutable std::array<std::atomic<Function>, Shape::count> slots_{};
  mutable std::array<std::shared_ptr<const void>, Shape::count> owners_;
};

}  // namespace frit::runtime
