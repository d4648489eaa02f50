#pragma once

#include <cfenv>
#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <fpu_control.h>
#endif

namespace frit::runtime {

/// A thread's floating-point mode (rounding, flushing of denormals, traps) and exception flags. It
/// is read from the registers, since a warm call cannot afford `fegetenv` and `fesetenv`.
class FloatState {
 public:
  /// The exceptions that stand for a NaN or an infinity. Nearly every kernel raises the others.
  static constexpr int faults = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

#ifdef __x86_64__
  static FloatState current() { return FloatState(_mm_getcsr()); }
  void install() const { _mm_setcsr(bits_); }
  [[nodiscard]] int traps() const { return static_cast<int>(~bits_ >> 7) & faults; }
  [[nodiscard]] FloatState without_traps() const { return FloatState(bits_ | _MM_MASK_MASK); }
#else
  // On AArch64, the control register is the upper half, and the status register the lower.
  static FloatState current() {
    fpu_control_t control;
    fpu_fpsr_t status;
    _FPU_GETCW(control);
    _FPU_GETFPSR(status);
    return FloatState(std::uint64_t{control} << 32 | status);
  }
  void install() const {
    _FPU_SETCW(static_cast<fpu_control_t>(bits_ >> 32));
    _FPU_SETFPSR(static_cast<fpu_fpsr_t>(bits_));
  }
  [[nodiscard]] int traps() const { return static_cast<int>(bits_ >> 40) & faults; }
  [[nodiscard]] FloatState without_traps() const {
    return FloatState(bits_ & ~(std::uint64_t{FE_ALL_EXCEPT} << 40));
  }
#endif

  /// The faults whose flags are set.
  [[nodiscard]] int raised() const { return static_cast<int>(bits_) & faults; }
  [[nodiscard]] FloatState with_raised(int flags) const {
    return FloatState((bits_ & ~std::uint64_t{faults}) | flags);
  }
  /// Whether they differ at most in the flags of exceptions that are no faults.
  [[nodiscard]] bool is_like(FloatState other) const {
    return ((bits_ ^ other.bits_) & ~std::uint64_t{FE_INEXACT | FE_UNDERFLOW}) == 0;
  }

 private:
  explicit FloatState(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_;
};

/// Gives this thread a state, and puts the former one back at the end.
class FloatScope {
 public:
  explicit FloatScope(FloatState state, FloatState former = FloatState::current())
      : former_(former) {
    if (!state.is_like(former)) {
      state.install();
    }
  }
  ~FloatScope() {
    if (!FloatState::current().is_like(former_)) {
      former_.install();
    }
  }
  FloatScope(const FloatScope&) = delete;
  FloatScope& operator=(const FloatScope&) = delete;

 private:
  FloatState former_;
};

}  // namespace frit::runtime
