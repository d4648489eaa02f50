#pragma once

// How the runtime calls the code that was generated for a CPU.

#include <frit/dtype.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace frit::runtime {

/// Where a kernel reports a failed check.
struct Fault {
  /// One more than the number of the check, or 0.
  std::int64_t check = 0;
  std::int64_t value = 0;
  /// A kernel that has a recurrence calls this every so often, and returns if it gives true.
  bool (*should_stop)(Fault* fault) = nullptr;
  /// Whatever `should_stop` needs.
  void* watcher = nullptr;
};

/// A kernel does items [begin, end) and knows nothing of threads.
using KernelFunction = void (*)(std::byte* const* buffers, const std::int64_t* sizes,
                                std::int64_t begin, std::int64_t end, std::byte* scratch,
                                Fault* fault);

struct AttentionKernels;
struct MatmulKernels;

struct MachineCode {
  /// One for each kernel of the program.
  std::vector<KernelFunction> kernels;
  /// These give the microkernels that library calls of a dtype use.
  const MatmulKernels& (*matmul)(DType left, DType right) = nullptr;
  const AttentionKernels& (*attention)(DType) = nullptr;
  /// The code is freed when this is dropped.
  std::shared_ptr<const void> owner;
};

}  // namespace frit::runtime
