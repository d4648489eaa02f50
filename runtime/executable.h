#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ir/program.h"
#include "runtime/frame.h"

namespace frit::runtime {

/// Where a kernel reports a failed check.
struct Fault {
  /// One more than the number of the check, or 0.
  std::int64_t check = 0;
  std::int64_t value = 0;
};

/// A kernel does items [begin, end) and knows nothing of threads.
using KernelFunction = void (*)(std::byte* const* buffers, const std::int64_t* sizes,
                                std::int64_t begin, std::int64_t end, std::byte* scratch,
                                Fault* fault);

struct AttentionKernels;
struct ProductKernels;

struct MachineCode {
  /// One for each kernel of the program.
  std::vector<KernelFunction> kernels;
  /// One for each step; null for those that are not products.
  std::vector<const ProductKernels*> products;
  /// Gives those of a dtype.
  const AttentionKernels& (*attention)(DType) = nullptr;
  /// The code is freed when this is dropped.
  std::shared_ptr<const void> owner;
};

/// A program with its machine code. Any number of threads may run it at once.
class Executable {
 public:
  Executable(ir::Program program, MachineCode code);

  /// The inputs must pass the guards. A thread count of 0 stands for OpenMP's own. Unless
  /// `step_seconds` is empty it receives each step's time; joined products count as the first.
  [[nodiscard]] Results run(std::span<const Array* const> inputs,
                            std::span<const std::int64_t> symbols, int threads,
                            std::span<double> step_seconds = {}) const;

  [[nodiscard]] const ir::Program& program() const { return program_; }

 private:
  ir::Program program_;
  MachineCode code_;
};

}  // namespace frit::runtime
