#pragma once

#include <frit/tensor.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace frit {

/// A source of random numbers that is apart from the process's own. It gives the numbers that the
/// process would give after `manual_seed(seed)`. Copies share their state, as tensors do, so a
/// compiled function may take one as an argument, or capture it. Only one thread may draw at a
/// time.
class Generator {
 public:
  /// A function that runs on a GPU needs a generator that is there too.
  explicit Generator(std::uint64_t seed, Device device = {});
  /// Draws advance this tensor, which is one i64, in place.
  explicit Generator(Tensor state);

  void manual_seed(std::uint64_t seed) const;
  /// Clone it to save the state, and copy into it to restore that.
  [[nodiscard]] const Tensor& state() const { return state_; }

  /// Calls `draw`, whose random ops all use this generator: `generator([&] { return rand_like(x);
  /// })`.
  template <class Draw>
  auto operator()(const Draw& draw) const {
    const Scope scope(*this);
    return draw();
  }

 private:
  class Scope {
   public:
    explicit Scope(const Generator& generator);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const Tensor* outer_;
  };

  Tensor state_;
};

// The commonest ops take a generator directly. Their results are on its device.
Tensor rand(const Sizes& size, const Generator& generator, std::optional<DType> dtype = {});
Tensor randn(const Sizes& size, const Generator& generator, std::optional<DType> dtype = {});
Tensor randint(const Size& low, const Size& high, const Sizes& size, const Generator& generator,
               DType dtype = DType::i64);
Tensor randperm(const Size& n, const Generator& generator, DType dtype = DType::i64);

}  // namespace frit
