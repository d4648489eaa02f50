#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "codegen/cpu/jit/jit.h"
#include "ir/program/program.h"
#include "runtime/aot/description.h"

namespace frit::codegen::cpu {

/// Gathers the kernels and microkernels of some programs, for one object file.
class ProgramObject {
 public:
  /// Raises if this build of frit cannot make code for the target.
  explicit ProgramObject(const ir::Target& target) : machine_(target) {}

  /// Adds all that the program could run, at any sizes. Returns the position of each of its kernels
  /// among the functions. Programs share their equal kernels.
  std::vector<std::size_t> add(const ir::Program& program);

  [[nodiscard]] std::vector<runtime::aot::Microkernel> microkernels() const;
  [[nodiscard]] bool calls_linalg() const { return calls_linalg_; }

  /// Generates the code, in an object file that exports a `frit_program` under this name.
  [[nodiscard]] std::string object_file(const std::string& symbol,
                                        const runtime::aot::Description& description,
                                        int threads) const;

 private:
  struct Function {
    /// What profilers and debuggers show.
    std::string name;
    std::string key;
    Writer write;
  };

  std::size_t add_function(const char* kind, std::string key, Writer write);
  void add_library_calls(const ir::Steps& steps);

  Machine machine_;
  std::vector<Function> functions_;
  /// Positions among `functions_`: by key, and by the number of a microkernel.
  std::map<std::string, std::size_t> positions_;
  std::map<std::uint64_t, std::size_t> microkernels_;
  bool calls_fft_ = false;
  bool calls_linalg_ = false;
};

}  // namespace frit::codegen::cpu
