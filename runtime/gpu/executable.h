#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/program/program.h"
#include "runtime/core/frame.h"
#include "runtime/gpu/matmul.h"
#include "runtime/gpu/replays.h"

namespace frit::runtime::gpu {

/// A program's kernels, as the vendor's compiler gave them.
struct Image {
  std::string bytes;
  /// One for each kernel of the program.
  std::vector<std::string> names;
};

/// A program loaded on one GPU. Any number of threads may run it at once.
class Executable {
 public:
  Executable(Device device, ir::Program program, const Image& image, Fallback fallback);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Queues a call on this thread's stream. Inputs that are on the CPU are copied over, and must
  /// not be written. Raises if a check has failed in earlier work. Unless `bound` is empty it
  /// receives the symbols, with the values that the program has bound.
  [[nodiscard]] Results run(std::span<const Array* const> inputs,
                            std::span<const std::int64_t> symbols,
                            std::span<std::int64_t> bound = {}) const;

  [[nodiscard]] Device device() const { return context_.device(); }
  [[nodiscard]] const ir::Program& program() const { return program_; }

 private:
  class Run;

  Context& context_;
  ir::Program program_;
  Fallback fallback_;
  Module module_ = nullptr;
  std::vector<Kernel> kernels_;
  bool may_replay_;
  mutable Replays replays_;
};

}  // namespace frit::runtime::gpu
