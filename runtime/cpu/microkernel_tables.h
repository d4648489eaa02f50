#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <variant>

#include "ir/base/dtypes.h"
#include "runtime/core/machine_code.h"
#include "runtime/cpu/attention/kernels.h"
#include "runtime/cpu/matmul/microkernels.h"

namespace frit::runtime {

struct MatmulMicrokernel {
  DType left;
  DType right;
  MicrokernelShape shape;
};

struct AttentionMicrokernel {
  DType dtype;
  AttentionKernelShape shape;
};

/// One of a target's microkernels.
using MicrokernelName = std::variant<MatmulMicrokernel, AttentionMicrokernel>;

/// Differs for any two microkernels.
std::uint64_t number_of(const MicrokernelName& name);

using AnyFunction = void (*)();

struct LoadedMicrokernel {
  AnyFunction function = nullptr;
  std::shared_ptr<const void> owner;
};

/// The microkernels of one target, which are loaded as library calls ask for them. The loader may
/// generate them, or find them in a program that was built ahead of time. Any number of threads may
/// ask at once.
class MicrokernelTables final : public Microkernels {
 public:
  using Loader = std::function<LoadedMicrokernel(const MicrokernelName&)>;

  MicrokernelTables(const ir::Target& target, Loader load);
  ~MicrokernelTables() override;
  MicrokernelTables(const MicrokernelTables&) = delete;
  MicrokernelTables& operator=(const MicrokernelTables&) = delete;

  [[nodiscard]] const MatmulKernels& matmul(DType left, DType right) const override;
  [[nodiscard]] const AttentionKernels& attention(DType dtype) const override;

 private:
  template <class Table>
  using ByDType = std::array<std::atomic<const Table*>, ir::dtype_count>;

  ir::Target target_;
  Loader load_;
  // A table is large, so it is made only if it is asked for.
  mutable std::array<ByDType<MatmulKernels>, ir::dtype_count> matmul_{};
  mutable ByDType<AttentionKernels> attention_{};
};

}  // namespace frit::runtime
