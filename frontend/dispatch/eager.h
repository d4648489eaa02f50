#pragma once

#include <vector>

#include "frontend/dispatch/mode.h"

namespace frit::frontend {

/// The mode that runs each op at once.
class Eager : public Mode {
 public:
  std::vector<Tensor> call(const ir::Call<Tensor>& call, Device device,
                           std::span<const detail::Origin> origins) override;
  Tensor number(const Scalar& number) override;
  Tensor random_key() override;
  Tensor constant(runtime::Array values, Device device) override;
  Tensor transfer(const Tensor& tensor, Device device) override;

  /// A GPU has no eager kernels, so its ops go to the default mode, which compiles them.
  virtual std::vector<runtime::Array> run_on_gpu(Device gpu, const ir::Call<runtime::Array>& call);

 protected:
  constexpr explicit Eager(Kind kind) : Mode(kind) {}
  ~Eager() = default;

  std::vector<Tensor> run(Device device, ir::Call<runtime::Array> call);
  /// By default, with the op's plain kernel.
  virtual std::vector<runtime::Array> run_on_cpu(const ir::Call<runtime::Array>& call);
};

/// The mode at the bottom of every thread's stack, which has no state. compile/compiled_eager.cpp
/// defines this function, so that dispatch need not know the compiler.
Eager& default_mode();

/// Runs an op whatever the mode is, and on the CPU by its plain kernel. The operands are on
/// `device` or, where they may mix with that device's arrays, on the CPU.
std::vector<runtime::Array> run_on(Device device, const ir::Call<runtime::Array>& call);

/// The same for an op with one result. It runs on the GPU of its operands, if they have one.
runtime::Array run_one(const ir::Call<runtime::Array>& call);

}  // namespace frit::frontend
