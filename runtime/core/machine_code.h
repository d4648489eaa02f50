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
struct CustomCallLibrary;
struct MatmulKernels;

/// The microkernels that library calls use, for each dtype of their operands.
class Microkernels {
 public:
  Microkernels() = default;
  Microkernels(const Microkernels&) = delete;
  Microkernels& operator=(const Microkernels&) = delete;
  virtual ~Microkernels() = default;

  [[nodiscard]] virtual const MatmulKernels& matmul(DType left, DType right) const = 0;
  [[nodiscard]] virtual const AttentionKernels& attention(DType dtype) const = 0;
};

struct MachineCode {
  /// One for each kernel of the program.
  std::vector<KernelFunction> kernels;
  /// For each kernel, whether it has a recurrence.
  std::vector<bool> has_recurrence;
  /// What the library calls use. These outlive the code.
  const Microkernels* microkernels = nullptr;
  /// A program that is built ahead of time links these two only if it calls them.
  const CustomCallLibrary* fft = nullptr;
  const CustomCallLibrary* linalg = nullptr;
  /// The code is freed when this is dropped.
  std::shared_ptr<const void> owner;
};

}  // namespace frit::runtime
